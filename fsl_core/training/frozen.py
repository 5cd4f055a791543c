"""Train a hallucinator or a membership network on a frozen encoder's cached features."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fsl_core.device import solver_device
from fsl_core.embeddings.embed import Embeddings, embed
from fsl_core.episodes.sampling import rows_by_class
from fsl_core.errors import UserError
from fsl_core.methods.fsn import FSN
from fsl_core.methods.fsn_learned import LearnedFSN
from fsl_core.methods.task import Pool, Task
from fsl_core.methods.tfh import TFH, VFH
from fsl_core.networks.hallucinators import Hallucinator
from fsl_core.networks.membership import Membership
from fsl_core.progress import Progress
from fsl_core.training.objective import EpisodeDraws, Objective, Setup, accuracy_on, episode_loss

SAMPLE_COUNTS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 500)
_VALIDATED_SHOTS = (1, 5)
_VALIDATION_SAMPLES = 2  # samples barely differ, so the mean of a few stands in for the mean of M


class FrozenObjective(Objective):
    def __init__(self, setup: Setup, progress: Progress) -> None:
        super().__init__(setup)
        self.base, self.held_out = (
            embed(part, setup.request.encoder, device=setup.device, progress=progress)
            for part in (setup.train, setup.val)
        )

    def describe(self) -> dict[str, Any]:
        base: Embeddings = self.base
        return {"encoder": {"name": base.name, "identity": base.encoder_identity, "dim": base.vectors.shape[1]}}


class Hallucination(FrozenObjective):
    """Section 2.4 of the TFH paper."""

    def __init__(self, setup: Setup, progress: Progress) -> None:
        super().__init__(setup, progress)
        recipe = setup.recipe
        self.method = TFH if setup.request.kind == "tfh" else VFH
        if self.method.needs_maps:
            if not self.base.has_maps:
                raise UserError(f"{self.base.name} vectors have no feature maps. Use another encoder, or --vector.")
            for part in (self.base, self.held_out):
                part.encode_maps(np.arange(len(part.vectors)), progress)
        names, codes = self.base.dataset.codes(setup.label)
        self.members = rows_by_class(codes, len(names))
        sample = self.prototypes(np.random.default_rng(0), 32)
        low, high = np.quantile(sample.numpy(), [0.001, 0.999]).tolist()
        span = (0.0, 1.0) if recipe.sigmoid == "unit" else (min(low, 0.0), max(high, low + 1e-6))
        self.shape: dict[str, Any] = {
            "shape": sample.shape[1:],
            "width": recipe.width,
            "condition": recipe.condition,
            "feature_range": span,
        }
        self.hallucinator = Hallucinator(**self.shape)
        self.hallucinator.start_at(float(sample.mean()))
        self.episodes = [self.validation_episodes(self.held_out.dataset, shots) for shots in _VALIDATED_SHOTS]

    def prototypes(self, generator: np.random.Generator, ways: int) -> Tensor:
        """Equation 3, for so many random classes."""
        classes = generator.choice(len(self.members), min(ways, len(self.members)), replace=False)
        drawn = [generator.permutation(self.members[code])[: self.setup.recipe.shots] for code in classes]
        rows = np.concatenate(drawn)
        features = self.base.maps(rows) if self.method.needs_maps else torch.from_numpy(self.base.vectors[rows])
        return torch.stack([part.mean(0) for part in features.float().split([len(part) for part in drawn])])

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        recipe = self.setup.recipe
        assert recipe.ways and recipe.samples and recipe.condition
        prototypes = self.prototypes(generator, recipe.ways)
        noise = generator.standard_normal((len(prototypes), recipe.samples, recipe.condition), dtype=np.float32)
        return prototypes, torch.from_numpy(noise)

    def forward(self, prototypes: Tensor, noise: Tensor) -> Tensor:
        with torch.autocast("cuda", enabled=prototypes.is_cuda):
            return self.hallucinator.loss(prototypes, noise)

    def validate(self) -> dict[str, Any]:
        """Accuracy against M at each number of shots. M = 0 is ProtoNet; the checkpoint takes the best M above it."""
        method, pool = self.method(network=self.hallucinator), Pool.of(self.held_out)
        curves = {}
        for episodes in self.episodes:
            right = np.zeros(len(SAMPLE_COUNTS))
            for part in np.array_split(np.arange(len(episodes)), len(episodes) // 25 + 1):
                task = Task.on(pool, episodes.support[part], episodes.queries[part])
                real, queries = method.pooled(task, task.rows).sum(2), method.pooled(task, task.query_rows)
                invented = method.generate(task, _VALIDATION_SAMPLES).mean(2)
                for number, count in enumerate(SAMPLE_COUNTS):
                    distances = torch.cdist(queries, (real + count * invented) / (episodes.shots + count))
                    right[number] += (distances.argmin(-1).cpu().numpy() == episodes.truth[part]).sum()
            curves[str(episodes.shots)] = right / episodes.truth.size
        return {
            "accuracy": float(np.mean([curve[1:].max() for curve in curves.values()])),
            "samples": {shots: SAMPLE_COUNTS[1 + curve[1:].argmax()] for shots, curve in curves.items()},
            "accuracy_by_samples": {
                k: dict(zip(SAMPLE_COUNTS, v.round(4).tolist(), strict=True)) for k, v in curves.items()
            },
        }

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"network": self.shape}

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.half() for name, tensor in self.state_dict().items()}


class MembershipLearning(FrozenObjective):
    def __init__(self, setup: Setup, progress: Progress) -> None:
        super().__init__(setup, progress)
        recipe = setup.recipe
        assert recipe.ways and recipe.shots and recipe.queries and recipe.width
        if recipe.shots < 3:
            raise UserError("With fewer than 3 shots a class has one simplex, so there is no membership to learn.")
        self.shots = recipe.shots
        self.draws = EpisodeDraws(self.base.dataset, setup.label, recipe.ways, recipe.shots, recipe.queries)
        self.membership = Membership(dim=int(FSN().dims(torch.tensor(recipe.shots))), width=recipe.width)
        self.method = LearnedFSN(network=self.membership)
        self.episodes = self.validation_episodes(self.held_out.dataset, recipe.shots)

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        return (torch.from_numpy(self.base.vectors[self.draws.draw(generator)[0]]),)

    def forward(self, vectors: Tensor) -> Tensor:
        return episode_loss(self.method, vectors.to(solver_device(vectors.device)), self.shots)

    def validate(self) -> dict[str, Any]:
        return {"accuracy": accuracy_on(self.method, Pool.of(self.held_out), self.episodes)}

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"network": {"dim": self.membership.dim, "width": self.setup.recipe.width}}
