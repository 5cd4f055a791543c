"""An answer in three to five plain sentences."""

from typing import Literal

from fsl_core.base.errors import counted, listing
from fsl_core.classifier.defects import quoted
from fsl_core.classifier.scoring.verdicts import rate
from fsl_core.encoders.names import short_name
from fsl_core.studies.assess.answer import NO_WORDS, UNPOSED, Answer, Sentence
from fsl_core.studies.assess.confounded import with_confounds
from fsl_core.studies.assess.forecast import Forecast, two_digits
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.validation.exact_intervals import span

Standing = Literal["fails-test", "guessing", "no-target", "met", "missed", "undecided"]

_WIDE = 0.2  # an interval this wide decides nothing
_MANY_SUSPECTS = 0.25  # of the errors: mending the labels is then the quickest gain
_LEAST_SUSPECTS = 3  # clean data has one or two by chance
_NAMED_WEIGHT = 0.6  # of the blend: an ingredient with less did not clearly help
_NAMED_STRENGTH = 0.3  # of the classes' names or descriptions, likewise
_WORTH_LABELLING = 0.02  # of accuracy: a smaller gain by the end of the forecast is no reason to label more
_FEW_GOOD_PARTS = 19  # with fewer, no threshold keeps to 5% of false alarms, even on average


def sentences(answer: Answer) -> tuple[Sentence, ...]:
    """The verdict, any leak, the main obstacle, what helped, and the next step."""
    if answer.forecast is None:
        assert answer.pass_fail
        said = [_good_only_verdict(answer.pass_fail), _test(answer), _leak(answer), *_good_only_steps(answer.pass_fail)]
    else:
        forecast = answer.forecast
        said = [
            _verdict(answer, forecast),
            _test(answer),
            _leak(answer),
            _obstacle(answer),
            _helped(answer),
            _next(answer, forecast),
        ]
    return tuple(with_confounds(answer, [sentence for sentence in said if sentence]))


def roughly(count: float) -> str:
    """The count to two digits, which is all that an extrapolation is worth."""
    return f"{two_digits(count):,.0f}"


def standing(answer: Answer) -> Standing:
    """Where the accuracy's whole interval lies: against the test split, chance, and any target of the user's."""
    assert answer.ci95 and answer.chance and answer.forecast
    (low, high), target = answer.ci95, answer.forecast.target
    if _fails_test(answer):
        return "fails-test"
    if low <= answer.chance:
        return "guessing"
    if target is None:
        return "no-target"
    if low >= target:
        return "met"
    return "missed" if high < target else "undecided"


def _verdict(answer: Answer, forecast: Forecast) -> Sentence:
    assert answer.ci95 and answer.chance
    openings = {
        "fails-test": "It holds only for images like the training images: expect",
        "guessing": "It is not shown to beat guessing: expect",
        "no-target": "Expect",
        "met": f"It works, and meets {target_of(forecast)}: expect",
        "missed": f"It falls short of {target_of(forecast)}: expect",
        "undecided": f"It beats guessing, and may or may not reach {target_of(forecast)}: expect",
    }
    where = "at a new site" if answer.sites else "on new objects"
    text = (
        f"{openings[standing(answer)]} a balanced accuracy of {answer.accuracy:.0%} ({span(answer.ci95)}) {where} over "
        f"all {len(answer.classes):,} classes, where chance is {answer.chance:.0%}"
    )
    if (passing := answer.pass_fail) and passing.miss_rate:
        text += (
            f"; as pass or fail, on average it misses {rate(passing.miss_rate)} of defects and rejects "
            f"{rate(passing.false_alarm_rate)} of good parts"
        )
    return Sentence("verdict", f"{text}.", "pass-fail" if passing else "classes")


def _test(answer: Answer) -> Sentence | None:
    if not (test := answer.test):
        return None
    text = (
        f"On the data's test split, which it did not learn from, the balanced accuracy is {test.accuracy:.0%} "
        f"({span(test.ci95)}) over {counted(test.objects, 'object')}"
    )
    if len(test.classes) < len(answer.classes):
        text += f" of {len(test.classes):,} classes"
    if _fails_test(answer):
        text += ", which is clearly less"
    elif answer.confounds or answer.sites:
        subject = answer.confounds[0].subject if answer.confounds else f"'{answer.settings.site}'"
        text += f", but {subject} may have helped there, so it may be too high"
    return Sentence("test", f"{text}. {test.pass_fail or ''}".strip(), "test")


def _fails_test(answer: Answer) -> bool:
    """Whether the test split's interval lies wholly below the cross-validated one."""
    return bool(answer.test and answer.ci95 and answer.test.ci95[1] < answer.ci95[0])


def _leak(answer: Answer) -> Sentence | None:
    return Sentence("leak", answer.leak.sentence, "leak") if answer.leak.found else None


def _obstacle(answer: Answer) -> Sentence:
    assert answer.ci95 and answer.chance
    if _fails_test(answer):
        return Sentence(
            "obstacle", "The main obstacle is that the test images differ from the training images.", "test"
        )
    if untested := _untested(answer):
        text = f"The main obstacle is that {untested} could not be tested: that takes images of two different objects."
        return Sentence("obstacle", text, "classes")
    if _labels_are_doubtful(answer):
        text = f"The main obstacle may be the labels: {len(answer.suspects):,} look wrong."
        return Sentence("obstacle", text, "suspects")
    if answer.ci95[0] <= answer.chance:
        few = answer.ci95[1] - answer.ci95[0] > _WIDE
        cause = "there are too few labelled objects to tell" if few else "the encoders do not tell these classes apart"
        return Sentence("obstacle", f"The main obstacle is that {cause}.", "forecast" if few else "Diagnose")
    if not answer.confusions:
        objects = sum(result.objects for result in answer.classes.values())
        text = f"No tested image got the wrong class, so the only doubt is that just {objects:,} objects were tested"
        text += ", which is too few to promise a lower miss rate." if answer.pass_fail else "."
        return Sentence("obstacle", text, "classes")
    recalls = {name: result.recall or 0 for name, result in answer.classes.items()}
    worst = min(answer.confusions, key=lambda pair: (recalls[pair.actual], -pair.share))
    text = f"The main obstacle is '{worst.actual}': {worst.share:.0%} of it is mistaken for '{worst.predicted}'."
    return Sentence("obstacle", text, "classes")


def _helped(answer: Answer) -> Sentence | None:
    chosen = {part.kind: part for part in answer.blend if part.weight >= _NAMED_WEIGHT}
    encoders = [part for part in answer.blend if part.kind == "encoder"]
    if not encoders:
        return None
    shares = [f"{short_name(part.name)} ({part.weight:.0%})" for part in encoders if part.weight >= 0.05]
    text = f"It combines the encoders {_joined(shares)}" if len(shares) > 1 else f"It uses {_named(answer.encoder)}"
    helps = [chosen[kind].name for kind in ("reading", "unlabelled", "fit") if kind in chosen]
    posed = [part for part in answer.blend if part.kind == "pose" and part.name != UNPOSED]
    if sum(part.weight for part in posed) >= _NAMED_WEIGHT:
        helps.append(posed[0].name.removesuffix(" too"))
    words = [part for part in answer.blend if part.kind == "words" and part.name != NO_WORDS]
    if sum(part.weight for part in words) >= _NAMED_STRENGTH:
        helps.append(words[0].name)
    if helps:
        text += f", and does best with {_joined(helps)}"
    return Sentence("helped", f"{text}.", "blend")


def _joined(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))


def _named(encoder: str) -> str:
    return "the stored vectors" if encoder == "stored" else short_name(encoder)


def _next(answer: Answer, forecast: Forecast) -> Sentence:
    assert answer.ci95
    if _fails_test(answer):
        return Sentence("next", "Next, label training images from the same source as the test images.", "Label")
    if untested := _untested(answer):
        return Sentence("next", f"Next, label other objects of {untested}.", "Label")
    if _labels_are_doubtful(answer):
        return Sentence("next", "Next, check those labels, and assess again.", "suspects")
    if (passing := answer.pass_fail) and not passing.keeps_to_miss_rate and passing.bearable_miss_rate:
        text = (
            f"Next, label more defects: missing only {passing.bearable_miss_rate:.1%} on average takes "
            f"{1 / passing.bearable_miss_rate - 1:,.0f} different defective objects, and being 95% sure of it takes "
            f"{passing.defects_needed:,}."
        )
        return Sentence("next", text, "Label")
    assert answer.accuracy is not None and answer.chance
    (low, high), target = answer.ci95, forecast.target
    if forecast.verdict == "unlikely":
        text = "Next, find the cause or try another encoder, as more labels are unlikely to be enough."
        return Sentence("next", text, "Diagnose")
    if low <= answer.chance and target is None and high - low <= _WIDE:
        return Sentence("next", "Next, find the cause, or try another encoder.", "Diagnose")
    if low <= answer.chance:
        return Sentence("next", "Next, label more objects, to tell whether it beats guessing.", "Label")
    if target is None and forecast.points[-1].accuracy - answer.accuracy >= _WORTH_LABELLING:
        return Sentence("next", "Next, save the classifier, or label more objects if you need more accuracy.", "Label")
    if target is None or answer.accuracy >= target:
        then = " and use it" if forecast.verdict == "reached" else ", and check it on some new objects"
        return Sentence("next", f"Next, save the classifier{then}.", "model")
    if forecast.more_labels:
        text = f"Next, label about {counted(forecast.more_labels, 'more image')} of new objects."
        return Sentence("next", text, "Label")
    return Sentence("next", "Next, label more objects.", "Label")


def farthest(forecast: Forecast) -> str:
    """The forecast's last point, with its interval."""
    last = forecast.points[-1]
    return f"{roughly(last.labels)} labels of each class would give {last.accuracy:.0%} ({span(last.ci95)})"


def _good_only_verdict(passing: PassFail) -> Sentence:
    text = (
        f"It flags what is unlike your {len(passing.good_scores.values):,} images of {quoted(passing.goods)}, and "
        f"on average will reject {rate(passing.false_alarm_rate)} of new good parts"
    )
    if passing.miss_rate:
        text += f" and miss {rate(passing.miss_rate)} of defects"
    return Sentence("verdict", f"{text}.", "pass-fail")


def _good_only_steps(passing: PassFail) -> list[Sentence]:
    if passing.miss_rate:
        return [
            Sentence("obstacle", "Too few objects are labelled to test how well it names a defect.", "pass-fail"),
            Sentence("next", "Next, label two or more different objects with each kind of defect.", "Label"),
        ]
    more = ", and more good parts to lower the false alarms" if passing.good_scores.trials < _FEW_GOOD_PARTS else ""
    return [
        Sentence("obstacle", "No defect is labelled, so how many it would miss is unknown.", "pass-fail"),
        Sentence("next", f"Next, label some defects to measure how many it misses{more}.", "Label"),
    ]


def _untested(answer: Answer) -> str:
    return listing((f"'{name}'" for name, result in answer.classes.items() if result.recall is None), 3)


def _labels_are_doubtful(answer: Answer) -> bool:
    errors = answer.labelled * (1 - (answer.image_accuracy or 0))
    return answer.suspects_missed >= max(_MANY_SUSPECTS * errors, _LEAST_SUSPECTS)


def target_of(forecast: Forecast) -> str:
    """The target as a sentence names it, or the empty text."""
    return "" if forecast.target is None else f"your target of {100 * forecast.target:g}%"
