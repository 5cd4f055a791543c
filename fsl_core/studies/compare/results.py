"""The results of a comparison, and what can be read from them."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice, as_texts, from_stored_texts
from fsl_core.base.schema import Json, as_json
from fsl_core.base.storage import write_bytes
from fsl_core.encoders.names import short_name
from fsl_core.encoders.networks.checkpoint import CheckpointRef
from fsl_core.methods.registry import mark_for, method_text, method_title, split_text
from fsl_core.specs.episode import Episodes
from fsl_core.specs.request import ComparisonSpec
from fsl_core.studies.compare.protocol import AllClasses
from fsl_core.studies.compare.running import SEEN_CLASSES
from fsl_core.validation.intervals import Interval, mean_interval

_ARRAYS = ("classes", "support", "queries", "truth")


class Marked:
    """A figure that may need a mark: that its method is transductive, uses the names, or reduces to another."""

    transductive: bool
    uses_names: bool
    same_as: str | None
    """The method that it reduces to on these episodes, and whose very answers it gives."""

    @property
    def advantage(self) -> str:
        """The words for what its method sees that the papers' methods do not, if anything."""
        return mark_for(self.transductive, self.uses_names)

    @property
    def mark(self) -> str:
        """The few words that stand beside the figure, if any."""
        return self.advantage or (f"same as {method_title(self.same_as)}" if self.same_as else "")


class _Noted:
    notices: tuple[Notice, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        """The notices as sentences."""
        return tuple(as_texts(self.notices))

    def _with_notes(self, body: Json) -> Json:
        return {name: value for name, value in body.items() if name != "notices"} | {"notes": list(self.notes)}


@dataclass(frozen=True, eq=False)
class ResultRow(Marked, _Noted):
    """One method's figures with one encoder at one number of shots."""

    method: str
    encoder: str
    shots: int
    accuracy: float
    loss: float
    ci95_episodes: Interval
    """The interval for these very images: it shrinks to nothing as episodes are added."""
    ci95_data: Interval
    """The interval for other data of the same kind."""
    accuracy_ungrouped: float | None
    notices: tuple[Notice, ...]
    _: KW_ONLY
    transductive: bool = False
    same_as: str | None = None
    uses_names: bool = False


@dataclass(frozen=True, eq=False)
class Result(ResultRow):
    """The figures, with every episode and answer behind them."""

    episodes: Episodes = field(repr=False)
    predictions: np.ndarray = field(repr=False)  # [episode, query]: a way

    @property
    def right(self) -> np.ndarray:
        """Whether each query was answered rightly, [episode, query]."""
        return self.predictions == self.episodes.truth

    def worst_first(self) -> list[tuple[int, float]]:
        """The number and the accuracy of each episode that has a scored query."""
        asked = (self.episodes.truth >= 0).sum(1)
        numbers = np.flatnonzero(asked)
        accuracies = self.right.sum(1)[numbers] / asked[numbers]
        return sorted(zip(numbers.tolist(), accuracies.tolist(), strict=True), key=lambda episode: episode[1])

    def _answers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each scored query's row, true class and predicted class."""
        asked, classes = self.episodes.truth >= 0, self.episodes.classes
        true, predicted = (
            np.take_along_axis(classes, ways.astype(np.int64), 1)[asked]
            for ways in (self.episodes.truth, self.predictions)
        )
        return self.episodes.queries[asked], true, predicted

    def recall(self) -> dict[str, float]:
        """The share of each class's queries that were answered rightly."""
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

    def row(self) -> ResultRow:
        """The figures alone."""
        return ResultRow(**{column.name: getattr(self, column.name) for column in fields(ResultRow)})

    def to_dict(self) -> Json:
        """The figures as plain JSON values."""
        return self._with_notes(as_json(self.row()))


@dataclass(frozen=True)
class Difference(Marked):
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
    transductive: bool = False
    against_transductive: bool = False
    same_as: str | None = None
    uses_names: bool = False
    against_uses_names: bool = False


@dataclass(frozen=True)
class Skipped:
    """A method that could not run with an encoder."""

    method: str
    encoder: str
    notice: Notice

    @property
    def reason(self) -> str:
        """The notice as a sentence."""
        return str(self.notice)


@dataclass(frozen=True)
class Pooled(Marked):
    """A method's accuracy over several trainings."""

    method: str
    shots: int
    trainings: int
    accuracy: float
    ci95_trainings: Interval
    transductive: bool = False
    same_as: str | None = None
    uses_names: bool = False
    encoder: str = ""
    """The encoders that were pooled over, or the one that all the trainings share."""


def _pooled(method: str, results: Sequence[ResultRow], among: Sequence[str]) -> Pooled:
    first, accuracies = results[0], np.array([result.accuracy for result in results])
    low, high = np.clip(mean_interval(accuracies), 0, 1).tolist()
    same_as = first.same_as if all(result.same_as for result in results) else None
    encoders = ", ".join(dict.fromkeys(short_name(result.encoder, among) for result in results))
    marks = first.transductive, same_as, first.uses_names
    return Pooled(method, first.shots, len(results), float(accuracies.mean()), (low, high), *marks, encoders)


@dataclass(frozen=True, kw_only=True)
class About(_Noted):
    """What a comparison ran on."""

    data: str
    where: tuple[str, ...] = ()
    narrowing: tuple[str, ...] = ()
    """`where`, and whatever else decided which items there were."""
    images: int
    data_identity: str
    encoders: dict[str, str]
    """Each encoder's identity, by name."""
    checkpoints: dict[str, str]
    """The file's name, for each method and encoder that had one."""
    device: str
    encoded: int
    notices: tuple[Notice, ...]
    all_classes: AllClasses | None = None
    """The settings that put more of the data's classes into an episode, if some would."""

    def to_dict(self) -> Json:
        """The `about` part of the command's JSON."""
        return self._with_notes(as_json(self))


class ComparisonSummary(msgspec.Struct, frozen=True):
    """A comparison without its episodes, as the command prints it and a record keeps it."""

    results: tuple[ResultRow, ...]
    differences: tuple[Difference, ...]
    skipped: tuple[Skipped, ...]
    settings: ComparisonSpec
    about: About


class _StoredComparison(ComparisonSummary, frozen=True):
    ids: list[str]
    names: tuple[str, ...]
    sets: list[int]
    """For each result, which set of episodes it ran on."""
    leads: tuple[Difference, ...] = ()
    recipes: dict[str, str] = {}


def comparison_from_version_1(body: Json) -> Json:
    """Version 1 has plain sentences where there are now notices."""

    def with_notices(part: Json) -> Json:
        notices = [notice | {"severity": "info"} for notice in from_stored_texts(part["notes"])]
        for notice in notices:
            if notice["text"].startswith("Warning: "):
                notice["severity"] = "warning"
            if "was trained on classes evaluated here" in notice["text"]:
                notice["code"] = SEEN_CLASSES
        return part | {"notices": notices}

    return body | {
        "results": [with_notices(result) for result in body["results"]],
        "skipped": [entry | {"notice": from_stored_texts([entry["reason"]])[0]} for entry in body["skipped"]],
        "about": with_notices(body["about"]),
    }


_STORED = Format("comparison", _StoredComparison, {1: comparison_from_version_1}, formerly="results")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Every method's results, with the episodes and answers behind them."""

    results: tuple[Result, ...]
    differences: tuple[Difference, ...]
    skipped: tuple[Skipped, ...]
    spec: ComparisonSpec
    """The request that gives these results again, with nothing left out."""
    about: About
    checkpoints: Mapping[str, CheckpointRef] = field(default_factory=dict, repr=False)
    class_order: tuple[str, ...] = ()
    """The classes of the unfiltered data, in the order that gives each its colour. It is not stored."""
    leads: tuple[Difference, ...] = ()
    """The best result against the other comparable ones, where `differences` lacks the pair."""
    recipes: Mapping[str, str] = field(default_factory=dict)
    """By "method · encoder", a digest that is equal for trainings that differ in nothing but their seed."""

    @property
    def encoders(self) -> tuple[str, ...]:
        """The encoders' names, in order."""
        return tuple(self.about.encoders)

    def name_of(self, method: str, encoder: str) -> str:
        """A row's name, for a person. The encoder is part of it only where there are several."""
        return self.with_encoder(self.title_of(method), encoder)

    def title_of(self, method: str) -> str:
        """What a person reads for one of its methods."""
        return method_title(method, self.spec.methods or ())

    def with_encoder(self, name: str, encoder: str) -> str:
        """The name, followed by the encoder where there are several."""
        return f"{name} · {short_name(encoder, self.encoders)}" if len(self.encoders) > 1 else name

    def by_shots(self) -> dict[int, list[Result]]:
        """The results at each number of shots, the fewest first."""
        counts = sorted({result.shots for result in self.results})
        return {shots: [result for result in self.results if result.shots == shots] for shots in counts}

    def lead(self, best: ResultRow, other: ResultRow) -> tuple[float, float, float] | None:
        """How far the best result is above another, and the ends of that data interval. None if it was not tested."""
        pair = [(best.method, best.encoder), (other.method, other.encoder)]
        for found in (*self.differences, *self.leads):
            sides = [(found.method, found.encoder), (found.against, found.against_encoder)]
            if found.shots == best.shots and sides == pair:
                return found.difference, *found.ci_data
            if found.shots == best.shots and sides == pair[::-1]:
                return -found.difference, -found.ci_data[1], -found.ci_data[0]
        return None

    def pooled(self) -> list[Pooled]:
        """One figure for each method over the encoders or checkpoints that differ only in their training's seed."""
        runs = defaultdict(list)
        for result in self.results:
            name, options = split_text(result.method)
            if recipe := self.recipes.get(f"{result.method} · {result.encoder}"):
                runs[method_text(name, options | {"checkpoint": None}), result.shots, recipe].append(result)
        return [_pooled(key[0], results, self.encoders) for key, results in runs.items() if len(results) > 1]

    def summary(self) -> ComparisonSummary:
        """The comparison without its episodes and answers."""
        rows = tuple(result.row() for result in self.results)
        return ComparisonSummary(rows, self.differences, self.skipped, self.spec, self.about)

    def to_dict(self) -> Json:
        """The command's JSON."""
        return {
            "results": [result.to_dict() for result in self.results],
            "differences": [as_json(difference) for difference in self.differences],
            "leads": [as_json(lead) for lead in self.leads],
            "skipped": [{"method": s.method, "encoder": s.encoder, "reason": s.reason} for s in self.skipped],
            "settings": self.spec.arguments(),
            "about": self.about.to_dict(),
        }

    def save(self, path: Path) -> None:
        """Write an .npz, with the summary in the array `about`."""
        sets = list(dict.fromkeys(result.episodes for result in self.results))
        stored = _StoredComparison(
            **msgspec.structs.asdict(self.summary()),
            ids=sets[0].ids.tolist(),
            names=sets[0].names,
            sets=[sets.index(result.episodes) for result in self.results],
            leads=self.leads,
            recipes=dict(self.recipes),
        )
        arrays = {"about": np.frombuffer(_STORED.dumps(stored).encode(), np.uint8)}
        arrays |= {f"predictions{n}": result.predictions for n, result in enumerate(self.results)}
        arrays |= {f"{name}{n}": getattr(episodes, name) for n, episodes in enumerate(sets) for name in _ARRAYS}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        write_bytes(path, file.getvalue())

    @classmethod
    def load(cls, path: Path) -> "Comparison":
        """Read what `save` wrote."""
        with np.load(path, allow_pickle=False) as file:
            stored = _STORED.loads(file["about"].tobytes(), path)
            ids = np.array(stored.ids, dtype=object)
            sets = {n: Episodes(ids, stored.names, *(file[f"{name}{n}"] for name in _ARRAYS)) for n in set(stored.sets)}
            results = tuple(
                Result(**vars(row), episodes=sets[stored.sets[n]], predictions=file[f"predictions{n}"])
                for n, row in enumerate(stored.results)
            )
        parts = stored.differences, stored.skipped, stored.settings, stored.about
        return cls(results, *parts, leads=stored.leads, recipes=stored.recipes)
