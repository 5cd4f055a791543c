"""Group DICOM files by patient, under numbers that say nothing about who that is."""

import hmac
import secrets
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from fsl_core.base.errors import UserError, counted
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


def lasting_values(dataset: Dataset, column: str, work_dir: Path) -> np.ndarray:
    """A labelling's values [item], with pseudonyms for patients' and studies' numbers, which hold in one set only."""
    values = dataset.labels[column].copy()
    if dataset.origins.get(column) == _TAGS:
        for row, (patient, study) in pseudonyms(dataset, work_dir).items():
            values[row] = study if column.endswith("study") else patient or study
    return values


def pseudonyms(dataset: Dataset, work_dir: Path) -> dict[int, tuple[str, str]]:
    """By row, names for each DICOM file's patient and study that are the same in all data, and that a model may hold.

    They are keyed with a secret that stays in the saved-work folder, so no id can be guessed from them.
    """
    stored = map(dataset.images.samples.get, dataset.images.contents) if dataset.has_images else ()
    origins = {row: samples.origin for row, samples in enumerate(stored) if samples and samples.origin}
    key = _secret(work_dir) if origins else b""

    def keyed(digest: str) -> str:
        return digest and hmac.digest(key, digest.encode(), "sha256").hex()[:16]

    return {row: (keyed(patient), keyed(study)) for row, (patient, study) in origins.items()}


def _secret(work_dir: Path) -> bytes:
    path = work_dir / "patient-key"
    try:
        work_dir.mkdir(parents=True, exist_ok=True)
        with FileLock(work_dir / "patient-key.lock"):
            path.touch(mode=0o600)
            if not path.stat().st_size:
                path.write_text(secrets.token_hex(32))
            return path.read_bytes()
    except OSError as error:
        text = f"Cannot keep the key for DICOM patients in {work_dir}: {error.strerror or error}."
        raise UserError(f"{text} Set FEWSHOT_HOME to a folder of your own.") from error
