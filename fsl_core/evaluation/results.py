"""The results of a comparison, and what can be read from them."""

import io
import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from fsl_core.encoders.names import short_name
from fsl_core.episodes.episode import Episodes
from fsl_core.evaluation.intervals import Interval, mean_interval
from fsl_core.methods.registry import method_text, split_text
from fsl_core.storage import stamped, unstamped, write_bytes

_ARRAYS = ("classes", "support", "queries", "truth")


@dataclass(frozen=True, eq=False)
class Result:
    method: str
    encoder: str
    shots: int
    accuracy: float
    loss: float
    ci95_episodes: Interval
    """For these very images: it shrinks to nothing as episodes are added."""
    ci95_data: Interval
    """For other data of the same kind."""
    accuracy_ungrouped: float | None
    notes: tuple[str, ...]
    episodes: Episodes = field(repr=False)
    predictions: np.ndarray = field(repr=False)

    @property
    def right(self) -> np.ndarray:
        return self.predictions == self.episodes.truth

    def worst_first(self) -> list[tuple[int, float]]:
        """Each episode's number and accuracy."""
        accuracies = self.right.sum(1) / np.maximum((self.episodes.truth >= 0).sum(1), 1)
        return sorted(enumerate(accuracies.tolist()), key=lambda episode: episode[1])

    def _answers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each scored query's row, true class and predicted class."""
        asked, classes = self.episodes.truth >= 0, self.episodes.classes
        true, predicted = (
            np.take_along_axis(classes, ways.astype(np.int64), 1)[asked]
            for ways in (self.episodes.truth, self.predictions)
        )
        return self.episodes.queries[asked], true, predicted

    def recall(self) -> dict[str, float]:
        _, true, predicted = self._answers()
        asked, right = np.bincount(true), np.bincount(true, true == predicted)
        return {self.episodes.names[code]: float(right[code] / asked[code]) for code in np.flatnonzero(asked)}

    def confusion(self, classes: list[str]) -> np.ndarray:
        """Counts [true, predicted] among the given classes."""
        _, true, predicted = self._answers()
        position = np.array([classes.index(name) if name in classes else -1 for name in self.episodes.names])
        inside = (position[true] >= 0) & (position[predicted] >= 0)
        cells = position[true[inside]] * len(classes) + position[predicted[inside]]
        return np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1)

    def images_in(self, true: str, predicted: str) -> dict[str, int]:
        """The images in one cell of the confusion matrix, with how often each landed there, most often first."""
        rows, its_true, its_predicted = self._answers()
        names = self.episodes.names
        found, counts = np.unique(
            rows[(its_true == names.index(true)) & (its_predicted == names.index(predicted))], return_counts=True
        )
        return {self.episodes.ids[found[n]]: int(counts[n]) for n in np.argsort(-counts, kind="stable")}

    def to_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.repr}


@dataclass(frozen=True)
class Difference:
    """`method` minus `against` on the same episodes. The intervals hold together at 95% (Bonferroni)."""

    method: str
    encoder: str
    against: str
    against_encoder: str
    shots: int
    difference: float
    ci_episodes: Interval
    ci_data: Interval
    verdict: str


@dataclass(frozen=True, eq=False)
class Comparison:
    results: tuple[Result, ...]
    differences: tuple[Difference, ...]
    skipped: tuple[dict[str, str], ...]
    settings: dict[str, Any]
    """The arguments with which `compare` gives these results again."""
    about: dict[str, Any]
    """The data, the encoders, the checkpoints, the device and notes on the episodes."""

    def name_of(self, method: str, encoder: str) -> str:
        """A row's name: the encoder is part of it only where there are several."""
        return f"{method} · {short_name(encoder)}" if len(self.settings["encoders"]) > 1 else method

    def pooled(self) -> list[dict[str, Any]]:
        """One figure for each method over its encoders or checkpoints, taken as repeated trainings."""
        runs = defaultdict(list)
        for result in self.results:
            name, options = split_text(result.method)
            runs[method_text(name, options | {"checkpoint": None}), result.shots].append(result.accuracy)
        return [
            {
                "method": method,
                "shots": shots,
                "trainings": len(values),
                "accuracy": float(np.mean(values)),
                "ci95_trainings": np.clip(mean_interval(np.array(values)), 0, 1).tolist(),
            }
            for (method, shots), values in runs.items()
            if len(values) > 1
        ]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        body = {
            "results": [result.to_dict() for result in self.results],
            "differences": [asdict(difference) for difference in self.differences],
            "skipped": self.skipped,
            "settings": self.settings,
            "about": self.about,
        }
        return dict(json.loads(json.dumps(body)))

    def save(self, path: Path) -> None:
        sets = list(dict.fromkeys(result.episodes for result in self.results))
        arrays: dict[str, Any] = {f"predictions{n}": result.predictions for n, result in enumerate(self.results)}
        arrays |= {f"{name}{n}": getattr(episodes, name) for n, episodes in enumerate(sets) for name in _ARRAYS}
        index = {
            "ids": sets[0].ids.tolist(),
            "names": sets[0].names,
            "sets": [sets.index(r.episodes) for r in self.results],
        }
        file = io.BytesIO()
        np.savez(file, about=np.frombuffer(stamped("results", self.to_dict() | index).encode(), np.uint8), **arrays)
        write_bytes(path, file.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Comparison":
        with np.load(path, allow_pickle=False) as file:
            body = unstamped("results", file["about"].tobytes(), path)
            ids = np.array(body["ids"], dtype=object)
            sets = {
                n: Episodes(ids, tuple(body["names"]), *(file[f"{name}{n}"] for name in _ARRAYS))
                for n in set(body["sets"])
            }
            results = tuple(
                Result(**row, episodes=sets[body["sets"][n]], predictions=file[f"predictions{n}"])
                for n, row in enumerate(body["results"])
            )
        differences = tuple(Difference(**row) for row in body["differences"])
        return cls(results, differences, tuple(body["skipped"]), body["settings"], body["about"])
