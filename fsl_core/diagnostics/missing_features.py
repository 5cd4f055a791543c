"""Episodes inside each group, against episodes across all of them."""

from fsl_core.diagnostics.finding import Finding, verdict_of
from fsl_core.diagnostics.subject import GOOD_SKILL, Grouping

HYPOTHESIS = "The encoder lacks the features that the task needs."


def examine(grouping: Grouping) -> Finding:
    subject, inside = grouping.subject, grouping.inside
    scores = [subject.protonet, subject.probe, *([inside] if inside else [])]
    reason = (
        f"Inside one group of {grouping.name}, ProtoNet reaches {inside.estimate}. "
        if inside
        else "No group holds two classes. "
    ) + (
        f"On all images it reaches {subject.protonet.estimate}, and a linear probe on all labels "
        f"{subject.probe.estimate}."
    )
    absent, present = (
        all(s.skill("high") < GOOD_SKILL for s in scores),
        any(s.skill("low") >= GOOD_SKILL for s in scores),
    )
    figure = (inside or subject.probe).estimate
    others = (*([subject.probe.estimate] if inside else []), *(score.estimate for score in grouping.by_group))
    return Finding(verdict_of(absent, present), reason, figure, subject.protonet.estimate, others)
