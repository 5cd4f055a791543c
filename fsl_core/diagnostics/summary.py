"""From the findings to the likeliest cause, and what to try next. docs/diagnostics.md gives the order of the rules."""

from dataclasses import dataclass

from fsl_core.diagnostics.finding import SUPPORTED, Estimate, Finding
from fsl_core.diagnostics.subject import LEAST_IMAGES, Score, Subject

_ALTERNATIVES = ("nearest", "subspace", "simplex", "fsn", "ridge")
_FINE_SKILL = 0.9


@dataclass(frozen=True)
class Suggestion:
    action: str
    """methods, encoder, shots, group or labels"""
    value: str
    text: str

    @property
    def flags(self) -> str:
        """What tries it in `fewshot compare`."""
        return "" if self.action == "labels" else f"--{self.action} {self.value}"


@dataclass(frozen=True)
class Summary:
    cause: str
    text: str
    suggestions: tuple[Suggestion, ...] = ()
    methods: tuple[Estimate, ...] = ()


def _above_chance(score: Score) -> bool:
    """By 1.6 times the reach of its 95% interval, about three standard errors, since several scores are tried."""
    return score.skill() > 1.6 * (score.skill() - score.skill("low")) and score.skill() > 0.03


def summarise(subject: Subject, findings: dict[str, Finding]) -> Summary:
    more_labels = Suggestion("labels", "", "Label more images.")
    if not subject.enough:
        return Summary(
            "too-little-data",
            f"There is too little to go on: two classes need {LEAST_IMAGES} labelled images each.",
            (more_labels,),
        )
    scores = {name: subject.score(name, subject.right(name)) for name in ("protonet", *_ALTERNATIVES)}
    methods = tuple(score.estimate for score in scores.values())
    other = "resnet50" if subject.embeddings.name == "dinov2-small" else "dinov2-small"
    encoder = (
        [Suggestion("encoder", f"{subject.embeddings.name},{other}", f"Try another encoder, such as {other}.")]
        if subject.embeddings.encoder
        else []
    )
    inside = [grouping.inside for grouping in subject.groupings if grouping.inside]
    if not any(map(_above_chance, [subject.probe, scores["nearest"], scores["ridge"], *inside])):
        text = f"The labels carry no signal in these embeddings: nothing predicts '{subject.label}' better than chance."
        return Summary(
            "no-signal",
            text,
            (Suggestion("labels", "", "Check that the labels belong to these images."), *encoder),
            methods,
        )

    holds = {name for name, finding in findings.items() if finding.verdict == SUPPORTED}
    best = max(_ALTERNATIVES, key=lambda name: scores[name].estimate.value)
    gain = subject.gain(subject.right(best))
    better = gain.interval()[0] > 0.01
    shots, room = subject.episodes.shots, sorted(map(len, subject.members))[-subject.episodes.support.shape[1]] - 15
    steps = {
        "method": [
            Suggestion(
                "methods",
                f"protonet,{best},auto",
                f"Use {best} or auto: {best} gains {100 * gain.mean:.1f} points here.",
            )
        ]
        * better,
        "encoder": encoder,
        "shots": [
            Suggestion("shots", f"{shots},{min(4 * shots, room)}", "Use more shots, from as many groups as you can.")
        ]
        if room > shots
        else [more_labels],
        "labels": [Suggestion("labels", "suspects", "Review the suspect labels.")] * ("labels" in holds),
        "copies": [Suggestion("group", "duplicates", "Keep near copies on one side, for an honest accuracy.")]
        * ("duplicates" in holds),
    }
    fine, groups = (
        subject.protonet.skill() >= _FINE_SKILL,
        f"'{subject.against}'" if subject.against else "the embedding's clusters",
    )
    suspects = findings["labels"].figure
    causes: tuple[tuple[str, bool, str, list[str]], ...] = (
        (
            "labels",
            "labels" in holds and (fine or bool(suspects and suspects.value >= 0.02)),
            "some labels look wrong",
            ["labels"],
        ),
        ("duplicates", "duplicates" in holds and fine, "near copies flatter it", ["copies"]),
        ("none", fine, "", []),
        (
            "local-only",
            "local-only" in holds,
            f"the task looks different inside each group of {groups}",
            ["shots", "method", "encoder"],
        ),
        (
            "bias",
            "bias" in holds,
            f"the embedding is dominated by {groups}, which drowns the task",
            ["method", "encoder", "shots"],
        ),
        (
            "missing-features",
            "missing-features" in holds,
            "the encoder does not capture what tells these classes apart",
            ["encoder", "shots"],
        ),
        ("duplicates", "duplicates" in holds, "near copies carry much of what accuracy there is", ["copies", "shots"]),
        (
            "subspaces",
            "subspaces" in holds and better,
            f"each class varies differently in each group of {groups}",
            ["method", "shots"],
        ),
        (
            "dimension",
            "dimension" in holds and better,
            "the classes are spread along a few directions, which a centroid misses",
            ["method", "shots"],
        ),
        ("few-shots", True, "the classes overlap too much for so few shots", ["shots", "method", "encoder"]),
    )
    cause, _, why, remedies = next(rule for rule in causes if rule[1])
    start = (
        f"ProtoNet reaches {subject.protonet.estimate.value:.1%} on {subject.episodes.support.shape[1]}-way "
        f"{shots}-shot episodes."
    )
    text = f"{start} Nothing looks wrong." if cause == "none" else f"{start} Most likely, {why}."
    return Summary(
        cause,
        text,
        tuple(step for key in dict.fromkeys([*remedies, "labels", "copies"]) for step in steps[key]),
        methods,
    )
