"""Longer wordings of an answer's parts, which the command, the page and the report share."""

import math

from fsl_core.base.errors import listing
from fsl_core.classifier.defects import MISS_RATE
from fsl_core.classifier.scoring.score import Score
from fsl_core.encoders.names import short_name
from fsl_core.studies.assess.answer import Answer, Confusion
from fsl_core.studies.assess.forecast import Forecast
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.studies.assess.sentences import farthest, rate, span, target_of
from fsl_core.validation.confounds.confound import Confound
from fsl_core.validation.mistakes import MAY_BREAK_CONFOUND, Suspect

TITLES = {
    "confounds": "What else predicts the class (confounds)",
    "sites": "Each site",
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
CONFOUND_HEADER = ("class", "goes with", "share of its objects")
SITE_HEADER = ("site", "images", "objects", "accuracy", "95% interval", "classes not in its figure")
SITE_CAPTION = (
    "Each site was left out of the training in turn, and then tested on (leave-one-site-out). The interval for a new "
    "site is wider, as it includes how much sites differ."
)
BLEND_HEADER = ("choice", "option", "weight")
BLEND_CAPTION = (
    "The classifier is a blend of these options (an ensemble), each weighted by how well it predicts left-out labels. "
    "The weights are chosen again in every fold of the cross-validation, so choosing does not flatter the accuracy."
)
_CHOICES = {"encoder": "Encoder", "reading": "Features", "unlabelled": "Unlabelled images", "fit": "Fit"}
_CHOICES |= {"pose": "Views", "words": "Starts from"}
DESCRIPTION_HEADER = ("class", "description", "held-out recall", "without descriptions")


def baselines(answer: Answer) -> str:
    """The accuracy beside what it was measured as, and beside always naming the largest class."""
    assert answer.majority
    measured = (
        f"Cross-validation, which learns from only part of the labels, measured {answer.held_out_accuracy:.1%}; the "
        f"learning curve puts it at {answer.accuracy:.1%} with all {answer.labelled:,}."
    )
    if answer.tested_across:
        measured = f"Tested across '{answer.tested_across}', it is {answer.accuracy:.1%}."
    return (
        f"Balanced accuracy counts each class equally: it is the mean of the classes' recalls. {measured} Counting "
        f"each image equally gives {answer.image_accuracy:.1%}, where always answering '{answer.majority.name}' gives "
        f"{answer.majority.share:.1%}."
    )


def threshold(passing: PassFail) -> str:
    """What the threshold is, what it costs, and how sure that is."""
    rejected = rate(passing.false_alarm_rate)
    if passing.miss_rate and passing.auroc:
        low, high = passing.auroc.ci95
        cost = (
            f"On average, that misses {rate(passing.miss_rate)} of defects, and rejects {rejected} of good parts; this "
            f"classifier's own rates may lie anywhere in those intervals. The AUROC is {passing.auroc.value:.2f} "
            f"({low:.2f} to {high:.2f})."
        )
    else:
        cost = f"That was set on left-out good parts, and on average will reject {rejected} of new ones."
    return f"{rule(passing)} {cost} {assurance(passing)}"


def rule(passing: PassFail) -> str:
    """When an image fails."""
    return f"An image fails if its defect score reaches the threshold, which is about {passing.threshold:.3g}."


def assurance(passing: PassFail) -> str:
    """The miss rate that holds with 95% confidence, and what it takes for the bearable one to."""
    bearable, count = passing.bearable_miss_rate or MISS_RATE, int(passing.defect_scores.trials)
    needs = (
        f"A miss rate of {100 * bearable:g}% needs {passing.defects_needed:,} different defective objects to hold with "
        f"95% confidence, and {count:,} {'was' if count == 1 else 'were'} tested."
    )
    if not count:
        return needs
    if not passing.keeps_to_miss_rate:
        needs = f"Too few defective objects are labelled to miss only {bearable:.1%} on average. {needs}"
    text = f"{needs} With that confidence, this threshold misses at most {passing.miss_rate_bound():.1%}."
    if (to_ask := passing.confident_miss_rate()) and passing.miss_rate_bound() > bearable:
        text += f" For {100 * bearable:g}%, ask for a miss rate of {math.ceil(1e4 * to_ask) / 100:g}% on average."
    return text


def outlook(answer: Answer) -> str:
    """What more labels would do."""
    assert answer.forecast
    if across := answer.tested_across:
        assumed = f"That assumes a typical learning curve, and new labels of every class with each value of '{across}'."
        return f"{_outlook(answer.forecast)} {assumed}"
    return _outlook(answer.forecast)


def _outlook(forecast: Forecast) -> str:
    target, far = target_of(forecast), farthest(forecast)
    if forecast.verdict is None:
        return f"By extrapolation, {far}."
    if forecast.verdict == "reached":
        return f"Today's labels reach {target}. By extrapolation, {far}."
    if forecast.verdict == "unlikely":
        return f"More labels are unlikely to reach {target}: by extrapolation, {far}."
    if forecast.labels_needed is None:
        return f"More labels may or may not reach {target}: by extrapolation, {far}."
    return (
        f"By extrapolation, about {forecast.labels_needed:,} labels of each class ({forecast.more_labels:,} more in "
        f"all) may reach {target}, and {far}."
    )


def confusion(pair: Confusion) -> str:
    """A confusion in one line."""
    return f"{pair.share:.0%} of '{pair.actual}' is mistaken for '{pair.predicted}'"


def suspects_caveat(answer: Answer) -> str:
    """Why the suspects may be innocent, or the empty text."""
    return MAY_BREAK_CONFOUND if answer.suspects and answer.confounds else ""


def suspicion(suspect: Suspect) -> str:
    """A doubtful label in one sentence."""
    return f"{suspect.id} is labelled '{suspect.label}', and looks like '{suspect.predicted}'."


def class_rows(answer: Answer | Score) -> list[tuple[str, str, str, str, str]]:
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


def confound_rows(confound: Confound) -> list[tuple[str, str, str]]:
    """The rows of the table under CONFOUND_HEADER."""
    return [(pair.label, pair.value, f"{pair.share:.0%}") for pair in confound.associations]


def site_rows(answer: Answer) -> list[tuple[str, ...]]:
    """The rows of the table under SITE_HEADER."""
    rows: list[tuple[str, ...]] = []
    for name, site in answer.sites.items():
        reasons = {"lacks": site.lacks, "alone has": site.alone_has}
        left_out = "; ".join(f"{reason} {listing(names, 3)}" for reason, names in reasons.items() if names)
        accuracy = "not tested" if site.accuracy is None else f"{site.accuracy:.0%}"
        rows.append((name, str(site.images), str(site.objects), accuracy, span(site.ci95), left_out))
    return rows


def description_rows(answer: Answer) -> list[tuple[str, ...]]:
    """The rows of the table under DESCRIPTION_HEADER."""
    assert answer.descriptions
    rows = []
    for name, recalls in answer.descriptions.classes.items():
        shares = ("not tested" if share is None else f"{share:.0%}" for share in (recalls.described, recalls.plain))
        rows.append((name, answer.settings.descriptions.get(name, ""), *shares))
    return rows


def blend_rows(answer: Answer) -> list[tuple[str, str, str]]:
    """The rows of the table under BLEND_HEADER."""
    return [
        (_CHOICES[part.kind], short_name(part.name, answer.settings.encoders), f"{part.weight:.0%}")
        for part in answer.blend
    ]
