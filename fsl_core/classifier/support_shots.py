"""Find the further shots of a classifier's support in the data that it is scored on."""

import numpy as np

from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import learned_from
from fsl_core.data.dataset import Dataset
from fsl_core.validation.plan import plan_trial

_MOST_SEARCHED = 20_000  # labelled images, whose vectors are all held at once


def shots_of_support(
    model: Model, dataset: Dataset, encoder: str | None, settings: Settings, progress: Progress = silent
) -> frozenset[str] | None:
    """The ids that a trial plan of this data puts in one object with a support image. None if it is too large.

    A few stray repeats, which are no leak, are not reported.
    """
    label = model.info.label
    if label is None or label not in dataset.whole.labels:
        return frozenset()
    labelled = dataset.whole.labelled(label)  # a filter may have left the support out
    is_support = learned_from(model.info, labelled)[0]
    if is_support.all() or not is_support.any():
        return frozenset()
    if len(labelled) > _MOST_SEARCHED:
        return None
    group = model.info.group if model.info.group in labelled.labels else None
    plan = plan_trial(model.embed(labelled, encoder, settings, progress), label, group=group, progress=progress)
    if not plan.grouped:
        return frozenset()
    support_objects = plan.groups[is_support[labelled.rows(plan.ids)]]
    return frozenset(plan.ids[np.isin(plan.groups, support_objects)]).intersection(dataset.ids)
