"""Group DICOM files by patient, under numbers that say nothing about who that is."""

from dataclasses import replace

import numpy as np

from fsl_core.base.errors import counted
from fsl_core.base.notices import info
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin

_PATIENTS = LabelOrigin("the DICOM tags")
_STUDIES = LabelOrigin("the DICOM tags of the studies")


def with_patients(dataset: Dataset) -> Dataset:
    """The data with its patients as the default group. Where the tags tell none apart, its studies stand in."""
    if not any(samples.origin for samples in dataset.images.samples.values()):
        return dataset
    origins = {dataset.ids[row]: names for row, names in pseudonyms(dataset).items()}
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
    dataset = dataset.relabel({column: Labelling(names, _PATIENTS if kind == "patient" else _STUDIES)})
    return replace(dataset, group=column).with_notices(info("dicom", text))


def lasting_values(dataset: Dataset, column: str) -> np.ndarray:
    """A labelling's values [item], with pseudonyms for patients' and studies' numbers, which hold in one set only."""
    values = dataset.labels[column].copy()
    if (origin := dataset.origins.get(column)) in (_PATIENTS, _STUDIES):
        for row, (patient, study) in pseudonyms(dataset).items():
            values[row] = study if origin == _STUDIES else patient or study
    return values


def pseudonyms(dataset: Dataset) -> dict[int, tuple[str, str]]:
    """By row, names for each DICOM file's patient and study that are the same in all data. A model may hold them."""
    stored = map(dataset.images.samples.get, dataset.images.contents) if dataset.has_images else ()
    return {row: samples.origin for row, samples in enumerate(stored) if samples and samples.origin}
