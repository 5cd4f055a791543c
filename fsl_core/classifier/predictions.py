"""A table of predictions: its columns, its row for every input, and how it agrees with the labels of its data."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fsl_core.base.errors import counted
from fsl_core.base.notices import Notice, warning
from fsl_core.base.schema import as_json
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.trust.source import SOURCE, Source
from fsl_core.data import headings
from fsl_core.data.annotations.regions import Region, regions_of
from fsl_core.data.dataset import Dataset, Unreadable, with_reasons
from fsl_core.data.inference import sorted_folders

UNKNOWN = "unknown"
COLUMNS = ("id", "prediction", "confidence", "nearest_support")
"""What every table of predictions starts with."""
DEFECT_SCORE, VERDICT, DEFECT_KIND = "defect_score", "verdict", "defect_kind"
DECISION, REASON = "decision", "reason"
DECISIONS = ACCEPT, REVIEW, UNREADABLE = "accept", sorted_folders.REVIEW, sorted_folders.UNREADABLE
NEAREST = COLUMNS[-1], "nearest_support_2", "nearest_support_3"
CERTAINTY, UNLIKE, UNLIKENESS, STRANGERS = "certainty", "unlike", "unlikeness", "stranger_group"
PROBABILITY = headings.PROBABILITY
_WITHOUT_ANSWER = {**dict.fromkeys(NEAREST[1:], ""), CERTAINTY: np.nan, UNLIKE: False, UNLIKENESS: np.nan, STRANGERS: 0}
_OF_LABELS = ("model_prediction", "model_confidence")  # only exported labels have these
_OPTIONAL = {*Region._fields, *headings.ANSWER_COLUMNS, *headings.DETAIL_COLUMNS} - {*COLUMNS, *_OF_LABELS}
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


def no_class(word: str, model: ModelInfo) -> str:
    """The name for an outcome that is no class, such as "unknown". It differs from each of the model's classes."""
    taken = {name.casefold() for name in model.classes}
    while word in taken:
        word += " (no class)"
    return word


def with_decisions(table: pd.DataFrame, reasons: np.ndarray | str) -> pd.DataFrame:
    """The answers for images that were read, each with its decision. One with no reason for a review is accepted."""
    reasons = np.where(_is_unknown(table), "unlike the images of every class", reasons)
    return table.assign(**{DECISION: np.where(reasons == "", ACCEPT, REVIEW), REASON: reasons})


def _is_unknown(table: pd.DataFrame) -> np.ndarray:
    return table[UNKNOWN].to_numpy(dtype=bool) if UNKNOWN in table else np.zeros(len(table), dtype=bool)


def with_source(table: pd.DataFrame, source: Source, groups: list[tuple[str, ...]]) -> pd.DataFrame:
    """The table with the check of its whole batch, and the ids' `groups`. Nothing from a new source is accepted."""
    numbers = {id_: number for number, ids in enumerate(groups, 1) for id_ in ids}
    table = table.assign(**{STRANGERS: [numbers.get(id_, 0) for id_ in table["id"]]})
    if source.new:
        is_like = (table[DECISION] != UNREADABLE) & ~table[UNLIKE] & ~_is_unknown(table)
        table.loc[is_like, [DECISION, REASON]] = REVIEW, "the batch is from a new source"
    table.attrs[SOURCE] = as_json(source)
    return table


def places_of_unreadable(dataset: Dataset) -> list[tuple[Unreadable, int]]:
    """Each of the data's unreadable items, with the number of its other items that come before it."""
    places = np.array([item.row for item in dataset.unreadable], dtype=np.int64)
    if dataset.unreadable and dataset.parent is not None:
        places = np.maximum.accumulate(dataset.whole.rows(dataset.ids)).searchsorted(places)
    return list(zip(dataset.unreadable, places.tolist(), strict=True))


def with_every_input(
    answers: pd.DataFrame | None,
    faults: Mapping[str, str],
    unreadable: Sequence[tuple[Unreadable, int]],
    dataset: Dataset,
    rows: np.ndarray,
    model: ModelInfo,
    unknown: bool,
) -> pd.DataFrame:
    """The answers for the data's `rows`, with rows for their `faults` (id -> reason), all in the data's order.

    The `unreadable` items, from `places_of_unreadable`, get rows among them.
    """
    reasons = {item.id: item.reason for item, _ in unreadable} | dict(faults)
    if answers is not None and not reasons:
        return answers
    blank = _unreadable_rows(reasons, model, unknown, boxes=regions_of(dataset) is not None)
    table = pd.concat([answers, blank], ignore_index=True)
    places = {id_: (row, math.inf) for id_, row in zip(dataset.ids[rows], rows.tolist(), strict=True)}
    places |= {item.id: (place, item.row) for item, place in unreadable}
    ids = table["id"].tolist()
    return table.take(sorted(range(len(ids)), key=lambda row: places[ids[row]])).reset_index(drop=True)


def _unreadable_rows(reasons: Mapping[str, str], model: ModelInfo, unknown: bool, boxes: bool) -> pd.DataFrame:
    """Rows without an answer. A part that could not be inspected fails."""
    cells: dict[str, object] = dict(zip(COLUMNS, (list(reasons), "", np.nan, ""), strict=True))
    several = len(model.classes) > 1
    if boxes:
        cells |= dict.fromkeys(Region._fields, "")
    if unknown:
        cells[UNKNOWN] = False
    if model.defects:
        cells |= {DEFECT_SCORE: np.nan, VERDICT: "fail"} | ({DEFECT_KIND: ""} if several else {})
    if several:
        cells |= {PROBABILITY + name: np.nan for name in model.classes}
    return pd.DataFrame(cells | _WITHOUT_ANSWER | {DECISION: UNREADABLE, REASON: list(reasons.values())})


def readable(predictions: pd.DataFrame) -> pd.DataFrame:
    """The rows that have an answer."""
    return predictions[predictions[DECISION] != UNREADABLE]


def unreadable(predictions: pd.DataFrame) -> list[tuple[str, str]]:
    """The id and the reason of each row that has no answer."""
    rows = predictions[predictions[DECISION] == UNREADABLE]
    return list(zip(rows["id"], rows[REASON], strict=True))


def stranger_groups(predictions: pd.DataFrame) -> list[list[str]]:
    """The ids in each group of unlike images that resemble each other: the largest group and the most unlike first."""
    rows = predictions[predictions[STRANGERS] > 0].sort_values(UNLIKENESS, ascending=False)
    return [group["id"].tolist() for _, group in rows.groupby(STRANGERS)]


def decision_counts(predictions: pd.DataFrame) -> dict[str, int]:
    """The number of rows with each decision."""
    return {decision: int((predictions[DECISION] == decision).sum()) for decision in DECISIONS}


def decided_classes(model: ModelInfo, predictions: pd.DataFrame) -> pd.Series:
    """Each row's class. A threshold overrules the likeliest class: a part that fails is in no good class."""
    classes = predictions["prediction"]
    if model.defects is None or DEFECT_KIND not in predictions:
        return classes
    goods = pd.DataFrame({name: predictions[PROBABILITY + name] for name in model.defects.goods})
    decided = predictions[DEFECT_KIND].where(predictions[VERDICT] == "fail", goods.fillna(0).idxmax(axis=1))
    return decided.mask(_is_unknown(predictions), classes)


def tally(predictions: pd.DataFrame) -> str:
    """Sentences that count the inputs by their decision, and by their verdict if they have one."""
    counts = decision_counts(predictions)
    words = {ACCEPT: "accepted", REVIEW: "for review", UNREADABLE: "unreadable"}
    parts = [f"{count:,} {words[decision]}" for decision, count in counts.items() if count]
    text = f"{counted(len(predictions), 'input')}: {', '.join(parts)}."
    if unknown := int(_is_unknown(predictions).sum()):
        text += f" That includes {unknown:,} unknown."
    if VERDICT not in predictions:
        return text
    passes = predictions[VERDICT] == "pass"
    text += f" {passes.sum():,} pass and {(~passes).sum():,} fail."
    if counts[UNREADABLE]:
        text += " An unreadable one counts as a fail."
    if doubtful := (passes & (predictions[DECISION] == REVIEW)).sum():
        text += f" Of those that pass, {doubtful:,} {'is' if doubtful == 1 else 'are'} for review."
    return text


def unreadable_notices(predictions: pd.DataFrame) -> list[Notice]:
    """A warning that names the inputs without an answer, if there are any."""
    lost = unreadable(predictions)
    text = f"{counted(len(lost), 'input')} could not be read, and got no class: {with_reasons(lost, 3)}."
    return [warning("unreadable", text)] if lost else []
