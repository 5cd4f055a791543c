"""Labels that the user assigned or mended, kept apart from their own files."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from filelock import FileLock

from fsl_core.data.dataset import Dataset, Labels
from fsl_core.storage import fingerprint, load_json, save_json, work_dir


class LabelEdits:
    """A list of changes, of which the last `undone` do not count. All tabs on the same data share it."""

    def __init__(self, dataset: Dataset) -> None:
        self._data = dataset.origin["data"]
        self._path = work_dir() / "labels" / f"{fingerprint(self._data)}.json"

    def _read(self) -> dict[str, Any]:
        return (
            load_json(self._path, "labels") if self._path.exists() else {"data": self._data, "changes": [], "undone": 0}
        )

    def counts(self) -> tuple[int, int]:
        """How many changes can be undone, and how many redone."""
        body = self._read()
        return len(body["changes"]) - body["undone"], body["undone"]

    def current(self) -> Labels:
        body = self._read()
        labels: Labels = {}
        for change in body["changes"][: len(body["changes"]) - body["undone"]]:
            labels.setdefault(change["column"], {}).update(change["classes"])
        return labels

    def assign(self, column: str, classes: Mapping[str, str]) -> None:
        """The empty class takes an image's label away."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._path}.lock"):
            body = self._read()
            kept = body["changes"][: len(body["changes"]) - body["undone"]]
            save_json(
                self._path,
                "labels",
                body | {"changes": [*kept, {"column": column, "classes": dict(classes)}], "undone": 0},
            )

    def step(self, back: int) -> None:
        """1 undoes a change, and -1 redoes one."""
        with FileLock(f"{self._path}.lock"):
            body = self._read()
            save_json(self._path, "labels", body | {"undone": min(max(body["undone"] + back, 0), len(body["changes"]))})


def label_table(dataset: Dataset, guesses: Mapping[str, tuple[str, float]] | None = None) -> pd.DataFrame:
    """A table that `--table` reads back. A model's guesses get columns of their own, apart from people's labels."""
    table = pd.DataFrame({"file_name": dataset.ids} | dict(dataset.labels))
    if guesses:
        table["model_prediction"], table["model_confidence"] = zip(
            *(guesses.get(id_, ("", "")) for id_ in dataset.ids), strict=True
        )
    return table
