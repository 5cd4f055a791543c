"""What the parts of the Classify page share: one finished run of a classifier, and the way to label its images."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from fsl_app.loading import edits_of
from fsl_app.state import Tab
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.figures.palette import GREY, Style, styles_of
from fsl_core.figures.text import to_csv
from fsl_core.reports.kinds.predict import current_predictions
from fsl_core.specs.request import PredictionSpec
from fsl_core.studies.review.batch import ReviewedBatch, review_column
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.labels import LabelEdits


@dataclass(frozen=True, eq=False)
class Run:
    tab: Tab
    model: Model
    spec: PredictionSpec
    job: Job
    batch: ReviewedBatch
    missing: list[str]
    """The inputs that have been added or changed since the job read the data."""

    @classmethod
    def of(cls, tab: Tab, model: Model, dataset: Dataset, spec: PredictionSpec, job: Job) -> "Run":
        """A finished job's predictions, on the data as it is now."""
        predictions, missing = current_predictions(job.folder, dataset)
        return cls(tab, model, spec, job, ReviewedBatch(model, dataset, predictions), missing)

    @property
    def dataset(self) -> Dataset:
        """The images that were classified."""
        return self.batch.dataset

    @cached_property
    def styles(self) -> dict[str, Style]:
        """Each class's look, which is the one that it has in the training data."""
        return {"": Style(GREY)} | styles_of([*self.model.info.class_order, *self.batch.classes])

    @cached_property
    def edits(self) -> LabelEdits:
        """The batch's label edits, whose Undo keeps to the review."""
        return edits_of(self.tab, self.dataset.whole.spec, review_column(self.model.info))

    def label(self, name: str, ids: Iterable[str]) -> None:
        """Record a person's class for these images."""
        self.edits.assign(review_column(self.model.info), dict.fromkeys(ids, self.batch.class_named(name)))

    def csv(self) -> bytes:
        """The corrected table. It reads the labels again, so that those from other tabs are in it."""
        batch, column = self.batch, review_column(self.model.info)
        if batch.answers:
            labels = dict.fromkeys(batch.labels, "") | self.edits.now().labels.get(column, {})
            batch = replace(batch, dataset=self.dataset.relabel({column: labels}))
        return to_csv(batch.corrected)
