"""Fit a classifier whose calibration, and so the accuracy that it reports, keeps repeat shots apart."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from fsl_core.base.progress import Progress, silent
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.model import Model
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.leaks.leak import Leak

_SUPPORT = "support class"  # the labelling that the search is given, where the support came from no labelling


def fit_apart(
    embeddings: Embeddings,
    support: Mapping[str, str],
    method: str,
    label: str | None,
    group: str | None,
    seed: int,
    progress: Progress = silent,
    ignore: Collection[str] = (),
) -> tuple[Model, Leak]:
    """`fit_model`, with the groups that were given, and those that were found if they flatter the accuracy."""
    chosen, task = embeddings.take(embeddings.dataset.rows(support)), label or _SUPPORT
    leak = Leak()
    if len(set(support.values())) > 1:
        searched = replace(chosen, dataset=chosen.dataset.relabel({task: support}))
        leak = check_leak(searched, task, group=group, ignore=ignore, seed=seed, progress=progress)
    groups = leak.codes(embeddings.dataset) if leak.found or leak.group or group else None
    return fit_model(embeddings, support, method, label, groups, leak.group), leak
