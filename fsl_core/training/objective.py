"""What the training loop needs from the thing that it trains."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from fsl_core.base.device import Compute, pick_compute, using
from fsl_core.base.errors import TooLittleData
from fsl_core.base.notices import Remedy
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.networks.checkpoint import FrozenEncoder, Network
from fsl_core.methods.batching import all_distances
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.method import Method
from fsl_core.specs.episode import Episodes
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.division import second_largest
from fsl_core.training.recipes import Recipe
from fsl_core.validation.episodes.sampling import fitting_shape, sample_episodes
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import rows_by_class


@dataclass(frozen=True)
class TrainingSetup:
    spec: TrainingSpec
    recipe: Recipe
    label: str
    classes: tuple[str, ...]
    """The base classes. A time estimate runs on a `train` that has only some of them."""
    train: Dataset
    val: Dataset
    settings: Settings
    device: torch.device

    @property
    def precision(self) -> torch.dtype:
        """The type to train in. A GPU without bfloat16 uses float16, for which the loop scales the loss."""
        dtype = pick_compute(self.settings).dtype
        older_gpu = self.device.type == "cuda" and dtype == torch.float32 and not self.settings.float32
        return torch.float16 if older_gpu else dtype

    def running(self) -> AbstractContextManager[None]:
        """A context to hold while the device is used."""
        return using(Compute(self.device, self.precision))


@dataclass(frozen=True)
class ValidationResult:
    """The accuracy on the validation classes, and what a hallucinator's checkpoint takes from them."""

    accuracy: float
    samples: dict[int, int] = field(default_factory=dict)
    accuracy_by_samples: dict[int, dict[int, float]] = field(default_factory=dict)
    largest_misfit: dict[int, float] = field(default_factory=dict)

    @classmethod
    def of(cls, method: Method, pool: Pool, episodes: Episodes) -> "ValidationResult":
        """The share of the episodes' queries that the method gets right."""
        distances = all_distances(method, Support.on(pool, episodes.support), Queries.on(pool, episodes.queries))
        predictions = distances.argmin(-1)
        return cls(float((predictions.cpu().numpy() == episodes.truth).mean()))


class Objective(nn.Module):
    """A network with its loss: its parameters are trained, and `forward(*draw(...))` is one step's loss."""

    network: Network
    frozen_encoder: FrozenEncoder | None = None

    def __init__(self, setup: TrainingSetup) -> None:
        super().__init__()
        self.setup = setup

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        """One step's input, on the CPU. It depends on the generator alone, which is what makes a run resumable."""
        raise NotImplementedError

    def validate(self) -> ValidationResult:
        """Evaluate the current weights on the validation data."""
        raise NotImplementedError

    def weights(self) -> dict[str, Tensor]:
        """The tensors to write into the checkpoint."""
        return self.state_dict()

    def validation_episodes(self, dataset: Dataset, shots: int) -> Episodes:
        """The same episodes at every validation, with fewer shots where the classes are small."""
        counts = dataset.counts(self.setup.label)
        ways, _, room = fitting_shape(counts, None, 1, None)
        _, shots, queries = fitting_shape(counts, ways, min(shots, max(sorted(counts.values())[-ways] - 1, 1)), None)
        count = self.setup.recipe.validation_episodes
        return sample_episodes(
            TrialPlan.of_labels(dataset, self.setup.label),
            ways=ways,
            shots=shots,
            queries=min(queries, room),
            episodes=count,
            seed=0,
        )


class EpisodeDraws:
    """Training episodes as rows [way, shot + query], with as many of the wanted ways as there are classes for."""

    def __init__(self, dataset: Dataset, label: str, ways: int, shots: int, queries: int, turns: int = 1) -> None:
        names, codes = dataset.codes(label)
        members = rows_by_class(codes, len(names))
        if (size := second_largest(map(len, members))) < shots + queries:
            text = (
                f"A training episode with {shots} shots and {queries} queries needs two base classes of "
                f"{shots + queries} images, and the second largest of '{label}' has {size}."
            )
            if size < 2:
                raise TooLittleData(text, Remedy("Label more images"))
            fewer = min(shots, size - 1)
            lower_shots = Remedy("Set the shots", {"set": f"shots={fewer}"})
            raise TooLittleData(
                text, lower_shots, Remedy("Set the queries to match", {"set": f"queries={size - fewer}"})
            )
        self._members = [rows for rows in members if len(rows) >= shots + queries]
        self._turns, self._each = turns, shots + queries
        self.ways = min(ways, len(self._members) * turns)

    def draw(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows, and each way's number of quarter turns: a turned class counts as another class."""
        classes, turns = np.divmod(
            generator.choice(len(self._members) * self._turns, self.ways, replace=False), self._turns
        )
        return np.stack([generator.choice(self._members[code], self._each, replace=False) for code in classes]), turns


def episode_loss(method: Method, vectors: Tensor, shots: int, maps: Tensor | None = None) -> Tensor:
    """The cross-entropy of one episode's queries; `vectors` is [way, shot + query, dim], and `maps` [image, ...]."""
    ways, each, _ = vectors.shape
    rows = torch.arange(ways * each, device=vectors.device).view(1, ways, each)
    pool = Pool(vectors.flatten(0, 1), maps=maps)
    distances = method.fit(Support(pool, rows[..., :shots])).distances(Queries(pool, rows[..., shots:].flatten(1)))
    truth = torch.arange(ways, device=vectors.device).repeat_interleave(each - shots)
    return nn.functional.cross_entropy(method.logits(distances[0]), truth)
