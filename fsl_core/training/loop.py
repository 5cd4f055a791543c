"""The one training loop: steps, validation, the best checkpoint, and a state from which a killed run resumes."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor

from fsl_core.base import ranks
from fsl_core.base.device import on_out_of_memory, sent, staged
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import History, Progress
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo, Metrics
from fsl_core.encoders.networks.tensor_files import with_prefix
from fsl_core.training.objective import Objective, ValidationResult

USE_LESS_MEMORY = Remedy("Lower the image size, the width, the batch or the ways", {"set": None})
_SAVE_SECONDS = 15.0  # the most work that a kill can lose
_SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "tenths": lambda done: 0.1 ** ((done >= 0.6) + (done >= 0.8)),
    "halves": lambda done: 0.5 ** int(5 * done),
}


def resume_path(out: Path) -> Path:
    """Where an unfinished run keeps its state."""
    return out.with_name(f"{out.name}.resume")


class TrainingLoop:
    """Optimises an objective. A step's randomness comes from (seed, step, rank), so no random state is saved."""

    def __init__(self, objective: Objective, steps: int, info: CheckpointInfo) -> None:
        self.objective = objective.to(objective.setup.device)
        self.steps, self.info = steps, info
        self.setup, self.out = objective.setup, Path(objective.setup.spec.out)
        recipe, parameters = self.setup.recipe, objective.parameters()
        self.optimiser: torch.optim.Optimizer = (
            torch.optim.SGD(parameters, recipe.rate, momentum=0.9, weight_decay=recipe.weight_decay)
            if recipe.optimiser == "sgd"
            else torch.optim.Adam(parameters, recipe.rate, weight_decay=recipe.weight_decay, fused=True)
        )
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.setup.precision == torch.float16)
        self.model: torch.nn.Module = objective
        self.step = 0
        self.history = History()
        self._saved = time.monotonic()

    def draw(self, step: int) -> tuple[int, tuple[Tensor, ...]]:
        """A step's seed and input."""
        generator = np.random.default_rng([self.setup.spec.seed, step, ranks.rank()])
        batch = self.objective.draw(generator)
        return int(generator.integers(2**62)), tuple(staged(tensor, self.setup.device) for tensor in batch)

    def advance(self, seed: int, batch: tuple[Tensor, ...]) -> Tensor:
        """Take one step, and return its loss."""
        torch.manual_seed(seed)  # for dropout; `train` forks the global state
        self.objective.train()
        for group in self.optimiser.param_groups:
            group["lr"] = self.setup.recipe.rate * _SCHEDULES[self.setup.recipe.schedule](self.step / self.steps)
        self.optimiser.zero_grad()
        loss = self.model(*(sent(tensor, self.setup.device) for tensor in batch))
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.step += 1
        return loss.detach().float().to(self.setup.device)

    @torch.no_grad()
    def validate(self) -> ValidationResult:
        """Evaluate the current weights on the validation data."""
        return self.objective.eval().validate()

    def run(self, progress: Progress, watch: Callable[[History], None]) -> Checkpoint:
        """Train, or resume, to the last step. `watch` sees the curves as they grow."""
        with self.setup.running():
            if resume_path(self.out).exists():
                self._restore()
            ranks.wait_for_all()
            self._save_state()
        if ranks.world() > 1:
            self.model = torch.nn.parallel.DistributedDataParallel(self.objective)
        try:
            with on_out_of_memory(lambda: self._stopped("Memory ran out", USE_LESS_MEMORY)):
                self._steps(progress, watch)
        except (FloatingPointError, torch.linalg.LinAlgError) as error:
            lower_rate = Remedy("Lower the learning rate", {"set": f"rate={self.setup.recipe.rate / 10:g}"})
            raise self._stopped("The loss became NaN or infinite", lower_rate) from error
        if ranks.rank() == 0:
            best = Checkpoint.open(self.out)
            finished = msgspec.structs.replace(best.info, history=self.history, finished=True)
            Checkpoint.write(self.out, finished, best.tensors(""))
            resume_path(self.out).unlink()
        ranks.wait_for_all()
        return Checkpoint.open(self.out)

    def _steps(self, progress: Progress, watch: Callable[[History], None]) -> None:
        count = self.setup.recipe.validations
        validations = {math.ceil(self.steps * number / count) for number in range(1, count + 1)}
        every, losses = max(min(self.steps // 100, 50), 1), []
        with ThreadPoolExecutor(1) as ahead:
            upcoming = ahead.submit(self.draw, self.step)
            while self.step < self.steps:
                progress("Training", self.step, self.steps)
                drawn, upcoming = upcoming.result(), ahead.submit(self.draw, self.step + 1)
                with self.setup.running():  # not while it waits, since a draw may have to encode
                    losses.append(self.advance(*drawn))
                    if self.step % every and self.step not in validations:
                        continue  # reading the loss would make a GPU wait
                    self._log_and_validate(torch.stack(losses).mean(), self.step in validations)
                losses = []
                watch(self.history)
        progress("Training", self.steps, self.steps)

    def _log_and_validate(self, loss: Tensor, validate: bool) -> None:
        if ranks.world() > 1:
            torch.distributed.all_reduce(loss)
        if not (loss.isfinite() and all(tensor.isfinite().all() for tensor in self.objective.parameters())):
            raise FloatingPointError
        self.history.loss.append((self.step, round(float(loss) / ranks.world(), 6)))
        if validate and ranks.rank() == 0:
            self._keep_if_best()
        if validate or time.monotonic() - self._saved > _SAVE_SECONDS:
            self._save_state()

    def _keep_if_best(self) -> None:
        found = self.validate()
        best = all(found.accuracy >= earlier for _, earlier in self.history.accuracy)
        self.history.accuracy.append((self.step, found.accuracy))
        if best:
            info = msgspec.structs.replace(
                self.info,
                network=self.objective.network,
                encoder=self.objective.frozen_encoder,
                samples=found.samples,
                largest_misfit=found.largest_misfit,
                accuracy_by_samples=found.accuracy_by_samples,
                metrics=Metrics(found.accuracy, self.step),
                history=self.history,
                finished=False,
            )
            Checkpoint.write(self.out, info, self.objective.weights())

    def _stopped(self, cause: str, remedy: Remedy) -> UserError:
        if ranks.rank() == 0 and not self.history.accuracy:
            resume_path(self.out).unlink(missing_ok=True)
        kept = f"The last good checkpoint is {self.out}." if self.history.accuracy else "No checkpoint was written yet."
        return UserError(f"{cause} by step {self.step + 1:,}. {kept}", remedy)

    def _save_state(self) -> None:
        if ranks.rank() == 0:
            tensors = {f"weights.{name}": tensor for name, tensor in self.objective.state_dict().items()}
            for index, state in self.optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser.{index}.{name}": tensor for name, tensor in state.items()}
            info = CheckpointInfo(
                "resume", run=self.info.run, step=self.step, history=self.history, scaler=self.scaler.state_dict()
            )
            Checkpoint.write(resume_path(self.out), info, tensors)
        self._saved = time.monotonic()

    def _restore(self) -> None:
        saved = Checkpoint.open(resume_path(self.out))
        tensors = saved.tensors("")
        self.objective.load_state_dict(with_prefix(tensors, "weights."))
        states: dict[int, dict[str, Tensor]] = defaultdict(dict)
        parameters = self.optimiser.param_groups[0]["params"]
        for key, tensor in with_prefix(tensors, "optimiser.").items():
            index, name = key.split(".")
            # The fused optimiser needs each state laid out in memory like its parameter.
            states[int(index)][name] = (
                torch.empty_like(parameters[int(index)]).copy_(tensor) if tensor.ndim else tensor.clone()
            )
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": dict(states)})
        self.scaler.load_state_dict(saved.info.scaler)
        self.step, self.history = saved.info.step, saved.info.history or History()
