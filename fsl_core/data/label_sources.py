"""Who gave each label: a file, a person or a model. It is kept in a labelling of its own, such as `label_source`."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fsl_core.base.errors import TooLittleData, counted
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.cells import without_point
from fsl_core.data.dataset import FILE, MODEL, PERSON, Dataset, source_column
from fsl_core.data.headings import ANSWER_COLUMNS, DETAIL_COLUMNS, PROBABILITY

_CONFIRM = Remedy("If a person has checked them all, count them as labels", {"no_guess": "sources"})
_REVIEWED = " reviewed for "


def review_labelling(label: str | None, data: str) -> str:
    """The name of the labelling that holds a review of the predictions for `label`, as it was learned from `data`."""
    return f"{label or 'class'}{_REVIEWED}{data}"


def picked(dataset: Dataset, label: str) -> np.ndarray:
    """Whether [item] its label comes from checking only some of a model's predictions.

    People check the doubtful and the wrong ones, so such labels understate that model, and favour any other.
    """
    answered = dataset.answered.get(label, ())
    in_batch = np.array([id_ in answered for id_ in dataset.ids], dtype=bool) | (_REVIEWED in label)
    is_checked = (dataset.labels[label] != "") & ~dataset.guessed(label)
    return in_batch & is_checked & (in_batch & ~is_checked).any()


def review_notices(dataset: Dataset, label: str) -> list[Notice]:
    """A warning of labels from reviews on Classify that the labelling does not have."""
    reviews = [values for name, values in dataset.labels.items() if name.startswith(label + _REVIEWED)]
    if not (count := int(np.any([(values != "") & (values != dataset.labels[label]) for values in reviews], 0).sum())):
        return []
    text = f"This does not use the {counted(count, 'label')} from your review, which tend to be of the hard images."
    return [warning("review-unused", text, Remedy("Fit again on the Classify page, for a classifier that learns them"))]


def guess_notices(dataset: Dataset, label: str | None) -> tuple[Notice, ...]:
    """A warning that counts the model's guesses among the labels, if there are any."""
    if not (label and (count := int(dataset.guessed(label).sum()))):
        return ()
    text = (
        f"Of the {len(dataset.classes_of(label)):,} labels in '{label}', {count:,} "
        f"{'is a guess' if count == 1 else 'are guesses'} of a model. No figure uses them until a person confirms them."
    )
    return (warning("model-guesses", text, _CONFIRM),)


def without_guesses(dataset: Dataset, label: str) -> tuple[Dataset, tuple[Notice, ...]]:
    """The data with the guesses unlabelled, and a notice of them.

    A guess may not even teach a classifier that is tested: it was made from the labels that the test holds out.
    """
    if not (notices := guess_notices(dataset, label)):
        return dataset, ()
    checked = dataset.relabel({label: dict.fromkeys(dataset.ids[dataset.guessed(label)], "")})
    sizes = checked.counts(label).values()
    if max(sizes, default=0) < 2 or len(sizes) < min(len(dataset.counts(label)), 2):
        text = f"{notices[0].text} That leaves {counted(sum(sizes), 'label')}, too few to test on."
        raise TooLittleData(f"{text} Confirm some on the Label page.", _CONFIRM, code="only-guesses")
    return replace(checked, parent=dataset.whole), notices


def with_sources(dataset: Dataset) -> Dataset:
    """Mark the guesses among labellings that were read from a table of predictions.

    A cell is a person's only where it differs from the model's answer, since agreement cannot be told from a copy.
    """
    if "sources" in dataset.spec.no_guess:
        return dataset
    changed, answered = {}, {}
    for origin in {dataset.origins.get(column) for column in dataset.labels}:
        table = {column: cells for column, cells in dataset.labels.items() if dataset.origins.get(column) == origin}
        for column, is_guess in _guesses_in(table).items():
            if is_guess.any():
                answered[column] = frozenset(dataset.ids[np.any([cells != "" for cells in table.values()], axis=0)])
            if is_guess.any() and source_column(column) not in dataset.labels:
                changed[source_column(column)] = np.where(is_guess, MODEL, np.where(table[column] != "", PERSON, ""))
                if "unknown" in table:  # the model's word for an image of no class is no label
                    changed[column] = np.where(is_guess & _set_apart(_plain(table[column]), table), "", table[column])
    labels = {**dataset.labels, **{column: cells.astype(object) for column, cells in changed.items()}}
    return replace(dataset, labels=labels, answered=answered) if answered else dataset


def sources_of(dataset: Dataset, column: str) -> np.ndarray:
    """The source [item] of each label, or the empty text where there is no label."""
    stated = dataset.labels.get(source_column(column), np.full(len(dataset), "", dtype=object))
    return np.where(dataset.labels[column] == "", "", np.where(stated == "", FILE, stated))


def _guesses_in(table: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each column of one table that may hold a model's answers, whether each cell [item] does."""
    named = {column.casefold(): column for column in table}
    likeliest = _likeliest_classes(table) if named.keys() & {"prediction", "confidence", "nearest_support"} else None
    answers = [named[name] for name in ANSWER_COLUMNS if name in named]
    is_ours = likeliest is not None or bool(named.keys() & {"nearest_support", "model_prediction"})
    if not is_ours:  # beside another program's predictions there may well be the truth
        return {column: table[column] != "" for column in answers if column.casefold() == "prediction"}
    others = [
        column
        for column in table
        if column not in answers and column.casefold() not in DETAIL_COLUMNS and not column.startswith(PROBABILITY)
    ]
    if not named.keys() & set(ANSWER_COLUMNS[:2]) and others:  # the predictions' column has been renamed
        answers.insert(0, others.pop(0))
    guesses = {column: table[column] != "" for column in answers}
    if likeliest is not None and answers:
        cells = _plain(table[answers[0]])
        guesses[answers[0]] &= _unchanged(cells, likeliest) | _set_apart(cells, table)
    for column in others:
        cells = _plain(table[column])
        copies = [(cells == _plain(table[answer])) & guesses[answer] for answer in answers]
        guesses[column] = np.any([*copies, cells == likeliest], axis=0) & (cells != "")
    return guesses


def _likeliest_classes(table: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """The class [item] of the highest probability, or the empty text where a row has none. None without any."""
    probabilities = {}
    for column, cells in table.items():
        if column.startswith(PROBABILITY):
            with suppress(ValueError):
                numbers = [float(cell.replace(",", ".").rstrip("%") or 0) for cell in cells]
                probabilities[column.removeprefix(PROBABILITY)] = numbers
    if len(probabilities) < 2:
        return None
    values = np.array(list(probabilities.values()))  # [class, item]
    is_clear = (values == values.max(0)).sum(0) == 1  # a spreadsheet may have rounded them
    return np.where(is_clear, _plain(np.array(list(probabilities), dtype=object))[values.argmax(0)], "")


def _unchanged(cells: np.ndarray, likeliest: np.ndarray) -> np.ndarray:
    """Whether each cell [item] may still be the model's answer, also under a name that replaced a class's own."""
    unchanged = (cells == likeliest) | (likeliest == "")
    for name in set(likeliest) - set(cells[cells == likeliest]):
        rows = likeliest == name
        [(commonest, count)] = Counter(cells[rows]).most_common(1)
        unchanged |= rows & (cells == commonest) & (count > 1)
    return unchanged


def _set_apart(cells: np.ndarray, table: Mapping[str, np.ndarray]) -> np.ndarray:
    """Whether each cell [item] may be the model's word for an image of no class."""
    classes = [column.casefold().removeprefix(PROBABILITY) for column in table if column.startswith(PROBABILITY)]
    is_word = np.char.startswith(cells.astype(str), "unknown")
    # Release 0.2 wrote "unknown" also beside a class of that name, so only its mark tells the two apart.
    is_marked = _plain(table["unknown"]) != "false" if "unknown" in table else False
    return is_word & (is_marked | ~np.isin(cells, classes))


def _plain(cells: np.ndarray) -> np.ndarray:
    """Cells [item] without what a spreadsheet or a typist may change unmeant."""
    return np.array([without_point(cell.lstrip("'")).casefold() for cell in cells], dtype=object)
