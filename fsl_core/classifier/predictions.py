"""Read a table of predictions: which columns it has, and how it agrees with the labels of its data."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fsl_core.base.errors import counted
from fsl_core.classifier.calibration import calibration_error
from fsl_core.classifier.info import ModelInfo
from fsl_core.data.annotations.regions import Region
from fsl_core.data.dataset import Dataset
from fsl_core.validation.leaks.given import group_codes

UNKNOWN = "unknown"
COLUMNS = ("id", "prediction", "confidence", "nearest_support")
"""What every table of predictions starts with."""
DEFECT_SCORE, VERDICT, DEFECT_KIND = "defect_score", "verdict", "defect_kind"
PROBABILITY = "p_"
"""With a class's name after it."""
_OPTIONAL = {*Region._fields, UNKNOWN, DEFECT_SCORE, VERDICT, DEFECT_KIND}
_LONGEST_HEADER = 2**17  # characters: the csv module's limit for one field


def is_predictions(path: Path) -> bool:
    """Whether the file is a CSV with the columns of `Model.predict`, and none that a user has added."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            header = next(csv.reader(iter(lambda: file.readline(_LONGEST_HEADER), "")), [])
        except csv.Error:
            return False
    further = header[len(COLUMNS) :]
    return tuple(header[: len(COLUMNS)]) == COLUMNS and all(
        name in _OPTIONAL or name.startswith(PROBABILITY) for name in further
    )


@dataclass(frozen=True)
class PredictionScore:
    images: int
    accuracy: float
    calibration_error: float
    may_be_repeats: bool = False
    """The support is in this data and has repeat shots, and no labelling says which images are of its objects."""

    def __str__(self) -> str:
        doubt = " That is too high if they are further shots of the support's objects." if self.may_be_repeats else ""
        return (
            f"On {counted(self.images, 'labelled image')} outside its support it is {self.accuracy:.1%} accurate, "
            f"with a calibration error of {self.calibration_error:.1%}.{doubt}"
        )


def score_predictions(model: ModelInfo, predictions: pd.DataFrame, dataset: Dataset) -> PredictionScore | None:
    """Score on the labelled images that are not support, nor in a group with some; None if there are none."""
    if model.label is None or model.label not in dataset.labels or len(model.classes) == 1:
        return None
    rows = dataset.rows(predictions["id"])
    truth = dataset.labels[model.label][rows]
    seen, groups = _seen(model, dataset)
    spellings = {name: dataset.spelt(model.label, name) for name in model.classes}
    fresh = np.isin(truth, list(spellings.values())) & ~seen[rows]
    if not fresh.any():
        return None
    right = (predictions["prediction"].map(spellings).to_numpy() == truth)[fresh]
    confidence = predictions["confidence"].fillna(0).to_numpy()[fresh]
    may_be_repeats = model.calibration.grouped and groups is None and bool(seen.any())
    return PredictionScore(len(right), float(right.mean()), calibration_error(confidence, right), may_be_repeats)


def wrong_verdicts(model: ModelInfo, predictions: pd.DataFrame, dataset: Dataset) -> str:
    """The misses and false alarms on those same images, if the labels have the model's good class."""
    if model.defects is None or model.label is None or model.label not in dataset.labels:
        return ""
    good, rows = dataset.spelt(model.label, model.defects.good), dataset.rows(predictions["id"])
    truth, fails = dataset.labels[model.label][rows], predictions[VERDICT].to_numpy() == "fail"
    fresh = (truth != "") & ~_seen(model, dataset)[0][rows]
    goods, others = fresh & (truth == good), fresh & (truth != good)
    if not goods.any():
        return ""
    return (
        f"Outside its support, it rejects {fails[goods].sum():,} of {goods.sum():,} labelled '{good}', and passes "
        f"{(~fails[others]).sum():,} of {others.sum():,} with another label."
    )


def _seen(model: ModelInfo, dataset: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    """Whether each item is support or in a group with some, and the groups. Both are [item]."""
    assert model.label
    keys = dataset.items.contents if dataset.has_images else dataset.ids
    seen, named = np.isin(keys, model.digests or model.support), model.group or ""
    groups = group_codes(dataset, named) if named in dataset.labels else dataset.groups(model.label)
    return (seen if groups is None else np.isin(groups, groups[seen])), groups
