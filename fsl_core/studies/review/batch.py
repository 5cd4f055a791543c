"""A batch of predictions with the labels that a person has given it so far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import (
    ACCEPT,
    CERTAINTY,
    DECISION,
    DEFECT_KIND,
    REASON,
    REVIEW,
    UNKNOWN,
    VERDICT,
    decided_classes,
    readable,
    stranger_groups,
)
from fsl_core.classifier.scoring.repeats import item_keys, support_keys
from fsl_core.classifier.trust.source import source_of
from fsl_core.data.cells import class_meant
from fsl_core.data.dataset import MODEL, PERSON, Dataset, source_column
from fsl_core.data.label_sources import review_labelling
from fsl_core.studies.review.audit import Audit, random_sample

PREDICTION, MODEL_PREDICTION = "prediction", "model_prediction"


def review_column(model: ModelInfo) -> str:
    """The labelling that holds a person's labels for this classifier, and for those that are fitted again from it.

    It is not the task's own, since a test on images that were picked for being hard would understate any classifier.
    """
    return review_labelling(model.label, model.data)


@dataclass(frozen=True, eq=False)
class ReviewedBatch:
    model: Model
    dataset: Dataset
    predictions: pd.DataFrame
    """As the model gave them."""

    @cached_property
    def labels(self) -> dict[str, str]:
        """The person's class for each image that has been checked."""
        column = review_column(self.model.info)
        given = self.dataset.classes_of(column) if column in self.dataset.labels else {}
        return {id_: name for id_, name in given.items() if id_ in self.answers}

    @cached_property
    def answers(self) -> dict[str, str]:
        """The model's class for each image that could be read, the least certain first. An unknown one has none."""
        rows = readable(self.predictions).sort_values(CERTAINTY, kind="stable")
        classes = decided_classes(self.model.info, rows)
        return dict(zip(rows["id"], classes.mask(rows[UNKNOWN], "") if UNKNOWN in rows else classes, strict=True))

    @cached_property
    def classes(self) -> list[str]:
        """The classes to choose from: the model's, and then the person's new ones in the order of their first use."""
        rule = self.model.info.defects
        failing = [rule.failing_class] if rule and self._knows_no_defects else []
        in_order = self.dataset.spec.edits.get(review_column(self.model.info), {}).values()
        names = [*self.model.classes, *failing, *self.answers.values(), *in_order, *self.labels.values()]
        return list(dict.fromkeys(filter(None, names)))

    def class_named(self, typed: str) -> str:
        """The class that a typed name means, or else the new class of that name."""
        return class_meant(typed, self.classes)

    @cached_property
    def for_review(self) -> list[str]:
        """The images that were not accepted, the least certain first. A spread of a new source comes before them."""
        source = source_of(self.predictions)
        first = source.to_label if source and source.new else ()
        doubted = self._with_decision(REVIEW)
        return [id_ for id_ in dict.fromkeys([*first, *self.answers]) if id_ in doubted]

    def unchecked(self, ids: list[str]) -> list[str]:
        """Those of the images that the person has not labelled."""
        return [id_ for id_ in ids if id_ not in self.labels]

    @property
    def unlearned(self) -> int:
        """How many of the person's labels the model has not been fitted on."""
        return sum(self._learned.get(id_) != name for id_, name in self.labels.items())

    @cached_property
    def strangers(self) -> list[list[str]]:
        """The groups of unlike images that resemble each other, without those that have been labelled."""
        return list(filter(None, map(self.unchecked, stranger_groups(self.predictions))))

    @property
    def audits_accepted(self) -> bool:
        """Whether the audit is of the accepted images. If there are none, it is of all."""
        return not self._with_decision(ACCEPT).isdisjoint(self._unseen)

    def audit_sample(self, size: int) -> list[str]:
        """The images to check. Neither the person's labels nor the model's confidence play a part in drawing them."""
        return random_sample(self._audited, size)

    def audit(self, size: int) -> Audit | None:
        """The audit, once its whole sample is checked: the labels that come first tend to be those of mistakes."""
        sample = self.audit_sample(size)
        if not sample or self.unchecked(sample):
            return None
        return Audit(sum(map(self._is_right, sample)), len(sample), len(self._audited))

    def accuracy(self, size: int) -> tuple[float, tuple[float, float]] | None:
        """The model's accuracy on all that it was not fitted on, once the audit and the review are both done."""
        audit, others = self.audit(size), list(set(self._unseen) - set(self._audited))
        if audit is None or self.unchecked(others):
            return None
        return audit.joined(sum(map(self._is_right, others)), len(others))

    @cached_property
    def corrected(self) -> pd.DataFrame:
        """The predictions with the person's labels, which are accepted. Two more columns say what the model said."""
        if not self.labels:
            return self.predictions
        table, checked = self.predictions.copy(), self.predictions["id"].isin(self.labels)
        names = table["id"].map(self.labels).where(checked, table[PREDICTION])
        table[source_column(PREDICTION)] = np.where(checked, PERSON, np.where(names == "", "", MODEL))
        table[MODEL_PREDICTION] = table[PREDICTION]
        table["confidence"] = table["confidence"].where(names == table[PREDICTION])
        table[PREDICTION] = names
        table.loc[checked, [DECISION, REASON]] = ACCEPT, "checked by a person"
        if UNKNOWN in table:
            table.loc[checked, UNKNOWN] = False
        if rule := self.model.info.defects:
            passes = names.isin(rule.goods)
            table[VERDICT] = table[VERDICT].mask(checked, np.where(passes, "pass", "fail"))
            if DEFECT_KIND in table:
                table[DEFECT_KIND] = table[DEFECT_KIND].mask(checked, names.mask(passes, ""))
        return table

    @property
    def to_sort(self) -> pd.DataFrame:
        """Each input's decision and its final class, which is the person's before the model's."""
        table = self.corrected[["id", DECISION]]
        return table.assign(prediction=table["id"].map(self.answers | self.labels))

    @cached_property
    def class_counts(self) -> dict[str, int]:
        """How many images of each class are accepted or checked."""
        accepted = self._with_decision(ACCEPT)
        names = {id_: name for id_, name in self.answers.items() if id_ in accepted} | self.labels
        return pd.Series(list(names.values())).value_counts().to_dict()

    def _is_right(self, id_: str) -> bool:
        """A model of good parts alone is right if it fails a defect, whatever the person calls that."""
        answer, label = self.answers[id_], self.labels[id_]
        if self._knows_no_defects and answer not in self.model.classes:
            return label not in self.model.classes
        return answer == label

    @property
    def _knows_no_defects(self) -> bool:
        rule = self.model.info.defects
        return rule is not None and set(rule.goods) >= set(self.model.classes)

    def _with_decision(self, decision: str) -> set[str]:
        return set(self.predictions.loc[self.predictions[DECISION] == decision, "id"])

    @cached_property
    def _learned(self) -> dict[str, str]:
        """The class of each image that is in the model's support."""
        classes = dict(zip(support_keys(self.model, self.dataset), self.model.support_classes.values(), strict=True))
        pairs = zip(self.dataset.ids, item_keys(self.dataset), strict=True)
        return {id_: classes[key] for id_, key in pairs if key in classes}

    @cached_property
    def _unseen(self) -> list[str]:
        return [id_ for id_ in self.answers if id_ not in self._learned]

    @cached_property
    def _audited(self) -> list[str]:
        accepted = self._with_decision(ACCEPT)
        return [id_ for id_ in self._unseen if id_ in accepted] or self._unseen
