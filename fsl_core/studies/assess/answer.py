"""What an assessment says."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np
from scipy.special import softmax

from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice, as_texts, from_stored_texts
from fsl_core.base.schema import Json, as_json
from fsl_core.classifier.scoring.score import Score
from fsl_core.encoders.names import split_name
from fsl_core.methods.ensemble import FittedEnsemble
from fsl_core.methods.method import Fitted
from fsl_core.methods.views import Kind, View
from fsl_core.specs.request import BEST, AssessmentSpec
from fsl_core.studies.assess.accuracy import ClassRecall
from fsl_core.studies.assess.described import DescriptionTest
from fsl_core.studies.assess.forecast import Forecast
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.studies.assess.review import Review
from fsl_core.studies.assess.sites import SiteResult
from fsl_core.validation.confounds.confound import Confound
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.mistakes import Suspect
from fsl_core.validation.plan import TrialPlan

Section = Literal[
    "confounds",
    "sites",
    "classes",
    "test",
    "leak",
    "suspects",
    "forecast",
    "pass-fail",
    "model",
    "blend",
    "Label",
    "Diagnose",
]
"""A section of the answer, or a page of the app."""
Choice = Literal["encoder", "reading", "unlabelled", "fit", "pose", "words"]
"""What a blend weighs its options for."""
_MOST_PAIRS = 5
_MOST_IMAGES = 8  # of a pair: one line on a page
NO_WORDS = "the labels alone"
UNPOSED = "each image as it is"
_READINGS = {
    Kind.SPOTS: "the unusual patches",
    Kind.LATE: "statistics of late layers",
    Kind.EARLY: "statistics of early layers",
    Kind.RAW: "the raw vectors",
}


class Sentence(msgspec.Struct, frozen=True):
    role: Literal["confound", "verdict", "across", "test", "leak", "obstacle", "helped", "next"]
    text: str
    place: Section
    """Where it is shown or done."""


class Majority(msgspec.Struct, frozen=True):
    """Always answering with the largest class scores `share` of the images, and chance as a balanced accuracy."""

    name: str
    share: float


class Confusion(msgspec.Struct, frozen=True):
    """Images of the class `actual` that were taken for `predicted`."""

    actual: str
    predicted: str
    share: float
    """Of the held-out answers about `actual`, in which each object counts once."""
    ids: tuple[str, ...]
    """The surest mistakes first."""


def confusions(plan: TrialPlan, held_out: HeldOut, sharpness: float) -> tuple[Confusion, ...]:
    """The confusions that cost the balanced accuracy most. `sharpness` is the calibration's."""
    truth, predictions = plan.codes[held_out.rows], held_out.scores.argmax(1)
    probabilities = softmax(sharpness * held_out.scores, 1)
    weights, is_wrong = plan.weights(held_out.rows), truth != predictions
    pairs, positions = np.unique(np.stack([truth, predictions], 1)[is_wrong], axis=0, return_inverse=True)
    shares = np.bincount(positions.ravel(), weights[is_wrong]) / np.bincount(truth, weights)[pairs[:, 0]]
    found = []
    for index in np.argsort(-shares, kind="stable")[:_MOST_PAIRS]:
        actual, predicted = pairs[index]
        wrong = np.flatnonzero((truth == actual) & (predictions == predicted))
        surest = held_out.rows[wrong[np.argsort(-probabilities[wrong, predicted])]]
        ids = tuple(dict.fromkeys(plan.ids[surest].tolist()))[:_MOST_IMAGES]
        found.append(Confusion(plan.classes[actual], plan.classes[predicted], float(shares[index]), ids))
    return tuple(found)


class HeldOutAnswer(msgspec.Struct, frozen=True, array_like=True):
    """What the classifier said of a labelled image when its object was left out."""

    predicted: str
    confidence: float


def held_out_answers(plan: TrialPlan, held_out: HeldOut, sharpness: float) -> dict[str, HeldOutAnswer]:
    """By id, the answer from the mean of each tested image's scores. `sharpness` is the calibration's."""
    rows, scores = held_out.by_image(held_out.scores)
    probabilities = softmax(sharpness * scores, 1)
    answers = zip(plan.ids[rows].tolist(), probabilities.argmax(1), probabilities.max(1).round(3).tolist(), strict=True)
    return {id_: HeldOutAnswer(plan.classes[code], confidence) for id_, code, confidence in answers}


class Ingredient(msgspec.Struct, frozen=True):
    """One choice that the blend made, with the share of its weight that the choice got."""

    kind: Choice
    name: str
    weight: float


def ingredients(
    fitted: Fitted, encoders: tuple[str, ...], unposed: Mapping[int, int], spec: AssessmentSpec
) -> tuple[Ingredient, ...]:
    """For each choice that there was, its options by falling weight. The encoder is listed even if it had no rival.

    `unposed` is that of the embeddings.
    """
    weights: dict[Choice, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for view, weight in fitted.view_weights():
        for leader in view.leaders:
            weights["encoder"][encoders[unposed.get(leader, leader)]] += weight / len(view.leaders)
        poses = [split_name(encoders[leader])[1].pose for leader in view.leaders if leader in unposed]
        weights["pose"][f"{poses[0]} views too" if poses else UNPOSED] += weight
        weights["reading"][_reading(view)] += weight
        smoothed = Kind.SMOOTHED in view.kinds
        weights["unlabelled"]["help from the unlabelled images" if smoothed else "the labelled images alone"] += weight
        weights["fit"]["straight class boundaries" if view.linear else "curved class boundaries"] += weight
    weights["words"] = _words(fitted, spec)
    return tuple(
        Ingredient(kind, name, weight)
        for kind, options in weights.items()
        for name, weight in sorted(options.items(), key=lambda option: -option[1])
        if len(options) > 1 or kind == "encoder"
    )


def _words(fitted: Fitted, spec: AssessmentSpec) -> dict[str, float]:
    """The strength at which the fit starts from each wording of the classes, and what is left to the labels."""
    assert isinstance(fitted, FittedEnsemble)
    if not (fitted.names or spec.effort == BEST):
        return {}
    options = ["the classes' names", "the descriptions"][: 1 + bool(spec.descriptions)]
    strengths = fitted.names.strengths[0].tolist() if fitted.names else []
    strengths = [0.0] * (len(options) - len(strengths)) + strengths  # names that say nothing are no wording
    return dict(zip(options, strengths, strict=True)) | {NO_WORDS: 1 - sum(strengths)}


def _reading(view: View) -> str:
    return next((name for kind, name in _READINGS.items() if kind in view.kinds), "its usual vectors")


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    """Accuracies are fractions. Where no defect can be held out, they are None and there is only `pass_fail`."""

    sentences: tuple[Sentence, ...] = ()
    accuracy: float | None = None
    """The balanced accuracy that the classifier is expected to have on new objects."""
    ci95: tuple[float, float] | None = None
    held_out_accuracy: float | None = None
    """As cross-validation measured it, with fewer labels than the classifier has."""
    image_accuracy: float | None = None
    """The share of images that will be right, if the classes come as often as they are labelled."""
    chance: float | None = None
    majority: Majority | None = None
    encoder: str
    """The encoder with the most weight."""
    method: str
    blend: tuple[Ingredient, ...] = ()
    runs: tuple[str, ...] = ()
    """The encoders that the classifier runs on each image, with their read-outs."""
    descriptions: DescriptionTest | None = None
    classes: dict[str, ClassRecall] = {}
    confusions: tuple[Confusion, ...] = ()
    held_out: dict[str, HeldOutAnswer] = {}
    """By id. The map is coloured by these, and the command's JSON leaves them out."""
    suspects: tuple[Suspect, ...] = ()
    suspects_missed: int = 0
    """How many of the suspects the classifier itself got wrong when they were held out."""
    confounds: tuple[Confound, ...] = ()
    sites: dict[str, SiteResult] = {}
    tested_across: str | None = None
    """The name of the site or the confound that `accuracy` was tested across, if any."""
    ordinary_accuracy: float | None = None
    """What `accuracy` would be without that."""
    leak: Leak = Leak()
    forecast: Forecast | None = None
    pass_fail: PassFail | None = None
    review: Review | None = None
    """None in an answer that an earlier release stored."""
    test: Score | None = None
    """The figures on the data's own test split, which nothing else here has seen."""
    labelled: int
    unlabelled: int
    notes: tuple[Notice, ...] = ()
    settings: AssessmentSpec
    """The request that gives this again, with nothing left out."""
    data: str = ""
    """The data's title."""

    def to_dict(self) -> Json:
        """The command's JSON."""
        body = as_json({name: getattr(self, name) for name in Answer.__struct_fields__ if name != "held_out"})
        body["notes"] = as_texts(self.notes)
        body["test"] = self.test and self.test.to_dict()
        del body["settings"]["kind"], body["settings"]["notes"]
        if self.pass_fail:
            del body["pass_fail"]["good_scores"], body["pass_fail"]["defect_scores"]
            body["pass_fail"] |= {
                "defects": int(self.pass_fail.defect_scores.trials),
                "defects_needed": self.pass_fail.defects_needed,
                "miss_rate_at_most": self.pass_fail.miss_rate_bound() if self.pass_fail.miss_rate else None,
            }
            body["pass_fail"]["roc"] = np.column_stack(self.pass_fail.roc()).tolist() if self.pass_fail.auroc else None
        return body


def answer_with_notices(body: Json) -> Json:
    """A stored answer whose notes were plain sentences, in today's shape."""
    return body | {"notes": from_stored_texts(body.get("notes", ()))}


ANSWER = Format("assessment", Answer, {1: answer_with_notices}, formerly="results")
