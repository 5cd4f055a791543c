"""Groups of copies, and how much they add to accuracy when they fall on both sides of an episode."""

import numpy as np
from msgspec.structs import replace

from fsl_core.base.errors import UserError
from fsl_core.geometry.duplicates import duplicate_groups
from fsl_core.specs.episode import Episodes
from fsl_core.studies.diagnose.finding import (
    INCONCLUSIVE,
    MOST_LISTED,
    REFUTED,
    SUPPORTED,
    Details,
    Estimate,
    Finding,
    verdict_of,
)
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import Sample
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.intervals import mean_interval
from fsl_core.validation.leaks.joining import united
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.sample import rows_by_class

HYPOTHESIS = "Copies and repeat shots make the accuracy look better than it is."
_WORTHWHILE = 0.01  # of accuracy: less would change no decision


def examine(measured: Measurements) -> Finding:
    """Supported where there is a leak, or `nearest`, which copies help most, clearly loses once they are apart."""
    if measured.leak and measured.leak.found:
        return _repeats(measured, measured.leak)
    finding = _copies(measured)
    if measured.leak is None and finding.verdict == REFUTED:
        reason = f"{finding.reason} Other repeat shots were not sought."
        return Finding(INCONCLUSIVE, reason, finding.figure, finding.control, details=finding.details)
    return finding


def _repeats(measured: Measurements, leak: Leak) -> Finding:
    """The search has decided; the episodes show what it means at a few shots."""
    distances, _ = measured.sample.neighbours
    details = Details(
        count=len(leak.groups),
        images=sum(map(len, leak.groups)),
        exact=int((distances[:, 0] == 0).sum()),
        groups=[list(ids) for ids in leak.groups[:MOST_LISTED]],
    )
    accuracy, honest = measured.accuracy, measured.honest
    if not measured.flattered:
        figure = accuracy.score("Nearest neighbour, repeats kept on one side", accuracy.correct("nearest")).estimate
        return Finding(SUPPORTED, f"{leak.sentence} This diagnosis keeps them apart.", figure, details=details)
    figure = accuracy.score("Nearest neighbour, ordinary episodes", accuracy.correct("nearest")).estimate
    if honest is None or honest.episodes.support.shape != accuracy.episodes.support.shape:
        return Finding(SUPPORTED, leak.sentence, figure, details=details)
    control = honest.score("Nearest neighbour, repeats kept on one side", honest.correct("nearest")).estimate
    reason = f"{leak.sentence} The nearest-neighbour rule goes from {figure.value:.1%} to {control.value:.1%}."
    return Finding(SUPPORTED, reason, figure, control, details=replace(details, inflation=figure.value - control.value))


def _copies(measured: Measurements) -> Finding:
    sample, accuracy = measured.sample, measured.accuracy
    codes = duplicate_groups(sample.searched.tensor(), sample.neighbours)
    groups = [rows for rows in rows_by_class(codes, codes.max() + 1) if len(rows) > 1]
    groups.sort(key=len, reverse=True)
    copies = sum(map(len, groups))
    distances, _ = sample.neighbours
    exact = int((distances[:, 0] == 0).sum())
    listed = [sample.searched.dataset.ids[rows].tolist() for rows in groups[:MOST_LISTED]]
    details = Details(count=len(groups), images=copies, exact=exact, groups=listed)
    if not groups:
        score = accuracy.score("Nearest neighbour, ordinary episodes", accuracy.correct("nearest"))
        return Finding(REFUTED, "No two images are copies or near copies.", score.estimate, details=details)

    found = f"{copies:,} images form {len(groups):,} groups of near copies; {exact:,} have an exact copy."
    try:
        apart = _with_copies_on_one_side(sample, accuracy.episodes, codes)
    except UserError:
        reason = f"{found} Too few different images remain for episodes without them."
        return Finding(INCONCLUSIVE, reason, details=details)

    ordinary = accuracy.correct("nearest").mean(1)
    honest = accuracy.runner.correct("nearest", apart).mean(1)
    figure = _over_episodes("Nearest neighbour, ordinary episodes", ordinary)
    control = _over_episodes("Nearest neighbour, copies kept on one side", honest)
    inflation = _over_episodes("Inflation", ordinary - honest)
    # A handful of copies cannot move the mean, whatever the noise between two sets of episodes says.
    few = copies < _WORTHWHILE * len(codes)
    verdict = verdict_of(supported=inflation.low > _WORTHWHILE and not few, refuted=inflation.high < _WORTHWHILE or few)
    reason = f"{found} They add {inflation} to the nearest-neighbour rule's accuracy."
    return Finding(verdict, reason, figure, control, details=replace(details, inflation=inflation.value))


def _with_copies_on_one_side(sample: Sample, like: Episodes, codes: np.ndarray) -> Episodes:
    """As many episodes, of the same shape. `codes` [searched image] numbers the groups of copies."""
    count, ways, shots = like.support.shape
    queries = like.queries.shape[1] // ways
    groups = codes[sample.searched.dataset.rows(sample.dataset.ids)]
    if sample.groups is not None:
        groups = united(groups, sample.groups)
    return sample_episodes(
        sample.dataset,
        sample.label,
        ways=ways,
        shots=shots,
        queries=queries,
        episodes=count,
        seed=sample.seed,
        groups=groups,
    )


def _over_episodes(name: str, values: np.ndarray) -> Estimate:
    return Estimate(name, float(values.mean()), *mean_interval(values))
