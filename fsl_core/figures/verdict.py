"""An assessment's verdict as a short headline, with the sentences that qualify it."""

from typing import Literal, NamedTuple

from fsl_core.base.errors import counted
from fsl_core.classifier.defects import Rate, quoted
from fsl_core.classifier.scoring.verdicts import catches_and_passes, rate
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.assess.confounded import is_conditional
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.studies.assess.sentences import Standing, standing, target_of
from fsl_core.validation.exact_intervals import span

Tone = Literal["plain", "good", "caution", "bad"]
_TONES: dict[Standing, Tone] = {
    "fails-test": "caution",
    "guessing": "bad",
    "no-target": "plain",
    "met": "good",
    "missed": "bad",
    "undecided": "caution",
}
_DOUBTS = {
    "guessing": "It is not shown to beat guessing",
    "fails-test": "It holds only for images like the training images",
}
_AGAINST_TARGET = {"met": "meets", "missed": "falls short of", "undecided": "may or may not reach"}


class Verdict(NamedTuple):
    headline: str
    reasons: list[str]
    tone: Tone
    against_target: str = ""
    """Empty unless the user has set a target, and the accuracy can be held against it."""


def verdict(answer: Answer) -> Verdict:
    """What to say first and large. A figure that may be flattered is never the headline."""
    headline, reasons = _figures(answer)
    reasons += [sentence.text for sentence in answer.sentences if sentence.role in ("across", "test")]
    with_figures = [f"{headline}. {reasons[0]}", *reasons[1:]]
    if is_conditional(answer):
        subject = answer.confounds[0].subject
        holds = f"These figures hold only for new images in which {subject} and the class go together as they do here."
        doubt = f"This test cannot show whether it has learned the classes or {subject}"
        return Verdict(doubt, [holds, *with_figures], "caution")
    if answer.forecast is None:
        return Verdict(headline, reasons, "plain")
    stands = standing(answer)
    if stands in _DOUBTS:
        return Verdict(_DOUBTS[stands], with_figures, _TONES[stands])
    against = f"The accuracy {_AGAINST_TARGET[stands]} {target_of(answer.forecast)}" if stands != "no-target" else ""
    return Verdict(headline, reasons, _TONES[stands], against)


def _figures(answer: Answer) -> tuple[str, list[str]]:
    """The main figure as a headline, and then its interval and any other figure."""
    where, classes = "at a new site" if answer.sites else "on new images", f"{len(answer.classes):,} classes"
    if answer.pass_fail:
        headline, rates = _pass_or_fail(answer.pass_fail, where)
        if not answer.ci95:
            return headline, [rates]
        accuracy = (
            f"It names the right one of {classes} with a balanced accuracy of {answer.accuracy:.0%} "
            f"({span(answer.ci95)}), where guessing gives {answer.chance:.0%}."
        )
        return headline, [f"{rates} {accuracy}"]
    assert answer.ci95
    interval = (
        f"It could be {span(answer.ci95)} (95% interval). Each of the {classes} counts equally (balanced accuracy), "
        f"and guessing gives {answer.chance:.0%}."
    )
    return f"Expect {answer.accuracy:.0%} accuracy {where}", [interval]


def _pass_or_fail(passing: PassFail, where: str) -> tuple[str, str]:
    """The headline, and the sentence with its intervals."""
    missed, rejected = passing.miss_rate, passing.false_alarm_rate
    if missed is None:
        images = counted(len(passing.good_scores.values), "image")
        rates = f"On average it will reject {rate(rejected)} of new good parts (false alarms)."
        return f"It flags what is unlike your {images} of {quoted(passing.goods)}", rates
    headline = catches_and_passes(missed, rejected)
    rates = (
        f"Those are averages {where}, and could be {_span_of_rest(missed)} and {_span_of_rest(rejected)} "
        "(95% intervals)."
    )
    return headline, rates


def _span_of_rest(errors: Rate) -> str:
    low, high = errors.ci95
    return span((1 - high, 1 - low))
