"""Longer wordings of an answer's parts, which the command, the page and the report share."""

from fsl_core.encoders.names import short_name
from fsl_core.studies.assess.answer import Answer, Confusion
from fsl_core.studies.assess.forecast import Forecast
from fsl_core.studies.assess.held_out_split import SplitResult
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.studies.assess.sentences import rate, roughly, span
from fsl_core.validation.mistakes import Suspect

TITLES = {
    "leak": "Repeat shots",
    "pass-fail": "Pass or fail",
    "test": "The test split",
    "classes": "Each class",
    "suspects": "Labels that look wrong",
    "forecast": "More labels",
    "blend": "What it uses",
    "model": "The classifier",
}
"""The titles of the sections that a sentence can link to."""
CLASS_HEADER = ("class", "images", "objects", "recall", "95% interval")
BLEND_HEADER = ("choice", "option", "weight")
BLEND_CAPTION = (
    "Each option is weighted by how well it predicts left-out labels. The weights are chosen anew inside every "
    "held-out test, so choosing does not flatter the accuracy."
)
_CHOICES = {"encoder": "Encoder", "reading": "Features", "unlabelled": "Unlabelled images", "fit": "Fit"}


def baselines(answer: Answer) -> str:
    """The accuracy beside what it was measured as, and beside always naming the largest class."""
    assert answer.majority
    return (
        f"Balanced accuracy is the mean of the classes' recalls. Held out, with fewer labels than the classifier has, "
        f"it was {answer.held_out_accuracy:.1%}; the learning curve puts it at {answer.accuracy:.1%} with all "
        f"{answer.labelled:,}. Counting images instead of classes gives {answer.image_accuracy:.1%}, where always "
        f"answering '{answer.majority.name}' gives {answer.majority.share:.1%}."
    )


def threshold(passing: PassFail) -> str:
    """What the threshold is, and what it costs."""
    text = f"An image fails from a defect_score of {passing.threshold:.3g}."
    if not (passing.miss_rate and passing.auroc):
        rejected = rate(passing.false_alarm_rate)
        how = "That was set on good parts that were left out in turn"
        return f"{text} {how}, and on average will reject {rejected} of new ones."
    low, high = passing.auroc.ci95
    text += (
        f" On average, that misses {rate(passing.miss_rate)} of defects, and rejects "
        f"{rate(passing.false_alarm_rate)} of good parts; this classifier's own rates may lie anywhere in those "
        f"intervals. The AUROC is {passing.auroc.value:.2f} ({low:.2f} to {high:.2f})."
    )
    if not passing.keeps_to_miss_rate:
        text += f" Too few defective objects are labelled to miss only {passing.bearable_miss_rate:.1%} on average."
    return text


def outlook(forecast: Forecast) -> str:
    """What more labels would do."""
    last, target = forecast.points[-1], f"{100 * forecast.target:g}%"
    farthest = f"{roughly(last.labels)} of each class would give {last.accuracy:.0%} ({span(last.ci95)})"
    if forecast.verdict == "reached":
        return f"Today's labels are expected to reach {target}. By extrapolation, {farthest}."
    if forecast.verdict == "unlikely":
        return f"More labels are unlikely to reach {target}: by extrapolation, {farthest}."
    return (
        f"By extrapolation, about {forecast.labels_needed:,} labels of each class would reach {target}. That is "
        f"{forecast.more_labels:,} more in all."
    )


def confusion(pair: Confusion) -> str:
    """A confusion in one line."""
    return f"{pair.share:.0%} of '{pair.actual}' is taken for '{pair.predicted}'"


def suspicion(suspect: Suspect) -> str:
    """A doubtful label in one sentence."""
    return f"{suspect.id} is labelled '{suspect.label}', and looks like '{suspect.predicted}'."


def class_rows(answer: Answer | SplitResult) -> list[tuple[str, str, str, str, str]]:
    """The rows of the table under CLASS_HEADER."""
    return [
        (
            name,
            str(result.images),
            str(result.objects),
            "not tested" if result.recall is None else f"{result.recall:.0%}",
            span(result.ci95),
        )
        for name, result in answer.classes.items()
    ]


def blend_rows(answer: Answer) -> list[tuple[str, str, str]]:
    """The rows of the table under BLEND_HEADER."""
    return [
        (_CHOICES[part.kind], short_name(part.name, answer.settings.encoders), f"{part.weight:.0%}")
        for part in answer.blend
    ]
