"""What a saved classifier keeps of its support, to know its objects again when the files are gone."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.progress import silent
from fsl_core.data.annotations.regions import IMAGE, regions_of
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.patients import lasting_values
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.validation.leaks.columns import names_objects
from fsl_core.validation.leaks.traces import TRACE, blank_traces, traces_of
from fsl_core.validation.plan import TrialPlan

_TRACES = "traces"


def stored_traces(support: Embeddings) -> dict[str, Tensor]:
    """The tensor that holds the support's traces as bytes. Vectors have none."""
    if not support.dataset.has_images:
        return {}
    traces = traces_of(support.dataset.images, support.settings, silent)
    return {_TRACES: torch.from_numpy(traces[:, None].view(np.uint8))}


def joined_traces(tensors: Mapping[str, Tensor], kept: np.ndarray, further: Embeddings) -> dict[str, Tensor]:
    """`stored_traces`, for the `kept` [support image] part of a model's support and then the `further` images."""
    earlier = tensors.get(_TRACES, torch.from_numpy(blank_traces(len(kept))[:, None].view(np.uint8)))
    return {name: torch.cat([earlier[torch.from_numpy(kept)], new]) for name, new in stored_traces(further).items()}


def restored_traces(tensors: Mapping[str, Tensor]) -> np.ndarray | None:
    """The traces [support image] among a model's tensors, if it has them."""
    return tensors[_TRACES].numpy().view(TRACE)[:, 0] if _TRACES in tensors else None


def object_labels(support: Dataset, plan: TrialPlan) -> dict[str, tuple[str, ...]]:
    """The support's values in the labellings that were taken for objects, or whose heading says that they are."""
    used = {plan.leak.group, *(evidence.column for evidence in plan.leak.evidence)}
    columns = [name for name in support.labels if name != plan.label and (name in used or names_objects(name))]
    return {name: tuple(object_values(support, name).tolist()) for name in columns}


def object_values(dataset: Dataset, column: str) -> np.ndarray:
    """A labelling's values [item], as they mean the same in other data: a box's photo is known by its content."""
    if column == IMAGE and (boxes := regions_of(dataset)):
        return np.array([boxes.photo_contents[boxes.regions[id_].image] for id_ in dataset.ids], dtype=object)
    return lasting_values(dataset, column)
