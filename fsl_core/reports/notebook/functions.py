"""The public functions that run a request: the studies and the three kinds of training."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress, shown
from fsl_core.base.schema import validated
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.data.tables.descriptions import read_descriptions
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.given import check_dataset, data_and_encoders
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.reports.notebook.result import Result
from fsl_core.reports.registry import run
from fsl_core.specs.defaults import MATCHES
from fsl_core.specs.request import (
    EPISODES,
    AssessmentSpec,
    ComparisonSpec,
    DiagnosisSpec,
    FindSpec,
    Spec,
    TrainingSpec,
    by_names,
    concentration_of,
)
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.diagnose.run import Diagnosis
from fsl_core.studies.find.search import Found, search
from fsl_core.studies.guess.guesses import Guesses
from fsl_core.studies.review.refit import refit_model

File = str | os.PathLike[str]
Changes = Mapping[str, int | float | str]


@dataclass(frozen=True, repr=False)
class Assessed(Result[Answer]):
    """An assessment, with the classifier that it is about."""

    model: Model


def assess(
    dataset: Dataset | Embeddings,
    *,
    label: str | None = None,
    group: str | None = None,
    site: str | None = None,
    good: str | Sequence[str] | None = None,
    miss_rate: float = 0.05,
    target: float | None = None,
    encoders: str | Sequence[str] | None = None,
    classes: str | Sequence[str] | None = None,
    effort: str | None = None,
    descriptions: Mapping[Any, str] | str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Assessed | Result[Guesses]:
    """How well a classifier of the labelling `label` will do on new objects. The result's `model` is that classifier.

    The keywords are the flags of `fewshot assess`. With `classes`, it sorts the images by those names alone.
    `descriptions` maps classes to a few words, or is a file that does.
    """
    dataset, named = data_and_encoders(dataset, encoders, "assess")
    spec = validated(
        AssessmentSpec,
        label=label,
        group=group,
        site=site,
        good=_class_names(good),
        target=target,
        miss_rate=miss_rate,
        encoders=named,
        effort=effort,
        descriptions=_descriptions(descriptions),
        seed=seed,
    )
    if classes is not None:
        names = classes.split(",") if isinstance(classes, str) else list(map(str, classes))
        return Result("guess", _run(dataset, by_names(spec, names), device, progress))
    assessment = _run(dataset, spec, device, progress)
    return Assessed("assess", assessment.answer, assessment.model)


def _descriptions(given: object) -> object:
    """Classes may be given as numbers. What is neither a mapping nor a path is left for the spec to refuse."""
    if isinstance(given, str | os.PathLike):
        return read_descriptions(Path(given).expanduser())
    if isinstance(given, Mapping):
        return {str(name): words for name, words in given.items()}
    return {} if given is None else given


def _class_names(given: object) -> str | list[str] | None:
    """One class or several, which may be given as numbers."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [str(name) for name in given]
    return None if given is None else str(given)


def refit(
    model: Model,
    dataset: Dataset,
    *,
    label: str | None = None,
    encoder: str | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Model:
    """A new classifier, fitted on the model's own support and on those of the data's labels that are no guesses.

    The keywords are the flags of `fewshot refit`.
    """
    check_dataset(dataset, "refit")
    if not isinstance(model, Model):
        raise UserError(f"refit takes what load_model gives, not a {type(model).__name__}.")
    with shown(progress) as report:
        return refit_model(model, dataset, label, encoder, seed, Settings.from_environment(device), report)


def compare(
    dataset: Dataset | Embeddings,
    *,
    label: str | None = None,
    methods: str | Sequence[str] | None = None,
    encoders: str | Sequence[str] | None = None,
    ways: int | None = None,
    shots: int | Sequence[int] | None = None,
    queries: int | None = None,
    episodes: int = EPISODES,
    group: str | None = None,
    leave_one_out: bool | None = None,
    resample: str | None = None,
    dirichlet: bool | float = False,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result[Comparison]:
    """Run every method with every encoder at every number of shots. Settings that are left out fit the data.

    The first method with the first encoder is what the paired differences are taken against. With `dirichlet`, the
    classes get unequal shares of the queries: True is a concentration of 2, and a number is the concentration.
    """
    dataset, named = data_and_encoders(dataset, encoders, "compare")
    texts = list(methods) if isinstance(methods, Iterable) else [] if methods is None else [methods]
    if not all(isinstance(text, str) for text in texts):
        raise UserError("A method is given by its name. Give your own one first, with register_method(name, yours).")
    spec = validated(
        ComparisonSpec,
        label=label,
        methods=methods.split(",") if isinstance(methods, str) else texts,
        encoders=named,
        ways=ways,
        shots=None if shots is None else np.atleast_1d(shots),
        queries=queries,
        episodes=episodes,
        group=group,
        leave_one_out=leave_one_out,
        resample=resample,
        dirichlet=concentration_of(dirichlet),
        seed=seed,
    )
    return Result("compare", _run(dataset, spec, device, progress))


def diagnose(
    dataset: Dataset | Embeddings,
    *,
    label: str | None = None,
    against: str | None = None,
    group: str | None = None,
    encoder: str | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result[Diagnosis]:
    """Test each hypothesis about the task `label`. Without a second labelling `against`, k-means clusters stand in.

    The groups of the labelling `group`, and the repeat shots that are found, stay on one side of every test.
    """
    dataset, named = data_and_encoders(dataset, encoder, "diagnose")
    only = named[0] if len(named) == 1 else named or None
    spec = validated(DiagnosisSpec, label=label, against=against, encoder=only, seed=seed, group=group)
    return Result("diagnose", _run(dataset, spec, device, progress))


def find(
    dataset: Dataset | Embeddings,
    *,
    text: str | None = None,
    like: File | Iterable[File] | None = None,
    unlike: File | Iterable[File] | None = None,
    top: int = MATCHES,
    encoder: File | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Result[Found]:
    """Rank the images by the words in `text`, by the examples in `like`, or by both. The result has `matches`.

    An example is an id in the data, or the path of a file or a folder. To refine a ranking, add its hits to `like`
    and its misses to `unlike`. Embeddings are searched as they are, which is quickest for repeated searches.
    """
    spec = validated(FindSpec, like=_several(like), unlike=_several(unlike), text=text or "", top=top, encoder=encoder)
    if isinstance(dataset, Embeddings) and encoder is None:
        with shown(progress) as report:
            return Result("find", search(dataset, spec, report))
    return Result("find", _run(data_and_encoders(dataset, encoder, "find")[0], spec, device, progress))


def _several(given: object) -> list[object]:
    """One value or several as a list. Data in memory has row numbers for ids, which may be given as numbers."""
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [str(value) if isinstance(value, int | np.integer) else value for value in values if value is not None]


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
    checkpoint = _run(dataset, spec, device, progress, overwrite=overwrite)
    assert checkpoint.info.metrics
    return Trained("train", checkpoint, checkpoint.info.metrics.validation_accuracy)


def _run(dataset: Dataset, spec: Spec, device: str, progress: Progress | None, **options: Any) -> Any:
    """Run a public function's spec, with the environment's settings and, in a notebook, a progress bar."""
    settings = Settings.from_environment(device)
    with shown(progress) as progress, settings.writing():
        return run(dataset, spec, settings, progress, **options)
