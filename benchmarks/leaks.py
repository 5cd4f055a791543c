"""The search for repeat shots: how near it comes to the true groups, its false alarms, and its time."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.measuring import Rows, real, seconds
from fsl_core import embed, open_data
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.leaks.leak import KINDS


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
        yield (
            f"A probe on {name}, without and with the groups found",
            f"{leak.naive:.1%}",
            f"{leak.grouped:.1%}",
            verdict,
        )
    cifar = open_data(real("cifar-fs.zip"))
    for rows in (np.arange(200), np.arange(200, 3200)):
        work = partial(check_leak, embed(cifar.take(rows), "pixels"), "label")
        first, again = seconds(work), seconds(work)
        yield (
            f"Repeat shots among {len(rows):,} images of cifar-fs",
            "",
            f"{first:.2g} s",
            f"{again:.2g} s once decoded",
        )
