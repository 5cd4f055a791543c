"""Train a hallucinator or a membership network on a frozen encoder's cached features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.device import mixed_precision, solver_device
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.networks.checkpoint import FrozenEncoder, Network
from fsl_core.encoders.networks.hallucinators import Hallucinator, centred_on
from fsl_core.encoders.networks.membership import Membership
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.fsn import FSN
from fsl_core.methods.fsn_learned import LearnedFSN
from fsl_core.methods.tfh import TFH, VFH, pooled
from fsl_core.specs.episode import Episodes
from fsl_core.training.objective import EpisodeDraws, Objective, TrainingSetup, ValidationResult, episode_loss
from fsl_core.training.recipes import LEAST_MEMBERSHIP_SHOTS
from fsl_core.validation.sample import rows_by_class

SAMPLE_COUNTS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 500)  # from ProtoNet to the paper's M
_VALIDATION_SAMPLES = 2  # samples barely differ, so the mean of a few stands in for the mean of M
_EPISODES_AT_ONCE = 25  # bounds the feature maps in memory
_MISFITS = np.arange(0, 101) / 20  # the limits that are tried; past 5 a generator has never been seen to help
_NEGLIGIBLE = 0.001  # of accuracy: about the standard error of a paired difference over 1,000 episodes
_VALIDATED_SHOTS = (1, 5)  # the paper's two settings
_MISFIT_MARGIN = 2  # times the largest in validation: episodes of fewer ways than those scatter that much more


@dataclass(frozen=True)
class SampleSweep:
    """The results of the same episodes with each of SAMPLE_COUNTS."""

    accuracy: np.ndarray  # [episode, count]
    misfit: np.ndarray  # [episode]

    def gains(self, largest_misfit: float) -> np.ndarray:
        """Accuracy over ProtoNet's, [count], if episodes of a larger misfit are left to ProtoNet."""
        over_protonet = self.accuracy - self.accuracy[:, :1]
        return over_protonet[self.misfit <= largest_misfit].sum(0) / len(self.misfit)


@torch.no_grad()
def try_samples(method: TFH, pool: Pool, episodes: Episodes) -> SampleSweep:
    """Run episodes of equal shots with every M, to choose M and the misfit up to which it is used."""
    accuracies, misfits = [], []
    for part in np.array_split(np.arange(len(episodes)), len(episodes) // _EPISODES_AT_ONCE + 1):
        support = Support.on(pool, episodes.support[part])
        queries = pooled(pool, Queries.on(pool, episodes.queries[part]).rows, method.compares)
        real = method.real_sums(support).float()
        invented = method.generate(support, _VALIDATION_SAMPLES).mean(2)
        prototypes = torch.stack([(real + count * invented) / (episodes.shots + count) for count in SAMPLE_COUNTS], 1)
        predictions = torch.cdist(queries[:, None], prototypes).argmin(-1).cpu().numpy()  # [episode, count, query]
        accuracies.append((predictions == episodes.truth[part, None]).mean(-1))
        misfits.append(method.misfit(support, invented).cpu().numpy())
    return SampleSweep(np.concatenate(accuracies), np.concatenate(misfits))


def safest(tasks: Sequence[SampleSweep]) -> tuple[int, float]:
    """The M and the largest misfit that gain most on average, among those that lose on none of the tasks.

    Of limits that do as well as each other the lowest is taken, so that it reaches no further than the evidence.
    """
    gains = np.array([[task.gains(limit)[1:] for task in tasks] for limit in _MISFITS])  # [limit, task, count]
    worth = np.where(gains.min(1) >= -_NEGLIGIBLE, gains.mean(1), -np.inf)
    limit, count = np.argwhere(worth >= worth.max() - _NEGLIGIBLE)[0]
    return SAMPLE_COUNTS[1 + count], float(_MISFITS[limit])


class FrozenObjective(Objective):
    def __init__(self, setup: TrainingSetup, progress: Progress) -> None:
        super().__init__(setup)
        self.base = embed_dataset(setup.train, setup.spec.encoder, setup.settings, progress)
        self.held_out = embed_dataset(setup.val, setup.spec.encoder, setup.settings, progress)
        self.frozen_encoder = FrozenEncoder(self.base.name, self.base.features.identity, self.base.vectors.shape[1])


class Hallucination(FrozenObjective):
    """Trains a hallucinator, as in section 2.4 of the TFH paper."""

    def __init__(self, setup: TrainingSetup, progress: Progress) -> None:
        super().__init__(setup, progress)
        recipe = setup.recipe
        self.on_feature_maps = setup.spec.network == "tfh"
        if self.on_feature_maps:
            if not self.base.features.has_feature_maps:
                raise UserError(
                    f"{self.base.name} vectors have no feature maps.",
                    Remedy("Train a hallucinator of vectors", {"vector": True}),
                    Remedy("Use another encoder", {"encoder": None}),
                )
            for part in (self.base, self.held_out):
                part.encode_feature_maps(np.arange(len(part.vectors)), progress)
        self.centred_on_vector = self.on_feature_maps and self._vector_can_replace_map_mean()
        names, codes = self.base.dataset.codes(setup.label)
        self.members = rows_by_class(codes, len(names))
        sample = self.prototypes(np.random.default_rng(0), 32)
        low, high = np.quantile(sample.numpy(), [0.001, 0.999]).tolist()
        span = (0.0, 1.0) if recipe.sigmoid == "unit" else (min(low, 0.0), max(high, low + 1e-6))
        assert recipe.width and recipe.condition
        self.network = Network(
            shape=tuple(sample.shape[1:]),
            width=recipe.width,
            condition=recipe.condition,
            feature_range=span,
            centred_on_vector=self.centred_on_vector,
        )
        self.hallucinator = Hallucinator(self.network)
        self.hallucinator.start_at(float(sample.mean()))
        self.episodes = [self.validation_episodes(self.held_out.dataset, shots) for shots in _VALIDATED_SHOTS]

    def _vector_can_replace_map_mean(self) -> bool:
        """Whether the vector is something other than the map's mean, of the same length."""
        assert self.base.encoder
        channels = self.base.feature_maps(np.arange(1)).shape[1]
        return not self.base.encoder.vector_is_map_mean and channels == self.base.vectors.shape[1]

    def prototypes(self, generator: np.random.Generator, ways: int) -> Tensor:
        """The mean features of `ways` random classes: equation 3 of the TFH paper."""
        classes = generator.choice(len(self.members), min(ways, len(self.members)), replace=False)
        drawn = [generator.permutation(self.members[code])[: self.setup.recipe.shots] for code in classes]
        rows = np.concatenate(drawn)
        features = self.base.feature_maps(rows) if self.on_feature_maps else torch.from_numpy(self.base.vectors[rows])
        means = torch.stack([part.mean(0) for part in features.float().split([len(part) for part in drawn])])
        if self.centred_on_vector:
            return centred_on(means, torch.from_numpy(np.stack([self.base.vectors[part].mean(0) for part in drawn])))
        return means

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        recipe = self.setup.recipe
        assert recipe.ways and recipe.samples and recipe.condition
        prototypes = self.prototypes(generator, recipe.ways)
        noise = generator.standard_normal((len(prototypes), recipe.samples, recipe.condition), dtype=np.float32)
        return prototypes, torch.from_numpy(noise)

    def forward(self, prototypes: Tensor, noise: Tensor) -> Tensor:
        dtype = self.setup.precision if prototypes.is_cuda else torch.float32
        with mixed_precision(prototypes.device, dtype):
            return self.hallucinator.loss(prototypes, noise)

    def validate(self) -> ValidationResult:
        """Accuracy against M at each number of shots. M = 0 is ProtoNet; the checkpoint takes the best M above it."""
        method = (TFH if self.on_feature_maps else VFH)(network=self.hallucinator)
        pool = Pool.of(self.held_out)
        sweeps = {episodes.shots: try_samples(method, pool, episodes) for episodes in self.episodes}
        curves = {shots: sweep.accuracy.mean(0) for shots, sweep in sweeps.items()}
        return ValidationResult(
            accuracy=float(np.mean([curve[1:].max() for curve in curves.values()])),
            samples={shots: SAMPLE_COUNTS[1 + curve[1:].argmax()] for shots, curve in curves.items()},
            accuracy_by_samples={
                shots: dict(zip(SAMPLE_COUNTS, curve.round(4).tolist(), strict=True)) for shots, curve in curves.items()
            },
            largest_misfit={shots: _misfit_limit(sweep) for shots, sweep in sweeps.items()},
        )

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.half() for name, tensor in self.state_dict().items()}


def _misfit_limit(sweep: SampleSweep) -> float:
    """The largest misfit in validation, with a margin. A support of identical images has no finite one."""
    return round(_MISFIT_MARGIN * float(sweep.misfit[np.isfinite(sweep.misfit)].max(initial=0)), 4)


class MembershipLearning(FrozenObjective):
    def __init__(self, setup: TrainingSetup, progress: Progress) -> None:
        super().__init__(setup, progress)
        recipe = setup.recipe
        assert recipe.ways and recipe.shots and recipe.queries and recipe.width
        if recipe.shots < LEAST_MEMBERSHIP_SHOTS:
            raise UserError(
                f"With fewer than {LEAST_MEMBERSHIP_SHOTS} shots a class has one simplex, so there is no membership to "
                "learn.",
                Remedy("Raise the shots", {"set": f"shots={LEAST_MEMBERSHIP_SHOTS}"}),
            )
        self.shots = recipe.shots
        self.draws = EpisodeDraws(self.base.dataset, setup.label, recipe.ways, recipe.shots, recipe.queries)
        self.membership = Membership(dim=int(FSN().dims(torch.tensor(recipe.shots))), width=recipe.width)
        self.network = Network(dim=self.membership.dim, width=recipe.width)
        self.method = LearnedFSN(network=self.membership)
        self.episodes = self.validation_episodes(self.held_out.dataset, recipe.shots)

    def draw(self, generator: np.random.Generator) -> tuple[Tensor, ...]:
        return (torch.from_numpy(self.base.vectors[self.draws.draw(generator)[0]]),)

    def forward(self, vectors: Tensor) -> Tensor:
        return episode_loss(self.method, vectors.to(solver_device(vectors.device)), self.shots)

    def validate(self) -> ValidationResult:
        return ValidationResult.of(self.method, Pool.of(self.held_out), self.episodes)
