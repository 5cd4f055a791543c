"""The three kinds of training, as functions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from fsl_core.base.progress import Progress
from fsl_core.base.schema import validated
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.given import check_dataset, data_and_encoders
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.reports.notebook.result import Result, run_shown
from fsl_core.specs.request import TrainingSpec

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
    label: str | None = None,
    recipe: str = "quick",
    settings: Changes | None = None,
    out: File | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Trained:
    """Train an encoder through a method, by cross-entropy or by distillation. Call it again to resume.

    The keywords are those of the command, and `settings` is a dictionary of changes to the recipe.
    """
    what = {"network": "encoder", "arch": arch, "method": method, "pretrained": pretrained, "teacher": teacher}
    spec = validated(TrainingSpec, **what, label=label, preset=recipe, changes=settings or {}, out=out or "", seed=seed)
    return _train(check_dataset(dataset, "train_encoder"), spec, overwrite, device, progress)


def train_hallucinator(
    dataset: Dataset | Embeddings,
    *,
    encoder: File | None = None,
    vector: bool = False,
    label: str | None = None,
    recipe: str = "quick",
    settings: Changes | None = None,
    out: File | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Trained:
    """Train the generator of `tfh`, or with `vector` of `vfh`, on a frozen encoder. See `train_encoder`."""
    dataset, encoders = data_and_encoders(dataset, encoder, "train_hallucinator")
    what = {"network": "vfh" if vector else "tfh", "encoder": next(iter(encoders), None)}
    spec = validated(TrainingSpec, **what, label=label, preset=recipe, changes=settings or {}, out=out or "", seed=seed)
    return _train(dataset, spec, overwrite, device, progress)


def train_membership(
    dataset: Dataset | Embeddings,
    *,
    encoder: File | None = None,
    label: str | None = None,
    recipe: str = "quick",
    settings: Changes | None = None,
    out: File | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Trained:
    """Train the membership network of `fsn-learned` on a frozen encoder. See `train_encoder`."""
    dataset, encoders = data_and_encoders(dataset, encoder, "train_membership")
    what = {"network": "membership", "encoder": next(iter(encoders), None)}
    spec = validated(TrainingSpec, **what, label=label, preset=recipe, changes=settings or {}, out=out or "", seed=seed)
    return _train(dataset, spec, overwrite, device, progress)


def _train(dataset: Dataset, spec: TrainingSpec, overwrite: bool, device: str, progress: Progress | None) -> Trained:
    checkpoint = run_shown(dataset, spec, device, progress, overwrite=overwrite)
    assert checkpoint.info.metrics
    return Trained("train", checkpoint, checkpoint.info.metrics.validation_accuracy)
