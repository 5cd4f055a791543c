"""The search for repeat shots: how near it comes to the true groups, and its false alarms."""

from dataclasses import replace

import numpy as np

from benchmarks.labelled_sets import LABEL, coverage_sets
from benchmarks.measuring import Rows, real
from fsl_core import assess, embed, open_data
from fsl_core.data.dataset import Dataset
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.leaks.leak import KINDS

_SEEDS = range(2000, 2010)


def leaks() -> Rows:
    tiles = open_data(real("magnetic-tiles.zip"), table=real("magnetic-tiles.csv"))
    fruits = open_data(real("fruits-stem.zip"))
    for dataset, label, group in ((tiles, "kind", "tile"), (fruits, "stem", "clip")):
        embeddings = embed(dataset)
        truth = check_leak(embeddings, label, group=group, ignore=KINDS)
        leak = check_leak(replace(embeddings, dataset=replace(dataset, labels={label: dataset.labels[label]})), label)
        yield (
            f"A probe on {dataset.name}, with each `{group}` apart and with the groups that are found",
            f"{truth.grouped:.1%}",
            f"{leak.grouped:.1%}",
            f"{'leak' if leak.found else 'no leak'}; {leak.naive:.1%} without groups",
        )
    for name in ("trash", "pacs-sample", "cub-sample", "dtd-sample", "dogs-sample", "miniimagenet-sample"):
        leak = check_leak(embed(open_data(real(f"{name}.zip"))), "label")
        verdict = "false alarm" if leak.found else "no alarm"
        naive, grouped = ("no groups" if each is None else f"{each:.1%}" for each in (leak.naive, leak.grouped))
        yield f"A probe on {name}, without and with the groups found", naive, grouped, verdict


def independent() -> Rows:
    """How far the groups that are found move the claim of `assess`, on sets that are meant to have no repeat shots."""
    for own in (own for own in coverage_sets() if own.name in ("trash", "pacs", "cub")):
        for labels in (5, 20):
            draws = filter(None, (own.draw(labels, 0, seed) for seed in _SEEDS))
            moves = [_moved(draw.given) for draw in draws]
            result = f"{np.mean(moves):+.1f} points; at most {np.abs(moves).max():.1f}"
            yield f"{own.name}, {labels} labels", "", f"moved in {np.count_nonzero(moves)} of {len(moves)}", result
        yield f"{own.name}, all {len(own.dataset)} images", "", "", f"{_moved(own.dataset):+.1f} points"


def _moved(dataset: Dataset) -> float:
    """The claim with the groups that are found, less that with none, in points."""
    if not check_leak(embed(dataset), LABEL).groups:
        return 0.0
    found, none = (assess(dataset, label=LABEL, group=group).accuracy for group in (None, "none"))
    return 100 * (found - none)
