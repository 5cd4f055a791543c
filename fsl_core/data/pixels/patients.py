"""Group DICOM files by patient, under numbers that say nothing about who that is."""

from dataclasses import replace

import numpy as np

from fsl_core.base.errors import counted
from fsl_core.base.notices import info
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin

_TAGS = LabelOrigin("the DICOM tags")


def with_patients(dataset: Dataset) -> Dataset:
    """The data with its patients as the default group. Where the tags tell none apart, its studies stand in."""
    images = dataset.images
    if not any(samples.origin for samples in images.samples.values()):
        return dataset
    stored = {id_: images.samples.get(content) for id_, content in zip(images.ids, images.contents, strict=True)}
    origins = {id_: samples.origin for id_, samples in stored.items() if samples and samples.origin}
    kind, keys = "patient", {id_: patient or study for id_, (patient, study) in origins.items()}
    if len({patient for patient, _ in origins.values()}) == 1:  # an anonymiser may give all the same id, or none
        kind, keys = "study", {id_: study for id_, (_, study) in origins.items()}
    numbers = {key: number for number, key in enumerate(dict.fromkeys(filter(None, keys.values())), 1)}
    what = f"{counted(len(origins), 'image')} in DICOM, shown by each file's own rescale and window, if it has them."
    if len(numbers) < 2:
        return dataset.with_notices(info("dicom", f"{what} Their tags tell no patients apart."))
    column = f"dicom_{kind}" if kind in map(str.casefold, dataset.labels) else kind
    digits = len(str(len(numbers)))
    names = {id_: f"{kind} {numbers[key]:0{digits}}" for id_, key in keys.items() if key}
    text = (
        f"{what} One {kind}'s images are never on both sides of a test. '{column}' numbers all {len(numbers):,} in the "
        "order of the files, and no name or id is taken from the tags."
    )
    if all(map(dataset.is_bookkeeping, dataset.labels)):  # or the patients would be taken for the task
        dataset = dataset.relabel({"label": {}})
    dataset = dataset.relabel({column: Labelling(names, _TAGS)})
    return replace(dataset, group=column).with_notices(info("dicom", text))


def lasting_values(dataset: Dataset, column: str) -> np.ndarray:
    """A labelling's values [item], with digests for the numbers of patients or studies, which hold in one set only."""
    values = dataset.labels[column].copy()
    if dataset.origins.get(column) == _TAGS:
        for row, content in enumerate(dataset.images.contents):
            if (samples := dataset.images.samples.get(content)) and samples.origin:
                patient, study = samples.origin
                values[row] = study if column.endswith("study") else patient or study
    return values
