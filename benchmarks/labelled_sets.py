"""Real sets cut to a size that encodes in minutes, and their division into labelled, unlabelled and test images."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import real
from fsl_core import open_data
from fsl_core.base.progress import silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset

LABEL = "label"
_TEST_SHARE = 1 / 3


@dataclass(frozen=True)
class Draw:
    given: Dataset
    """Labelled and unlabelled images, with no other column."""
    test: Dataset
    """Of other objects."""


@dataclass(frozen=True)
class LabelledSet:
    name: str
    dataset: Dataset
    objects: np.ndarray  # [image]

    def cut(self, classes: int, images: int) -> "LabelledSet":
        """The first classes, with equal shares of so many images."""
        codes = self.dataset.codes(LABEL)[1]
        kept = range(min(classes, codes.max() + 1))
        shuffled = np.random.default_rng(0).permutation(len(codes))
        rows = np.sort(np.concatenate([shuffled[codes[shuffled] == code][: images // len(kept)] for code in kept]))
        return LabelledSet(self.name, self.dataset.take(rows), self.objects[rows])

    def draw(self, labels: int, unlabelled: int, seed: int, test_share: float = _TEST_SHARE) -> Draw | None:
        """So many of each class; fewer unlabelled ones where it has no more. None if it has too few to label."""
        generator, codes = np.random.default_rng(seed), self.dataset.codes(LABEL)[1]
        classes = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]
        turns = generator.permutation(self.objects.max() + 1)[self.objects]
        tested = [np.sort(turns[rows])[: max(round(test_share * len(rows)), 1)] for rows in classes]
        is_test = np.isin(turns, np.concatenate(tested))
        rest = [generator.permutation(rows[~is_test[rows]]) for rows in classes]
        if min(map(len, rest)) < labels:
            return None
        hidden = np.concatenate([rows[labels : labels + unlabelled] for rows in rest])
        given = np.sort(np.concatenate([hidden, *(rows[:labels] for rows in rest)]))
        blanked = self.dataset.relabel({LABEL: dict.fromkeys(self.dataset.ids[hidden], "")})
        return Draw(blanked.take(given), self.dataset.take(np.flatnonzero(is_test)))


def predicted(model: Model, dataset: Dataset, **options: object) -> pd.DataFrame:
    """The model's rows in the data's order. Unlike `predict`, it keeps the vectors, which many trials share."""
    return model.predict_embedded(model.embed(dataset, None, Settings.from_environment(), silent), **options)


def labelled_sets() -> Iterator[LabelledSet]:
    """Nothing was tuned on the classes of the first three. The others have no classes to spare."""
    yield _cut("cifar-fs", open_data(real("cifar-fs.zip"), where="split=test"), 60, slice(10))
    yield _cut("cub", open_data(real("cub-sample.zip")), 60, slice(10, 20))
    yield _cut("dtd", open_data(real("dtd-sample.zip")), 25, slice(20, 40))
    yield _cut("dogs", open_data(real("dogs-sample.zip")), 70)
    yield _cut("bccd", open_data(real("bccd.zip"), regions=True), 70, objects=("image",))
    yield _cut("fruits-stem", open_data(real("fruits-stem.zip")), 120, label="stem", objects=("fruit", "clip"))
    yield tiles()


def coverage_sets() -> Iterator[LabelledSet]:
    """`labelled_sets`, and three on which none of the classifier's settings was chosen."""
    yield from labelled_sets()
    yield _cut("trash", open_data(real("trash.zip")), 80)
    yield _cut("pacs", open_data(real("pacs-sample.zip")), 120, label="label")
    yield traps()


def best_effort_sets() -> Iterator[LabelledSet]:
    """`coverage_sets` without the dogs, which are at their ceiling, and small enough to encode with `siglip2`."""
    sizes = {"cifar-fs": 150, "cub": 150, "dtd": 240, "bccd": 90, "fruits-stem": 120, "magnetic-tiles": 180}
    sizes |= {"trash": 180, "pacs": 150, "traps": 180}
    for own in coverage_sets():
        if own.name in sizes:
            yield own.cut(20, sizes[own.name])


def traps() -> LabelledSet:
    """The classes of five or more objects. An object is a run of consecutive frames, whatever each of them shows."""
    dataset = open_data(real("traps-sample.zip"))
    numbers = np.array([int(Path(id_).stem.rpartition("_")[2]) for id_ in dataset.ids])
    firsts = np.setdiff1d(numbers, numbers + 1)
    runs, codes = np.searchsorted(firsts, numbers, side="right"), dataset.codes(dataset.column(None))[1]
    objects = np.bincount(np.unique(np.column_stack([codes, runs]), axis=0)[:, 0])
    dataset = dataset.relabel({"run": dict(zip(dataset.ids, runs.astype(str), strict=True))})
    return _cut("traps", dataset.take(np.flatnonzero(objects[codes] >= 5)), len(dataset), objects=("run",))


def tiles() -> LabelledSet:
    """All of them, by the kind of defect."""
    dataset = open_data(real("magnetic-tiles.zip"), table=real("magnetic-tiles.csv"))
    return _cut("magnetic-tiles", dataset, len(dataset), label="kind", objects=("tile",))


def _cut(
    name: str,
    dataset: Dataset,
    each: int,
    classes: slice = slice(None),
    label: str | None = None,
    objects: tuple[str, ...] = (),
) -> LabelledSet:
    label = dataset.column(label)
    names, codes = dataset.codes(label)
    rows = [np.random.default_rng(0).permutation(np.flatnonzero(codes == code))[:each] for code in range(len(names))]
    dataset = dataset.take(np.sort(np.concatenate(rows[classes])))
    columns = [dataset.codes(column)[1] for column in objects] or [np.arange(len(dataset))]
    groups = np.unique(np.stack(columns, 1), axis=0, return_inverse=True)[1]
    kept = {LABEL: dataset.labels[label]} | ({dataset.group: dataset.labels[dataset.group]} if dataset.group else {})
    return LabelledSet(name, replace(dataset, labels=kept), groups)
