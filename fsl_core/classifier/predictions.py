"""The columns of a table of predictions."""

import csv
from pathlib import Path

from fsl_core.data.annotations.regions import Region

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
