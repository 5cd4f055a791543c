"""A person's labels for a batch: from a review, a corrected table of predictions, or any labelling."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fsl_core.base.errors import UserError, listing
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.predictions import DEFECT_KIND, DEFECT_SCORE, VERDICT
from fsl_core.data.dataset import PERSON, Dataset, source_column
from fsl_core.data.label_sources import sources_of
from fsl_core.studies.review.batch import MODEL_PREDICTION, PREDICTION, review_column

_ROUNDING = 0.01  # of a defect score, which a spreadsheet may have shortened
Predict = Callable[[Dataset], pd.DataFrame]
"""Gives the model's own table of predictions."""


def corrected_labelling(model: ModelInfo, dataset: Dataset, label: str | None) -> str:
    """The labelling `label`, or else that of a review, of a table of predictions, or of the model's task."""
    likely = (name for name in (review_column(model), PREDICTION, model.label) if name in dataset.labels)
    return dataset.column(label or next(likely, None))


def corrections(model: ModelInfo, dataset: Dataset, label: str | None, predict: Predict) -> dict[str, str]:
    """The classes of `corrected_labelling` without a model's guesses, which would only repeat its mistakes."""
    column = corrected_labelling(model, dataset, label)
    names, is_guess = dataset.labels[column], dataset.guessed(column)
    if column == PREDICTION and source_column(column) in dataset.labels and "sources" not in dataset.spec.no_guess:
        is_edited = names != dataset.labels.get(MODEL_PREDICTION, names)
        is_guess = (sources_of(dataset, column) != PERSON) & ~is_edited
    labels = {id_: name for id_, name in zip(dataset.ids[~is_guess], names[~is_guess], strict=True) if name}
    if column == PREDICTION and model.defects and {VERDICT, DEFECT_SCORE} <= dataset.labels.keys():
        labels |= _changed_verdicts(model, dataset, labels, predict(dataset))
    return labels


def _changed_verdicts(model: ModelInfo, dataset: Dataset, labels: dict[str, str], own: pd.DataFrame) -> dict[str, str]:
    """The class of each row that a person has moved across the threshold, and that `labels` have not.

    Only a row with the score of the model's `own` predictions counts, since another model's verdicts are no changes.
    """
    assert model.defects
    goods, own = model.defects.goods, own.set_index("id").loc[dataset.ids]
    defects = [name for name in model.classes if name not in goods] or [model.defects.failing_class]
    table = pd.DataFrame(dict(dataset.labels), dataset.ids)
    scores = pd.to_numeric(table[DEFECT_SCORE].str.replace(",", "."), errors="coerce")
    failed, names_defect = own[VERDICT] == "fail", ~table[PREDICTION].isin(goods)
    is_moved = table[VERDICT].str.casefold() == np.where(failed, "pass", "fail")
    if len(model.classes) == 1:  # its prediction is a verdict too
        is_moved |= names_defect != failed
    is_moved &= ((scores - own[DEFECT_SCORE]).abs() < _ROUNDING) & (table[PREDICTION] != "")

    changed = {}
    for id_, row in table[is_moved].iterrows():
        if names_defect[id_] != failed[id_]:
            choices = [labels.get(id_, row[PREDICTION])]
        else:
            choices = list(goods) if failed[id_] else [row[DEFECT_KIND]] if row.get(DEFECT_KIND) else defects
        if len(choices) > 1:
            raise UserError(f"The changed verdict of {id_} may mean {listing(choices)}. Change its '{PREDICTION}' too.")
        changed[id_] = choices[0]
    return changed
