"""Episodes inside each group, against episodes across all of them."""

from fsl_core.studies.diagnose.finding import Finding, verdict_of
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import Grouping

HYPOTHESIS = "The encoder lacks the features that the task needs."


def examine(measured: Measurements, grouping: Grouping) -> Finding:
    """Supported where ProtoNet, the linear probe and ProtoNet inside groups all clearly do poorly."""
    protonet, probe, inside = measured.protonet, measured.probe, measured.inside[grouping]
    if inside.mean:
        scores = [inside.mean, probe, protonet]
        figure = inside.mean.estimate
        others = tuple(score.estimate for score in [probe, *inside.each])
        opening = f"Inside one group of {grouping.name}, ProtoNet reaches {figure}."
    else:
        scores = [probe, protonet]
        figure = probe.estimate
        others = ()
        opening = "No group holds two classes."
    verdict = verdict_of(
        supported=all(score.clearly_poor for score in scores), refuted=any(score.clearly_good for score in scores)
    )
    reason = (
        f"{opening} On all images ProtoNet reaches {protonet.estimate}, and a linear classifier with all the labels "
        f"(a linear probe) reaches {probe.estimate}."
    )
    return Finding(verdict, reason, figure, protonet.estimate, others)
