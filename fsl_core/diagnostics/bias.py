"""The gain from subtracting each group's mean. It uses the queries' groups, so it is never a method."""

from dataclasses import replace

from fsl_core.diagnostics.finding import Estimate, Finding, too_little, verdict_of
from fsl_core.diagnostics.subject import Grouping
from fsl_core.methods.task import Pool

HYPOTHESIS = "The other labelling drowns the task."
_WORTHWHILE = 0.02


def examine(grouping: Grouping) -> Finding:
    subject, groups = grouping.subject, [rows for rows in grouping.members if len(rows) > 1]
    if len(groups) < 2 or sum(map(len, groups)) < 4 * len(groups):
        return too_little("two groups, and four images in a group on average")
    centred = subject.vectors - subject.vectors.mean(0)
    for rows in groups:
        centred[rows] -= centred[rows].mean(0)
    right = subject.run("protonet", Pool.of(replace(subject.embeddings, vectors=centred), 10**9), subject.episodes)
    after, spread = subject.score("ProtoNet after centring each group", right).estimate, subject.gain(right)
    gain = Estimate("Gain", spread.mean, *spread.interval())
    reason = (
        f"Subtracting the mean of each group of {grouping.name} takes ProtoNet from "
        f"{subject.protonet.estimate.value:.1%} "
        f"to {after.value:.1%}, a change of {gain}."
    )
    verdict = verdict_of(gain.low > _WORTHWHILE, gain.high < _WORTHWHILE)
    return Finding(
        verdict, reason, after, subject.protonet.estimate, details={"gain": gain.value, "ci95": [gain.low, gain.high]}
    )
