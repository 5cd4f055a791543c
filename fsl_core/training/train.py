"""From a request to a checkpoint: split the classes, build the objective, estimate the time and run the loop."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fsl_core import ranks
from fsl_core.data.dataset import Dataset
from fsl_core.device import pick_device
from fsl_core.embeddings.encoding import Encoding
from fsl_core.encoders.names import DEFAULT, load_encoder, short_name
from fsl_core.episodes.sampling import rows_by_class
from fsl_core.episodes.splits import ClassSplit, split_classes, training_labelling
from fsl_core.errors import UserError
from fsl_core.networks.checkpoint import Checkpoint, library_dir, read_about
from fsl_core.progress import Progress, silent
from fsl_core.storage import fingerprint
from fsl_core.training.encoders import CrossEntropy, Distillation, Episodic
from fsl_core.training.frozen import Hallucination, MembershipLearning
from fsl_core.training.loop import History, Loop, resume_path
from fsl_core.training.objective import Objective, Setup
from fsl_core.training.recipes import Request, recipe_for

_VALIDATION_IMAGES = 3000


class Training:
    def __init__(self, dataset: Dataset, request: Request) -> None:
        if request.kind == "encoder" and dataset.source is None:
            raise UserError(f"{dataset.name} holds vectors, and an encoder trains on images. Open the images.")
        label = dataset.column(request.label or training_labelling(dataset))
        recipe, self.published = recipe_for(request, drawings=dataset.layout == "Omniglot")
        self.split: ClassSplit = split_classes(dataset, label)
        each = max(_VALIDATION_IMAGES // len(self.split.val), 30)
        train = _of_classes(dataset, label, self.split.train, recipe.images_per_class)
        val = _of_classes(dataset, label, self.split.val, min(each, recipe.images_per_class or each))
        self.steps = recipe.steps or math.ceil((recipe.epochs or 1) * len(train) / (recipe.batch or 1))
        what = asdict(replace(request, out="", device="", settings={}))
        regime = {key: what[key] for key in ("method", "pretrained") if request.kind == "encoder"}
        run = fingerprint(what, recipe.used(), train.identity, train.labels[label].tolist())
        words = (
            (request.arch, request.method)
            if request.kind == "encoder"
            else (request.kind, short_name(request.encoder or DEFAULT))
        )
        name = re.sub(r"[^\w.-]+", "_", "-".join((*words, dataset.name, run[:6])))
        request = replace(request, out=request.out or str(library_dir() / f"{name}.safetensors"))
        self.setup = Setup(request, recipe, label, self.split.train, train, val, pick_device(request.device))
        self.about: dict[str, Any] = {
            "kind": request.kind,
            "data": dataset.name,
            "label": label,
            "classes": asdict(self.split),
            "settings": recipe.used() | regime | {"recipe": request.preset, "seed": request.seed},
            "run": run,
        }

    def settings_table(self) -> list[tuple[str, str, str]]:
        """Each setting with its value, and whose choice it is."""
        request, published = self.setup.request, self.published
        return [
            (
                name,
                str(value),
                "the paper" if name in published else "yours" if name in request.settings else "our choice",
            )
            for name, value in self.setup.recipe.used().items()
        ]

    def check_output(self, overwrite: bool) -> bool:
        """Whether an interrupted run will be resumed. Refuses to replace other work unless told to."""
        out = Path(self.setup.request.out)
        state = resume_path(out)
        if state.exists() and not overwrite and read_about(state, "checkpoint")["run"] == self.about["run"]:
            return True
        if out.is_dir() or ((out.exists() or state.exists()) and not overwrite):
            raise UserError(f"{out} exists, or holds another unfinished run. Choose another name, or pass --overwrite.")
        ranks.wait_for_all()
        if ranks.rank() == 0:
            state.unlink(missing_ok=True)
        ranks.wait_for_all()
        return False

    def run(
        self, progress: Progress = silent, watch: Callable[[History], None] = lambda _: None, overwrite: bool = False
    ) -> Checkpoint:
        self.check_output(overwrite)
        with torch.random.fork_rng(devices=[self.setup.device] if self.setup.device.type == "cuda" else []):
            return Loop(_objective(self.setup, progress), self.steps, self.about).run(progress, watch)

    def estimate(self) -> float:
        """Seconds for the whole run, from timing a few steps and a validation on a small part of the data."""
        setup, recipe = self.setup, self.setup.recipe
        each = (recipe.shots or 0) + (recipe.queries or 0) + (recipe.batch or 0)
        counts = setup.train.counts(setup.label)
        largest = tuple(sorted(counts, key=lambda name: -counts[name])[: recipe.ways or 2])
        small = replace(
            setup,
            recipe=replace(recipe, validation_episodes=10),
            train=_of_classes(setup.train, setup.label, largest, each),
            val=_of_classes(setup.val, setup.label, self.split.val[:5], 12),
        )
        with torch.random.fork_rng(devices=[setup.device] if setup.device.type == "cuda" else []):
            loop = Loop(_objective(small, silent), self.steps, self.about)
            step = _seconds(lambda: float(loop.advance(*loop.draw(0))))
            validation = _seconds(loop.validate)
        if setup.request.kind == "encoder":
            return self.steps * step + recipe.validations * validation * len(setup.val) / len(small.val)
        return (
            self.steps * step
            + recipe.validations * validation * recipe.validation_episodes / 10
            + self._encoding_seconds()
        )

    def _encoding_seconds(self) -> float:
        setup = self.setup
        if setup.train.digests is None or setup.val.digests is None:
            return 0.0
        encoding = Encoding(load_encoder(setup.request.encoder or DEFAULT), setup.device)
        stores = (encoding.vectors, encoding.maps) if setup.request.kind == "tfh" else (encoding.vectors,)
        missing = sum(len(store.missing([*setup.train.digests, *setup.val.digests])) for store in stores)
        size = encoding.encoder.preprocessing.size
        blank = torch.zeros(8, size, size, 3, dtype=torch.uint8)
        return missing and missing * _seconds(lambda: encoding.encoder.run(blank, setup.device)[0].cpu()) / 8


def _objective(setup: Setup, progress: Progress) -> Objective:
    request = setup.request
    torch.manual_seed(request.seed)
    if request.kind == "encoder":
        return {"cross-entropy": CrossEntropy, "distillation": Distillation}.get(request.method, Episodic)(setup)
    return MembershipLearning(setup, progress) if request.kind == "membership" else Hallucination(setup, progress)


def _of_classes(dataset: Dataset, label: str, classes: tuple[str, ...], most_each: int | None) -> Dataset:
    names, codes = dataset.codes(label)
    members, generator = dict(zip(names, rows_by_class(codes, len(names)), strict=True)), np.random.default_rng(0)
    return dataset.take(np.sort(np.concatenate([generator.permutation(members[name])[:most_each] for name in classes])))


def _seconds(work: Callable[[], object]) -> float:
    """The time of one call, once a first has warmed up."""
    work()
    start, calls = time.perf_counter(), 0
    while calls == 0 or (calls < 10 and time.perf_counter() - start < 0.5):
        work()
        calls += 1
    return (time.perf_counter() - start) / calls
