"""An answer in three to five plain sentences."""

from fsl_core.base.errors import counted, listing
from fsl_core.classifier.defects import quoted
from fsl_core.classifier.scoring.verdicts import rate
from fsl_core.encoders.names import short_name
from fsl_core.studies.assess.answer import NO_WORDS, UNPOSED, Answer, Sentence
from fsl_core.studies.assess.confounded import with_confounds
from fsl_core.studies.assess.forecast import Forecast, two_digits
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.validation.exact_intervals import span

_WIDE = 0.2  # an interval this wide decides nothing
_MANY_SUSPECTS = 0.25  # of the errors: mending the labels is then the quickest gain
_LEAST_SUSPECTS = 3  # clean data has one or two by chance
_NAMED_WEIGHT = 0.6  # of the blend: an ingredient with less did not clearly help
_NAMED_STRENGTH = 0.3  # of the classes' names or descriptions, likewise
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


def _verdict(answer: Answer, forecast: Forecast) -> Sentence:
    assert answer.ci95 and answer.chance
    low, high = answer.ci95
    if _fails_test(answer):
        opening = "It holds only for images like the training images"
    elif low <= answer.chance:
        opening = "It is not shown to beat guessing"
    elif low >= forecast.target:
        opening = "It works"
    elif high < forecast.target:
        opening = f"It falls short of {_target(forecast)}"
    else:
        opening = f"It beats guessing, and may or may not reach {_target(forecast)}"
    where = "at a new site" if answer.sites else "on new objects"
    text = (
        f"{opening}: expect a balanced accuracy of {answer.accuracy:.0%} ({span(answer.ci95)}) {where} over all "
        f"{len(answer.classes):,} classes, where chance is {answer.chance:.0%}"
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
        text += f", but that is not tested across {subject} and may be too high"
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
        text = f"The main obstacle is that {untested} could not be tested on a second object."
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
        text = f"No held-out image got the wrong class, so the only doubt is that just {objects:,} objects were tested"
        text += ": so few cannot show a lower average miss rate." if answer.pass_fail else "."
        return Sentence("obstacle", text, "classes")
    recalls = {name: result.recall or 0 for name, result in answer.classes.items()}
    worst = min(answer.confusions, key=lambda pair: (recalls[pair.actual], -pair.share))
    text = f"The main obstacle is '{worst.actual}': {worst.share:.0%} of it is taken for '{worst.predicted}'."
    return Sentence("obstacle", text, "classes")


def _helped(answer: Answer) -> Sentence | None:
    chosen = {part.kind: part for part in answer.blend if part.weight >= _NAMED_WEIGHT}
    encoders = [part for part in answer.blend if part.kind == "encoder"]
    if not encoders:
        return None
    shares = [f"{short_name(part.name)} ({part.weight:.0%})" for part in encoders if part.weight >= 0.05]
    text = f"It rests on {_joined(shares)}" if len(encoders) > 1 else f"It uses {_named(answer.encoder)}"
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
        return Sentence("next", "Next, label training images that were taken as the test images were.", "Label")
    if untested := _untested(answer):
        return Sentence("next", f"Next, label other objects of {untested}.", "Label")
    if _labels_are_doubtful(answer):
        return Sentence("next", "Next, check those labels, and assess again.", "suspects")
    if (passing := answer.pass_fail) and not passing.keeps_to_miss_rate and passing.bearable_miss_rate:
        text = (
            f"Next, label more defects: missing only {passing.bearable_miss_rate:.1%} on average takes "
            f"{1 / passing.bearable_miss_rate - 1:,.0f} different defective objects, and with 95% confidence "
            f"{passing.defects_needed:,}."
        )
        return Sentence("next", text, "Label")
    assert answer.accuracy is not None and answer.chance
    if answer.accuracy >= forecast.target and answer.ci95[0] > answer.chance:
        then = " and use it" if forecast.verdict == "reached" else ", and check it on some new objects"
        return Sentence("next", f"Next, save the classifier{then}.", "model")
    if forecast.verdict == "unlikely":
        text = (
            f"More labels are unlikely to reach {_target(forecast)}: by extrapolation, {farthest(forecast)}, so next "
            "see why, or try another encoder."
        )
        return Sentence("next", text, "Diagnose")
    if answer.ci95[0] <= answer.chance:
        return Sentence("next", "Next, label more objects, to tell whether it beats guessing.", "Label")
    if forecast.more_labels:
        text = (
            f"Next, label about {counted(forecast.more_labels, 'more image')} of new objects: by extrapolation, "
            f"{forecast.labels_needed:,} of each class may reach {_target(forecast)}."
        )
        return Sentence("next", text, "Label")
    return Sentence("next", f"Next, label more objects: by extrapolation, {farthest(forecast)}.", "Label")


def farthest(forecast: Forecast) -> str:
    """The forecast's last point, with its interval."""
    last = forecast.points[-1]
    return f"{roughly(last.labels)} of each class would give {last.accuracy:.0%} ({span(last.ci95)})"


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
        Sentence("next", f"Next, label some defects to measure that{more}.", "Label"),
    ]


def _untested(answer: Answer) -> str:
    return listing((f"'{name}'" for name, result in answer.classes.items() if result.recall is None), 3)


def _labels_are_doubtful(answer: Answer) -> bool:
    errors = answer.labelled * (1 - (answer.image_accuracy or 0))
    return answer.suspects_missed >= max(_MANY_SUSPECTS * errors, _LEAST_SUSPECTS)


def _target(forecast: Forecast) -> str:
    return f"{100 * forecast.target:g}%"
