"""A classifier's figures on labelled objects that are new to it. `evaluate`, `predict` and `assess` all use these."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pandas as pd

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.schema import Json, as_json
from fsl_core.base.settings import Settings
from fsl_core.classifier.calibration import calibration_error
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import DEFECT_SCORE, PROBABILITY, VERDICT, decided_classes
from fsl_core.classifier.scoring.unseen import Unseen, searched_rows, spellings, unseen_by
from fsl_core.classifier.scoring.verdicts import Scores, Verdicts
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embed
from fsl_core.validation.exact_intervals import clopper_pearson, exact_accuracy, span
from fsl_core.validation.plan import TrialPlan

MOST_SCORED = 10_000
"""Of a batch's labelled images, so that predicting needs no more memory for more. `evaluate` takes them all."""


class ClassScore(msgspec.Struct, frozen=True):
    images: int
    objects: int
    recall: float
    ci95: tuple[float, float]
    precision: float | None = None
    """The share of the objects given this class that have it. None if none was given it, or in a sample."""
    precision_ci95: tuple[float, float] = (0.0, 1.0)


class Score(msgspec.Struct, frozen=True, kw_only=True):
    """The balanced accuracy on new objects, with each object counted once."""

    accuracy: float
    ci95: tuple[float, float]
    images: int
    objects: int
    left_out: int
    """How many labelled images are not in the accuracy."""
    classes: dict[str, ClassScore]
    calibration_error: float | None = None
    pass_fail: Verdicts | None = None
    may_be_repeats: bool = False
    """Whether the classifier lacks something that repeats of its support would be known by."""

    def to_dict(self) -> Json:
        """The commands' JSON."""
        body = as_json({name: getattr(self, name) for name in Score.__struct_fields__})
        return body | {"pass_fail": self.pass_fail and self.pass_fail.to_dict()}

    @property
    def sentence(self) -> str:
        """The accuracy in words."""
        classes = counted(len(self.classes), "class", "classes")
        if self.pass_fail:
            classes += ", as the pass or fail threshold decides them"
        return (
            f"On {counted(self.images, 'labelled image')} of {counted(self.objects, 'new object')}, the balanced "
            f"accuracy is {self.accuracy:.1%} ({span(self.ci95)}) over {classes}."
        )

    def __str__(self) -> str:
        return f"{self.sentence} {self.pass_fail or ''}".strip()


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's answers about the items of a plan, with classes as the data spells them."""

    model: ModelInfo
    plan: TrialPlan
    table: pd.DataFrame
    """The rows of its predictions, in the plan's order."""
    predicted: np.ndarray  # [item]
    learned: tuple[str, ...]
    """The classes that it can answer with."""
    is_good: np.ndarray  # [item]

    @classmethod
    def of(
        cls, model: ModelInfo, predictions: pd.DataFrame, dataset: Dataset, plan: TrialPlan, as_verdicts: bool = False
    ) -> "Answers":
        """With `as_verdicts`, or for a model of good images alone, the classes are the good one and all the others."""
        table, names = predictions.set_index("id").loc[plan.ids], spellings(model, dataset, plan.label)
        is_good = plan.is_of([names[name] for name in model.defects.goods] if model.defects else ())
        if not (model.defects and (as_verdicts or len(model.classes) == 1)):
            decided = decided_classes(model, table)
            for name in set(decided[decided != table["prediction"]]) & set(model.classes):
                table.loc[decided == name, "confidence"] = table[PROBABILITY + name]
            predicted = np.array([names.get(name, name) for name in decided], dtype=object)
            return cls(model, plan, table, predicted, tuple(names.values()), is_good)
        sides = names[model.defects.good], model.defects.failing_class
        plan = replace(plan, classes=sides, codes=(~is_good).astype(np.int64)).take(np.arange(len(plan)))
        predicted = np.array(sides, dtype=object)[(table[VERDICT] == "fail").to_numpy(dtype=np.int64)]
        return cls(model, plan, table.assign(confidence=np.nan), predicted, sides, is_good)

    @property
    def truth(self) -> np.ndarray:
        """Each item's class [item]."""
        return np.array(self.plan.classes, dtype=object)[self.plan.codes]

    @property
    def right(self) -> np.ndarray:
        """Whether [item] the answer is right."""
        return self.predicted == self.truth

    def score(self, unseen: Unseen, classes: Collection[str] | None = None) -> Score | None:
        """The figures over `classes`, by default those that it learned; None if the data has none of them."""
        plan, right = self.plan, self.right
        if not len(rows := np.flatnonzero(plan.is_of(classes or self.learned))):
            return None
        accuracy, ci95 = exact_accuracy(plan, rows, right[rows])
        confidence = self.table["confidence"].to_numpy(dtype=float)[rows]
        error = calibration_error(np.nan_to_num(confidence), right[rows], plan.weights(rows))
        weights = plan.weights(np.arange(len(plan)))
        return Score(
            accuracy=accuracy,
            ci95=ci95,
            images=len(rows),
            objects=len(np.unique(plan.groups[rows])),
            left_out=sum(map(len, unseen.left_out.values())) + len(plan) - len(rows),
            classes={plan.classes[code]: self._of_class(code, right, weights) for code in np.unique(plan.codes[rows])},
            calibration_error=None if np.isnan(confidence).all() else error,
            pass_fail=self._verdicts(),
            may_be_repeats=unseen.may_be_repeats,
        )

    def class_notices(self, classes: Collection[str] | None = None) -> list[Notice]:
        """Warnings of the data's classes that are not among `classes`, and of those that the data lacks."""
        plan, classes, notices = self.plan, classes or self.learned, []
        if others := [f"'{name}' ({count:,})" for name, count in plan.counts.items() if name not in classes]:
            with_others = exact_accuracy(plan, np.arange(len(plan)), self.right)[0]
            text = (
                f"No training image has these classes, so the accuracy leaves them out: {listing(others, 5)}. Every "
                f"answer about them is wrong, and with them it would be {with_others:.1%}."
            )
            text += " The miss rate counts them as defects." if self.model.defects else ""
            notices.append(warning("test-only-classes", text, Remedy("Add them to the training images")))
        if absent := [f"'{name}'" for name in self.learned if name not in plan.classes]:
            text = f"No new image has these classes, so the accuracy says nothing of them: {listing(absent, 5)}."
            notices.append(warning("untested-classes", text))
        return notices

    def _of_class(self, code: int, right: np.ndarray, weights: np.ndarray) -> ClassScore:
        rows, objects = self.plan.members[code], int(self.plan.objects[code])
        hits, given = float(weights[rows] @ right[rows]), float(weights @ (self.predicted == self.plan.classes[code]))
        recall, precision = round(hits / objects, 12), round(hits / given, 12) if given else None
        precision_ci95 = (0.0, 1.0) if precision is None else clopper_pearson(precision, given)
        return ClassScore(len(rows), objects, recall, clopper_pearson(recall, objects), precision, precision_ci95)

    def _verdicts(self) -> Verdicts | None:
        if not (rule := self.model.defects):
            return None
        scores, plan = self.table[DEFECT_SCORE].to_numpy(dtype=float), self.plan
        sides = (Scores.of(scores[side], plan.ids[side], plan.groups[side]) for side in (self.is_good, ~self.is_good))
        return Verdicts(rule.threshold, rule.miss_rate, *sides)


def without_precisions(score: Score) -> Score:
    """The score of a sample that keeps rare classes whole, where each precision would be that of other shares."""
    classes = {name: ClassScore(one.images, one.objects, one.recall, one.ci95) for name, one in score.classes.items()}
    return msgspec.structs.replace(score, classes=classes)


def shared_classes(model: ModelInfo, dataset: Dataset, label: str) -> int:
    """How many of the model's classes the labelling has."""
    return len(set(spellings(model, dataset, label).values()) & set(dataset.counts(label)))


def scored_rows(model: Model, dataset: Dataset) -> np.ndarray | None:
    """The rows whose vectors `score_predictions` needs, if the data has the model's labelling."""
    label = _scored_label(model.info, dataset)
    return None if label is None else searched_rows(model, dataset, label, MOST_SCORED)


def _scored_label(model: ModelInfo, dataset: Dataset) -> str | None:
    label = model.label
    return label if label is not None and label in dataset.labels and shared_classes(model, dataset, label) else None


def score_predictions(
    model: Model,
    predictions: pd.DataFrame,
    dataset: Dataset,
    encoder: str | None,
    settings: Settings,
    progress: Progress = silent,
    *,
    group: str | None = None,
    embed: Embed | None = None,
) -> tuple[Score | None, list[Notice]]:
    """The figures and their notices, where the data has new objects in the model's labelling. See `unseen_by`."""
    if (label := _scored_label(model.info, dataset)) is None:
        return None, []
    unseen = unseen_by([(model, encoder)], dataset, label, group, settings, progress, most=MOST_SCORED, embed=embed)
    if unseen.plan is None:
        return None, list(unseen.notices)
    answers = Answers.of(model.info, predictions, dataset, unseen.plan)
    score = answers.score(unseen)
    if score and "unsampled" in unseen.left_out:
        score = without_precisions(score)
    return score, [*unseen.notices, *answers.class_notices()]
