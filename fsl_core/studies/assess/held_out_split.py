"""The classifier's accuracy on the data's own test split."""

from dataclasses import dataclass

import msgspec
import numpy as np

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, info, warning
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.validation.intervals import balanced_accuracy, wilson
from fsl_core.validation.leaks.search import MOST_SEARCHED
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import MOST_LABELLED, capped_rows, rows_by_class
from fsl_core.validation.split import in_test_split


class SplitClass(msgspec.Struct, frozen=True):
    images: int
    objects: int
    recall: float
    ci95: tuple[float, float]


class SplitResult(msgspec.Struct, frozen=True):
    """The balanced accuracy on the test images of new objects, with each object counted once."""

    accuracy: float
    ci95: tuple[float, float]
    images: int
    objects: int
    left_out: int
    """How many labelled test images are not in the figure. The answer's notes say why."""
    classes: dict[str, SplitClass]


@dataclass(frozen=True, eq=False)
class HeldOutSplit:
    """The test images that a figure can rest on, with their plan."""

    dataset: Dataset
    plan: TrialPlan
    labelled: int
    """How many labelled test images there are in all."""

    def score(self, model: Model, settings: Settings, progress: Progress) -> SplitResult:
        """The figures that the model's own predictions give."""
        embeddings = model.embed(self.dataset, None, settings, progress)
        plan = self.plan.within(embeddings.dataset)
        predictions = model.predict_embedded(embeddings.take(embeddings.dataset.rows(plan.ids)))[
            "prediction"
        ].to_numpy()
        rows, right = np.arange(len(plan)), predictions == np.array(plan.classes, dtype=object)[plan.codes]
        recalls = np.bincount(plan.codes, plan.weights(rows) * right) / plan.objects
        figures = zip(
            plan.classes, plan.sizes.tolist(), plan.objects.tolist(), recalls.clip(0, 1).tolist(), strict=True
        )
        classes = {
            name: SplitClass(size, count, recall, wilson(recall, count)) for name, size, count, recall in figures
        }
        accuracy, ci95 = balanced_accuracy(plan, rows, right)
        return SplitResult(accuracy, ci95, len(plan), int(plan.groups.max()) + 1, self.labelled - len(plan), classes)


def held_out_split(
    dataset: Dataset, searched: Embeddings, training: TrialPlan, progress: Progress
) -> tuple[HeldOutSplit | None, list[Notice]]:
    """The test split of the whole `dataset`, if it can give a figure. `training` was planned from `searched`."""
    if training.label not in dataset.labels:
        return None, []
    rows, labelled, notices = _sampled(dataset, training)
    if not len(rows):
        return None, notices
    both = dataset.take(np.union1d(dataset.rows(searched.dataset.ids), rows))
    plan, repeats = _new_objects(embed_dataset(both, searched.name, searched.settings, progress), training, progress)
    return HeldOutSplit(dataset.take(dataset.rows(plan.ids)), plan, labelled) if plan else None, notices + repeats


def _sampled(dataset: Dataset, training: TrialPlan) -> tuple[np.ndarray, int, list[Notice]]:
    """The rows of the test images whose classes were learned, how many labelled ones there are in all, and notices.

    There are no more of them than the search for repeat shots can take beside the training images.
    """
    names, codes = dataset.codes(training.label)
    codes = np.where(in_test_split(dataset, training.label), codes, -1)
    members = {name: rows for name, rows in zip(names, rows_by_class(codes, len(names)), strict=True) if len(rows)}
    known = [rows for name, rows in members.items() if name in training.classes]
    most = MOST_SEARCHED - min(len(training), MOST_LABELLED)
    rows = capped_rows(known, most, np.random.default_rng(training.seed), least_each=1)

    notices = []
    if unknown := [f"'{name}' ({len(rows):,})" for name, rows in members.items() if name not in training.classes]:
        text = f"No training image has these classes, so the test figure leaves them out: {listing(unknown, 5)}."
        notices.append(warning("test-only-classes", text))
    if len(rows) < (total := sum(map(len, known))):
        notices.append(info("test-sampled", f"The test figure uses {len(rows):,} of the {total:,} test images."))
    return rows, int((codes >= 0).sum()), notices


def _new_objects(both: Embeddings, training: TrialPlan, progress: Progress) -> tuple[TrialPlan | None, list[Notice]]:
    """The plan for the test images that repeat nothing that was learned from. `both` holds these and the `training`."""
    dataset, plan = both.dataset, training.planned_for(both, progress)
    taught = {*training.ids, *training.unlabelled}
    is_test = np.array([id_ not in taught for id_ in plan.ids], dtype=bool)
    objects = plan.leak.codes(dataset)  # [item of both]: the plan's own groups lack the unlabelled items
    repeats_unlabelled = np.isin(objects[dataset.rows(plan.ids)], objects[dataset.rows(taught & dataset.row_of.keys())])
    is_new = ~np.isin(plan.groups, plan.groups[~is_test]) & ~repeats_unlabelled & plan.may_test

    notices = []
    if repeats := int((is_test & ~is_new).sum()):
        text = (
            f"The test figure leaves out {repeats:,} of {counted(int(is_test.sum()), 'test image')}: copies or repeat "
            "shots of what the classifier or its encoder learned from."
        )
        notices.append(warning("test-repeats", text))
    if len(np.unique(plan.codes[is_new])) < 2:
        notices.append(warning("no-test-left", "The test split has new objects of under two classes, and no figure."))
        return None, notices
    # Beside the training images, test images from another source would all look like shots of a few objects.
    return training.planned_for(both.take(dataset.rows(plan.ids[is_new])), progress), notices
