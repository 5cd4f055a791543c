"""Small defects on magnetic tiles. The labelled images and the tested ones are always of different tiles."""

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.labelled_sets import LABEL, LabelledSet, predicted, tiles
from benchmarks.measuring import Rows
from fsl_core import assess
from fsl_core.base.progress import silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.methods.patch_bank import marks_on_patches

_GOOD = "free"
_SEEDS = range(10)


def _one_shot_of_each(own: LabelledSet, counts: dict[str, int], seed: int) -> tuple[Dataset, Dataset]:
    """An image of so many tiles of each class, and every image of the other tiles."""
    order = np.random.default_rng(seed).permutation(len(own.dataset))
    firsts = order[np.sort(np.unique(own.objects[order], return_index=True)[1])]
    labels = own.dataset.labels[LABEL]
    given = np.sort(np.concatenate([firsts[labels[firsts] == name][:count] for name, count in counts.items()]))
    return own.dataset.take(given), own.dataset.take(np.flatnonzero(~np.isin(own.objects, own.objects[given])))


def _hottest_on_mask(model: Model, test: Dataset) -> float:
    """The share of defective images whose hottest patch touches their mask."""
    embeddings = model.embed(
        test.take(np.flatnonzero(test.labels[LABEL] != _GOOD)), None, Settings.from_environment(), silent
    )
    rows, normality = np.arange(len(embeddings.dataset)), model.predictor(embeddings.device).normality
    marks = marks_on_patches(embeddings, rows).reshape(len(rows), -1)
    return float(
        np.mean([marks[row, int(normality.heat(embeddings, row).argmax())] > 0 for row in rows if marks[row].any()])
    )


def _spread(values: list[float], form: str) -> str:
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def defects() -> Rows:
    own, areas, hits, alarms, claimed, kinds = tiles(), [], [], [], [], []
    for seed in _SEEDS:
        given, test = _one_shot_of_each(own, {_GOOD: 10}, seed)
        answer = assess(given, good=_GOOD, seed=seed)
        table, is_defect = predicted(answer.model, test), test.labels[LABEL] != _GOOD
        areas.append(roc_auc_score(is_defect, table["defect_score"]))
        alarms.append((table["verdict"] == "fail")[~is_defect].mean())
        claimed.append(answer.pass_fail.false_alarm_rate.value)
        hits.append(_hottest_on_mask(answer.model, test))
    yield "AUROC from ten good tiles", "", _spread(areas, ".3f"), ""
    yield "Their false alarms", f"{np.mean(claimed):.1%} claimed", _spread(alarms, ".1%"), ""
    yield "The hottest patch is on the mask", "", _spread(hits, ".1%"), ""
    for seed in _SEEDS:
        given, test = _one_shot_of_each(own, dict.fromkeys(own.dataset.counts(LABEL), 5), seed)
        said = predicted(assess(given, good=_GOOD, seed=seed).model, test)["prediction"]
        kinds.append(balanced_accuracy_score(test.labels[LABEL], said))
    yield "The kind, of six, from five tiles of each", "", _spread(kinds, ".1%"), ""
