"""The three kinds of training, as functions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fsl_core.base.progress import Progress
from fsl_core.base.schema import Json, validated
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.given import check_dataset, data_and_encoders
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.reports.notebook.result import Result, run_shown
from fsl_core.specs.training import TrainingSpec

File = str | os.PathLike[str]
Changes = Mapping[str, int | float | str]


@dataclass(frozen=True, eq=False, repr=False)
class Trained(Result[Checkpoint]):
    """A checkpoint. It serves wherever its path would."""

    validation_accuracy: float

    def __fspath__(self) -> str:
        return str(self.value.path)


def train_encoder(
    dataset: Dataset,
    *,
    arch: str = "conv4",
    method: str = "protonet",
    pretrained: bool = False,
    teacher: File | None = None,
    **options: Any,
) -> Trained:
    """Train an encoder through a method, by cross-entropy or by distillation. Call it again to resume.

    The keywords are the flags of `fewshot train encoder`. Every training takes the `options` label, recipe, settings
    (a dictionary of changes to the recipe), out, overwrite, seed, device and progress.
    """
    network = {"network": "encoder", "arch": arch, "method": method, "pretrained": pretrained, "teacher": teacher}
    return _train(check_dataset(dataset, "train_encoder"), network, **options)


def train_hallucinator(
    dataset: Dataset | Embeddings, *, encoder: File | None = None, vector: bool = False, **options: Any
) -> Trained:
    """Train the generator of `tfh`, or with `vector` of `vfh`, on a frozen encoder. `options` are `train_encoder`'s."""
    dataset, encoders = data_and_encoders(dataset, encoder, "train_hallucinator")
    return _train(dataset, {"network": "vfh" if vector else "tfh", "encoder": next(iter(encoders), None)}, **options)


def train_membership(dataset: Dataset | Embeddings, *, encoder: File | None = None, **options: Any) -> Trained:
    """Train the membership network of `fsn-learned` on a frozen encoder. `options` are `train_encoder`'s."""
    dataset, encoders = data_and_encoders(dataset, encoder, "train_membership")
    return _train(dataset, {"network": "membership", "encoder": next(iter(encoders), None)}, **options)


def _train(
    dataset: Dataset,
    network: Json,
    *,
    label: str | None = None,
    recipe: str = "quick",
    settings: Changes | None = None,
    out: File | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Trained:
    changes = settings or {}
    spec = validated(TrainingSpec, **network, label=label, preset=recipe, changes=changes, out=out or "", seed=seed)
    checkpoint = run_shown(dataset, spec, device, progress, overwrite=overwrite)
    assert checkpoint.info.metrics
    return Trained("train", checkpoint, checkpoint.info.metrics.validation_accuracy)
