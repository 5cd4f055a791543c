"""From a request to a checkpoint: split the classes, build the objective, estimate the time and run the loop."""

import math
import re
import timeit
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from fsl_core.base import ranks
from fsl_core.base.device import on_out_of_memory, pick_device
from fsl_core.base.errors import TooLittleData, UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import History, Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.encoding import Encoding
from fsl_core.encoders.hub import no_substitute
from fsl_core.encoders.names import DEFAULT, load_encoder, short_name
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo, library_dir
from fsl_core.encoders.networks.seen import record_of
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.division import divide, of_classes, second_largest, training_labelling
from fsl_core.training.encoders import CrossEntropy, Distillation, Episodic
from fsl_core.training.frozen import Hallucination, MembershipLearning
from fsl_core.training.loop import USE_LESS_MEMORY, TrainingLoop, resume_path
from fsl_core.training.objective import Objective, TrainingSetup
from fsl_core.training.recipes import Recipe, recipe_for, within_class_size
from fsl_core.validation.split import training_part
from fsl_core.validation.unseen import checkpoints_of

RUN_DIGITS = 6
"""How much of a run's digest ends its checkpoint's name."""


class Training:
    """A training request, checked against the data. Nothing is encoded or trained until `run`."""

    def __init__(self, dataset: Dataset, spec: TrainingSpec, settings: Settings) -> None:
        if spec.network == "encoder" and not dataset.has_images:
            raise TooLittleData(f"{dataset.name} holds vectors, and an encoder trains on images. Open the images.")
        if spec.network == "tfh" and dataset.has_images:
            with no_substitute():  # pixels have no feature maps
                load_encoder(spec.encoder or DEFAULT, settings)
        label = dataset.column(spec.label or training_labelling(dataset))
        dataset = training_part(dataset, label)[0]  # its validation is a test
        recipe, self.published = recipe_for(spec, drawings=dataset.layout == "Omniglot")
        self.split, train, val = divide(dataset, label, spec.network, recipe.images_per_class)
        if spec.network == "membership":
            preset, recipe = recipe, within_class_size(recipe, spec, second_largest(train.counts(label).values()))
            self.published = {name for name in self.published if getattr(recipe, name) == getattr(preset, name)}
        self.steps = recipe.steps or math.ceil((recipe.epochs or 1) * len(train) / (recipe.batch or 1))

        run = _run_digest(spec, recipe, train, label)
        out = spec.out or str(library_dir(settings) / _file_name(spec, dataset, run))
        spec = msgspec.structs.replace(spec, out=out)
        self.setup = TrainingSetup(spec, recipe, label, self.split.train, train, val, settings, pick_device(settings))
        recorded = recipe.used()
        if spec.network == "encoder":
            recorded |= {"method": spec.method, "pretrained": spec.pretrained}
        recorded |= {"recipe": spec.preset, "seed": spec.seed}
        self.info = CheckpointInfo(spec.network, dataset.name, label, self.split, recorded, run)

    def settings_table(self) -> list[tuple[str, str, str]]:
        """Each setting's name, value and source: the user, the paper or this project."""
        sources = dict.fromkeys(self.setup.spec.changes, "yours") | dict.fromkeys(self.published, "the paper")
        return [(name, str(value), sources.get(name, "our choice")) for name, value in self.setup.recipe.used().items()]

    def classes_text(self) -> str:
        """How the classes are divided, as a sentence."""
        split = self.split
        if not split.validates_on_base:
            return (
                f"Classes: {len(split.train)} base, {len(split.val)} validation, {len(split.test)} test, from "
                f"{split.rule}."
            )
        return f"Classes: {len(split.train)} base, {len(split.test)} test. There are {split.rule}."

    def check_output(self, overwrite: bool) -> bool:
        """Whether an interrupted run will be resumed. Other work is replaced only with `overwrite`."""
        out = Path(self.setup.spec.out)
        state = resume_path(out)
        if state.exists() and not overwrite and Checkpoint.open(state).info.run == self.info.run:
            return True
        if out.is_dir() or ((out.exists() or state.exists()) and not overwrite):
            remedy = Remedy("Replace it", {"overwrite": True})
            raise UserError(f"{out} exists, or holds another unfinished run. Choose another name.", remedy)
        ranks.wait_for_all()
        if ranks.rank() == 0:
            state.unlink(missing_ok=True)
        ranks.wait_for_all()
        return False

    def run(
        self, progress: Progress = silent, watch: Callable[[History], None] = lambda _: None, overwrite: bool = False
    ) -> Checkpoint:
        """Train, or resume, and return the best checkpoint. `watch` sees the curves as they grow."""
        self.check_output(overwrite)
        self.info = msgspec.structs.replace(self.info, seen=self._seen())
        with _forked_rng(self.setup.device):
            return self._loop(self.setup, progress).run(progress, watch)

    def _seen(self) -> str:
        """The record of the training and validation items, and of those of a teacher or a frozen encoder."""
        setup, spec = self.setup, self.setup.spec
        earlier = spec.encoder if spec.network != "encoder" else spec.teacher if spec.method == "distillation" else None
        encoder = load_encoder(earlier, setup.settings) if earlier and setup.train.has_images else None
        return record_of(setup.train.whole, (setup.train, setup.val), checkpoints_of([encoder]))

    def _loop(self, setup: TrainingSetup, progress: Progress) -> TrainingLoop:
        with setup.running(), _within_memory():
            return TrainingLoop(_objective(setup, progress), self.steps, self.info)

    def estimate(self) -> float:
        """Seconds for the whole run, from timing a few steps and a validation on a small part of the data."""
        setup, recipe = self.setup, self.setup.recipe
        each = (recipe.shots or 0) + (recipe.queries or 0) + (recipe.batch or 0)
        small = replace(
            setup,
            recipe=replace(recipe, validation_episodes=10),
            train=_largest_classes(setup.train, setup.label, recipe.ways or 2, each),
            val=_largest_classes(setup.val, setup.label, 5, 12),
        )
        with _forked_rng(setup.device), setup.running(), _within_memory():
            loop = self._loop(small, silent)
            step = _seconds(lambda: float(loop.advance(*loop.draw(0))))
            validation = _seconds(loop.validate)
        if setup.spec.network == "encoder":
            return self.steps * step + recipe.validations * validation * len(setup.val) / len(small.val)
        return (
            self.steps * step
            + recipe.validations * validation * recipe.validation_episodes / 10
            + self._encoding_seconds()
        )

    def _encoding_seconds(self) -> float:
        setup = self.setup
        if not setup.train.has_images:
            return 0.0
        encoder = load_encoder(setup.spec.encoder or DEFAULT, setup.settings)
        encoding = Encoding(encoder, setup.settings)
        stores = (encoding.vectors, encoding.maps) if setup.spec.network == "tfh" else (encoding.vectors,)
        missing = sum(len(store.missing([*setup.train.items.digests, *setup.val.items.digests])) for store in stores)
        if not missing:
            return 0.0
        size = encoder.preprocessing.size
        blank = torch.zeros(8, size, size, 3, dtype=torch.uint8)
        with encoder.running(encoding.compute):
            seconds = _seconds(lambda: encoder.read(blank, encoding.compute, stages=False).vectors.cpu())
        return missing * seconds / len(blank)


def _forked_rng(device: torch.device) -> AbstractContextManager[None]:
    return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])


def _within_memory() -> AbstractContextManager[None]:
    return on_out_of_memory(lambda: UserError("This training does not fit into memory.", USE_LESS_MEMORY))


def _run_digest(spec: TrainingSpec, recipe: Recipe, train: Dataset, label: str) -> str:
    """What an interrupted run must match to be resumed. It is stored, so its parts and their names cannot change."""
    asked = {name: value for name, value in msgspec.structs.asdict(spec).items() if name not in ("network", "changes")}
    asked |= {"kind": spec.network, "out": "", "device": "", "settings": {}}
    return fingerprint(asked, recipe.used(), train.items.identity, train.labels[label].tolist())


def _file_name(spec: TrainingSpec, dataset: Dataset, run: str) -> str:
    what = (
        (spec.arch, spec.method) if spec.network == "encoder" else (spec.network, short_name(spec.encoder or DEFAULT))
    )
    return re.sub(r"[^\w.-]+", "_", "-".join((*what, dataset.name, run[:RUN_DIGITS]))) + ".safetensors"


def _objective(setup: TrainingSetup, progress: Progress) -> Objective:
    spec = setup.spec
    torch.manual_seed(spec.seed % 2**64)
    if spec.network == "encoder":
        return {"cross-entropy": CrossEntropy, "distillation": Distillation}.get(spec.method, Episodic)(setup)
    return MembershipLearning(setup, progress) if spec.network == "membership" else Hallucination(setup, progress)


def _largest_classes(dataset: Dataset, label: str, count: int, most_each: int) -> Dataset:
    counts = dataset.counts(label)
    return of_classes(dataset, label, tuple(sorted(counts, key=lambda name: -counts[name])[:count]), most_each)


def _seconds(work: Callable[[], object]) -> float:
    """The time of one call, once a first has warmed up."""
    work()
    calls, seconds = timeit.Timer(work).autorange()
    return seconds / calls
