"""The gain from subtracting each group's mean. It uses the queries' groups, so it is never a method."""

from dataclasses import replace

from fsl_core.studies.diagnose.finding import Details, Estimate, Finding, too_little, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements, pool_of, right_answers
from fsl_core.studies.diagnose.sample import Grouping

HYPOTHESIS = "Differences between the groups hide the classes."
_WORTHWHILE = 0.02  # of accuracy: a smaller gain would explain no failure
_LEAST_MEAN_SIZE = 4  # the mean of a smaller group is largely the image itself


def examine(measured: Measurements, grouping: Grouping) -> Finding:
    """Supported where ProtoNet clearly gains from centring each group."""
    sample, accuracy = measured.sample, measured.accuracy
    groups = [rows for rows in grouping.members if len(rows) > 1]
    if len(groups) < 2 or sum(map(len, groups)) < _LEAST_MEAN_SIZE * len(groups):
        return too_little("two groups, and four images in a group on average")

    centred = sample.vectors - sample.vectors.mean(0)
    for rows in groups:
        centred[rows] -= centred[rows].mean(0)
    correct = right_answers("protonet", pool_of(replace(sample.embeddings, vectors=centred)), accuracy.episodes)

    before = measured.protonet.estimate
    after = accuracy.score_of("ProtoNet after centring each group", correct).estimate
    spread = accuracy.gain(correct)
    gain = Estimate("Gain", spread.mean, *spread.interval())
    verdict = verdict_of(supported=gain.low > _WORTHWHILE, refuted=gain.high < _WORTHWHILE)
    reason = (
        f"Removing the differences between the groups of {grouping.name} (subtracting each one's mean) takes ProtoNet "
        f"from {before.value:.1%} to {after.value:.1%}, a change of {gain}."
    )
    return Finding(verdict, reason, after, before, details=Details(gain=gain.value, ci95=(gain.low, gain.high)))
