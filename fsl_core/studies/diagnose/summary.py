"""From the findings to the likeliest cause, and what to try next. docs/diagnostics.md gives the order of the rules."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.errors import counted
from fsl_core.base.notices import Remedy
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.registry import method_title
from fsl_core.studies.diagnose.finding import SUPPORTED, Estimate, Finding
from fsl_core.studies.diagnose.measurements import AccuracyScore, Measurements
from fsl_core.studies.diagnose.sample import FEWEST_IMAGES
from fsl_core.validation.confounds.confound import CONFOUND

_ALTERNATIVES = ("nearest", "subspace", "simplex", "fsn", "ridge")  # to ProtoNet; none needs training or tuning
_FINE_SKILL = 0.9  # 95% at two ways: there is no failure to explain
_MANY_SUSPECTS = 0.02  # of the images: enough wrong labels to cost points of accuracy
_WORTHWHILE = 0.01  # of accuracy: a smaller gain is no reason to change the method
_SIGNAL_REACH = 1.6  # times the reach of a 95% interval: about three standard errors, since several scores are tried
_LEAST_SIGNAL = 0.03  # skill that is of no use, however certain
_QUERIES = 15  # of a class, which a comparison needs beside its shots
_MORE_SHOTS = 4  # times as many halves a centroid's error


@dataclass(frozen=True)
class Suggestion:
    """A next step, as an `action` and the `value` to give it."""

    action: str
    """methods, encoder, shots, group, labels or collect"""
    value: str
    text: str

    def remedy(self, group: str | None) -> Remedy:
        """The suggestion as a remedy, with the command and the options that try it under the diagnosis's `group`."""
        text = self.text.removesuffix(".")
        if self.action in ("labels", "collect"):
            return Remedy(text)
        kept = {"group": group} if group else {}
        return Remedy(text, {**kept, self.action: self.value}, "compare")


@dataclass(frozen=True)
class Summary:
    """The likeliest cause, its remedies with the most promising first, and each method's accuracy."""

    cause: str
    text: str
    suggestions: tuple[Suggestion, ...] = ()
    methods: tuple[Estimate, ...] = ()
    headline: str = ""
    explanation: str = ""
    """With `headline`, the two parts of `text`. Both are empty in a diagnosis that an earlier release stored."""


@dataclass(frozen=True)
class _Cause:
    name: str
    headline: str
    remedies: list[Suggestion | None]  # None for one that does not apply to this data


_LABEL_MORE = Suggestion("labels", "", "Label more images.")
_CHECK_LABELS = Suggestion("labels", "", "Check that the labels belong to these images.")
_REVIEW_SUSPECTS = Suggestion("labels", "suspects", "Review the suspect labels.")
_GROUP_COPIES = Suggestion("group", "duplicates", "Test with near copies kept together, for an honest accuracy.")


def summarise(measured: Measurements, findings: dict[str, Finding]) -> Summary:
    """Name the first cause that holds, given every diagnostic's finding by name. A confound comes before all."""
    summary = _summary(measured, findings)
    if not measured.sample.plan.confounds:
        return summary
    first = measured.sample.plan.confounds[0]
    collect = Suggestion("collect", "", f"Collect {first.collect}.")
    return Summary(
        CONFOUND,
        f"{first.sentence} {summary.text}",
        (collect, *summary.suggestions),
        summary.methods,
        headline=f"A classifier could learn {first.subject} in place of the classes (a confound)",
        explanation=f"{first.finding} {summary.text}",
    )


def _summary(measured: Measurements, findings: dict[str, Finding]) -> Summary:
    sample = measured.sample
    if not measured.enough:
        spread = ", from several groups" if sample.plan.grouped else ""
        cause = _Cause("too-little-data", "There is too little to go on", [_LABEL_MORE])
        return _written(cause, f"Two classes need {FEWEST_IMAGES} labelled images each{spread}.")

    scores = {name: measured.accuracy.score(name, name) for name in ("protonet", *_ALTERNATIVES)}
    if _has_signal(measured, scores):
        cause = _likeliest_cause(measured, findings, scores)
        if findings["labels"].verdict == SUPPORTED:
            cause.remedies.append(_REVIEW_SUSPECTS)
        if findings["duplicates"].verdict == SUPPORTED and not sample.plan.leak.found:
            cause.remedies.append(_GROUP_COPIES)
    elif sample.is_small:
        cause = _Cause("too-little-data", "There are too few images to tell whether it beats guessing", [_LABEL_MORE])
    else:
        headline = f"Nothing that the encoder sees predicts '{sample.plan.label}' better than guessing"
        cause = _Cause("no-signal", headline, [_CHECK_LABELS, _other_encoder(sample.embeddings)])
    return _written(cause, _baseline(measured), tuple(score.estimate for score in scores.values()))


def _written(cause: _Cause, explanation: str, methods: tuple[Estimate, ...] = ()) -> Summary:
    text = f"{cause.headline}. {explanation}"
    return Summary(cause.name, text, _distinct(cause.remedies), methods, cause.headline, explanation)


def _baseline(measured: Measurements) -> str:
    """The accuracy that the diagnosis explains, and what the repeat shots that were found would have made of it."""
    ways, shots, protonet = measured.accuracy.ways, measured.accuracy.episodes.shots, measured.protonet
    text = (
        f"From {counted(shots, 'example')} of each of {ways} classes ({ways}-way {shots}-shot), ProtoNet reaches "
        f"{protonet.estimate}, where guessing gives {protonet.chance:.0%}."
    )
    if not measured.sample.plan.leak.found:
        return text
    ordinary = measured.ungrouped.by_episode("protonet").mean()
    return f"{text} Repeat shots were kept apart: it would be {ordinary:.1%} in an ordinary test."


def _likeliest_cause(measured: Measurements, findings: dict[str, Finding], scores: dict[str, AccuracyScore]) -> _Cause:
    supported = {name for name, finding in findings.items() if finding.verdict == SUPPORTED}
    if measured.sample.plan.leak.found:
        supported.discard("duplicates")  # they are kept apart already, and explain nothing
    fine = measured.protonet.skill >= _FINE_SKILL
    suspects = findings["labels"].figure
    many_suspects = suspects is not None and suspects.value >= _MANY_SUSPECTS
    groups = f"'{measured.against}'" if measured.against else "the kind of image (cluster)"
    method = _better_method(measured, scores)
    encoder = _other_encoder(measured.sample.embeddings)
    shots = _more_shots(measured)

    if "labels" in supported and (fine or many_suspects):
        return _Cause("labels", "Some labels look wrong", [_REVIEW_SUSPECTS])
    if "duplicates" in supported and fine:
        return _Cause("duplicates", "Near copies make the accuracy look better than it is", [_GROUP_COPIES])
    if fine:
        is_confounded = bool(measured.sample.plan.confounds)
        return _Cause("none", "The accuracy may all come from that" if is_confounded else "Nothing looks wrong", [])
    if "local-only" in supported:
        headline = f"Most likely, what tells the classes apart changes with {groups}"
        return _Cause("local-only", headline, [shots, method, encoder])
    if "bias" in supported:
        headline = f"Most likely, the encoder sorts the images by {groups}, which hides the classes"
        return _Cause("bias", headline, [method, encoder, shots])
    if "missing-features" in supported:
        headline = "Most likely, the encoder does not see what tells these classes apart"
        return _Cause("missing-features", headline, [encoder, shots])
    if "duplicates" in supported:
        return _Cause("duplicates", "Much of the accuracy comes from near copies", [_GROUP_COPIES, shots])
    # The classes' shape is to blame only where a method that follows it does better.
    if "subspaces" in supported and method:
        headline = f"Most likely, the way that a class varies changes with {groups}"
        return _Cause("subspaces", headline, [method, shots])
    if "dimension" in supported and method:
        headline = "Most likely, each class is too stretched out for its average (centroid) to stand for it"
        return _Cause("dimension", headline, [method, shots])
    return _Cause("few-shots", "Most likely, the classes look too alike for so few examples", [shots, method, encoder])


def _has_signal(measured: Measurements, scores: dict[str, AccuracyScore]) -> bool:
    inside = [groups.mean for groups in measured.inside.values() if groups.mean]
    return any(_above_chance(score) for score in [measured.probe, scores["nearest"], scores["ridge"], *inside])


def _above_chance(score: AccuracyScore) -> bool:
    reach = score.skill - score.skill_low
    return score.skill > max(_SIGNAL_REACH * reach, _LEAST_SIGNAL)


def _better_method(measured: Measurements, scores: dict[str, AccuracyScore]) -> Suggestion | None:
    """The best alternative, if it clearly beats ProtoNet."""
    best = max(_ALTERNATIVES, key=lambda name: scores[name].estimate.value)
    gain = measured.accuracy.gain(measured.accuracy.correct(best))
    least_gain, _ = gain.interval()
    if least_gain <= _WORTHWHILE:
        return None
    text = f"Use {method_title(best)}, which beats ProtoNet by {100 * gain.mean:.1f} points here, or Auto."
    return Suggestion("methods", f"protonet,{best},auto", text)


def _other_encoder(embeddings: Embeddings) -> Suggestion | None:
    """Another encoder to try, or None for stored vectors, which cannot be encoded again."""
    if embeddings.encoder is None:
        return None
    other = "dinov2-base" if embeddings.name.startswith("dinov2-small") else "dinov2-small"
    return Suggestion("encoder", f"{embeddings.name},{other}", f"Try another encoder, such as {other}.")


def _more_shots(measured: Measurements) -> Suggestion:
    """More shots where enough classes have images to spare, and otherwise more labels."""
    shots, ways = measured.accuracy.episodes.shots, measured.accuracy.ways
    most_shots = int(np.sort(measured.sample.plan.sizes)[-ways]) - _QUERIES
    if most_shots <= shots:
        return _LABEL_MORE
    more = min(_MORE_SHOTS * shots, most_shots)
    return Suggestion(
        "shots", f"{shots},{more}", "Use more labelled examples of each class (shots), as varied as you can."
    )


def _distinct(suggestions: list[Suggestion | None]) -> tuple[Suggestion, ...]:
    return tuple(dict.fromkeys(suggestion for suggestion in suggestions if suggestion))
