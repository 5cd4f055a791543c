"""Copies of a batch's images in a folder for each class, by its predictions and a person's corrections."""

from pathlib import Path

import msgspec

from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice
from fsl_core.classifier.model import load_model
from fsl_core.classifier.sorting import Sorted, sort_into, sort_into_zip
from fsl_core.reports.kinds.predict import current_predictions
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import SortSpec
from fsl_core.studies.review.batch import ReviewedBatch

ARCHIVE = "sorted.zip"
"""In the folder of a job that names no other folder."""


class Sorting(msgspec.Struct, frozen=True):
    counts: dict[str, int]
    """The number of copies in each sub-folder."""
    notices: tuple[Notice, ...]


_SORTING = Format("sorting", Sorting)


class SortKind(Kind[SortSpec]):
    answers_unreadable = True
    takes_items_as_found = True
    checked_after = False

    def resolve(self) -> tuple[SortSpec, Inputs]:
        return self.spec, Inputs()

    def run(self, archive: Path = Path(ARCHIVE)) -> Sorted:
        model = load_model(self.spec.model)
        predictions, _ = current_predictions(Path(self.spec.predictions), self.dataset)
        batch = ReviewedBatch(model, self.dataset, predictions)
        if self.spec.into is None:
            return sort_into_zip(archive, self.dataset, batch.to_sort, model.info, self.progress, batch.labels)
        folder = self.settings.permitted(self.spec.into)
        return sort_into(folder, self.dataset, batch.to_sort, model.info, self.progress, batch.labels)

    def store(self, folder: Path, watch: Watch) -> None:
        result = self.run(folder / ARCHIVE)
        _SORTING.save(folder / "sorting.json", Sorting(result.counts, result.notices))

    @staticmethod
    def load(folder: Path) -> Sorting:
        return _SORTING.load(folder / "sorting.json")
