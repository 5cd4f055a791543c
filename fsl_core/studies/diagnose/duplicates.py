"""Groups of copies, and how much they add to accuracy when they fall on both sides of an episode."""

import numpy as np
from msgspec.structs import replace

from fsl_core.base.errors import UserError
from fsl_core.geometry.duplicates import components, near_copies
from fsl_core.studies.diagnose.finding import INCONCLUSIVE, REFUTED, SUPPORTED, Details, Estimate, Finding, verdict_of
from fsl_core.studies.diagnose.measurements import EpisodeAccuracy, Measurements
from fsl_core.studies.diagnose.sample import Sample
from fsl_core.validation.leaks.leak import Leak, ids_by_group
from fsl_core.validation.plan import TrialPlan

HYPOTHESIS = "Copies and repeat shots make the accuracy look better than it is."
_WORTHWHILE = 0.01  # of accuracy: less would change no decision
_MOST_LISTED = 200  # groups of copies: as many as a person would look through
_ORDINARY = "Nearest neighbour, ordinary episodes"
_REPEATS_APART = "Nearest neighbour, repeats kept on one side"


def examine(measured: Measurements) -> Finding:
    """Supported where there is a leak, or `nearest`, which copies help most, clearly loses once they are apart."""
    leak = measured.sample.plan.leak
    if leak.found:
        return _repeats(measured, leak)
    finding = _copies(measured)
    if not leak.searched and finding.verdict == REFUTED:
        reason = f"{finding.reason} Other repeat shots were not sought."
        return Finding(INCONCLUSIVE, reason, finding.figure, finding.control, details=finding.details)
    return finding


def _repeats(measured: Measurements, leak: Leak) -> Finding:
    """The search has decided; the episodes show what it means at a few shots."""
    figure = measured.ungrouped.score(_ORDINARY, "nearest").estimate
    control = measured.accuracy.score(_REPEATS_APART, "nearest").estimate
    reason = (
        f"{leak.sentence} The nearest-neighbour rule goes from {figure.value:.1%} to {control.value:.1%}. This "
        "diagnosis keeps them apart."
    )
    details = replace(_details(measured.sample, leak.groups), inflation=figure.value - control.value)
    return Finding(SUPPORTED, reason, figure, control, details=details)


def _copies(measured: Measurements) -> Finding:
    sample, accuracy, searched = measured.sample, measured.accuracy, measured.sample.searched_plan
    codes = components(len(searched), near_copies(sample.searched.tensor(), searched.codes, sample.neighbours))
    groups = ids_by_group(searched.ids, codes)
    copies, details = sum(map(len, groups)), _details(sample, groups)
    if not groups:
        figure = accuracy.score(_ORDINARY, "nearest").estimate
        return Finding(REFUTED, "No two images are copies or near copies.", figure, details=details)

    found = f"{copies:,} images form {len(groups):,} groups of near copies; {details.exact:,} have an exact copy."
    try:
        apart = EpisodeAccuracy(sample, _with_copies_on_one_side(sample, codes), like=accuracy.episodes)
    except UserError:
        reason = f"{found} Too few different images remain for episodes without them."
        return Finding(INCONCLUSIVE, reason, details=details)

    ordinary = accuracy.by_episode("nearest")
    honest = apart.by_episode("nearest")
    figure = Estimate.of_mean(_ORDINARY, ordinary)
    control = Estimate.of_mean("Nearest neighbour, copies kept on one side", honest)
    inflation = Estimate.of_mean("Inflation", ordinary - honest)
    # A handful of copies cannot move the mean, whatever the noise between two sets of episodes says.
    few = copies < _WORTHWHILE * len(codes)
    verdict = verdict_of(supported=inflation.low > _WORTHWHILE and not few, refuted=inflation.high < _WORTHWHILE or few)
    reason = f"{found} They add {inflation} to the nearest-neighbour rule's accuracy."
    return Finding(verdict, reason, figure, control, details=replace(details, inflation=inflation.value))


def _details(sample: Sample, groups: tuple[tuple[str, ...], ...]) -> Details:
    distances, _ = sample.neighbours
    exact = int((distances[:, 0] == 0).sum())
    listed: list[str | list[str]] = [list(ids) for ids in groups[:_MOST_LISTED]]
    return Details(count=len(groups), images=sum(map(len, groups)), exact=exact, groups=listed)


def _with_copies_on_one_side(sample: Sample, codes: np.ndarray) -> TrialPlan:
    """The sample's plan with its groups joined by those of copies, which `codes` [searched image] numbers."""
    # Each image links its group of copies to its group in the plan.
    copies = codes[sample.searched.dataset.rows(sample.plan.ids)]
    links = np.column_stack([copies, len(codes) + sample.plan.groups])
    return sample.plan.regrouped(components(2 * len(codes), links)[copies])
