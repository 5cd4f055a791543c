"""Choose a hallucinator's M, and the misfit up to which it is used, from validation episodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.tfh import TFH, pooled
from fsl_core.specs.episode import Episodes

SAMPLE_COUNTS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 500)  # from ProtoNet to the paper's M
_VALIDATION_SAMPLES = 2  # samples barely differ, so the mean of a few stands in for the mean of M
_EPISODES_AT_ONCE = 25  # bounds the feature maps in memory
_MISFITS = np.arange(0, 101) / 20  # the limits that are tried; past 5 a generator has never been seen to help
_NEGLIGIBLE = 0.001  # of accuracy: about the standard error of a paired difference over 1,000 episodes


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
    """Run episodes of equal shots with every M."""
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
