"""The audit of a batch outside the app, where a person's answers come from a table or from folders."""

from dataclasses import dataclass

import pandas as pd

from fsl_core.base.errors import UserError, counted
from fsl_core.base.schema import Json, plain
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.studies.review.audit import Audit
from fsl_core.studies.review.batch import ReviewedBatch, review_column
from fsl_core.studies.review.corrections import corrections
from fsl_core.validation.exact_intervals import span


@dataclass(frozen=True)
class AuditProgress:
    to_check: list[str]
    """The ids of the random sample that have no person's label yet."""
    audit: Audit | None
    """The figures, once there are none."""
    of_accepted: bool

    def __str__(self) -> str:
        which = "accepted predictions" if self.of_accepted else "predictions"
        if not (audit := self.audit):
            left = counted(len(self.to_check), "image")
            return f"To learn how many of the {which} are right, check {left}: {', '.join(self.to_check)}."
        return (
            f"Of {audit.population:,} {which}, a random {audit.checked:,} were {audit.accuracy:.0%} right "
            f"(95% interval: {span(audit.ci95)})."
        )

    def to_dict(self) -> Json:
        """The command's JSON."""
        figures = {"accuracy": self.audit and self.audit.accuracy, "ci95": self.audit and self.audit.ci95}
        return plain(self) | figures


def audit_batch(
    model: Model, dataset: Dataset, predictions: pd.DataFrame, label: str | None, size: int
) -> AuditProgress:
    """What is left to check of a random sample of the model's `predictions`, or else how many of them were right."""
    labels = corrections(model.info, dataset, label, lambda _: predictions) if dataset.labels else {}
    batch = ReviewedBatch(model, dataset, predictions)
    spelt = {name: batch.class_named(name) for name in set(labels.values())}
    given = {id_: spelt[name] for id_, name in labels.items()}
    batch = ReviewedBatch(model, dataset.relabel({review_column(model.info): given}), predictions)
    if not (sample := batch.audit_sample(size)):
        raise UserError("An audit needs a size of 1 or more, and readable images that the classifier has not learned.")
    return AuditProgress(batch.unchecked(sample), batch.audit(size), batch.audits_accepted)
