"""From the findings to the likeliest cause, and what to try next. docs/diagnostics.md gives the order of the rules."""

from dataclasses import dataclass

import numpy as np

from fsl_core.base.notices import Remedy
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.registry import method_title
from fsl_core.studies.diagnose.finding import SUPPORTED, Estimate, Finding
from fsl_core.studies.diagnose.measurements import AccuracyScore, EpisodeAccuracy, Measurements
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


@dataclass(frozen=True)
class _Cause:
    name: str
    why: str
    remedies: list[Suggestion | None]  # None for one that does not apply to this data


_LABEL_MORE = Suggestion("labels", "", "Label more images.")
_CHECK_LABELS = Suggestion("labels", "", "Check that the labels belong to these images.")
_REVIEW_SUSPECTS = Suggestion("labels", "suspects", "Review the suspect labels.")
_GROUP_COPIES = Suggestion("group", "duplicates", "Keep near copies on one side, for an honest accuracy.")


def summarise(measured: Measurements, findings: dict[str, Finding]) -> Summary:
    """Name the first cause that holds, given every diagnostic's finding by name. A confound comes before all."""
    summary = _summary(measured, findings)
    if not measured.sample.plan.confounds:
        return summary
    first = measured.sample.plan.confounds[0]
    collect = Suggestion("collect", "", f"Collect {first.collect}.")
    return Summary(CONFOUND, f"{first.sentence} {summary.text}", (collect, *summary.suggestions), summary.methods)


def _summary(measured: Measurements, findings: dict[str, Finding]) -> Summary:
    sample, label = measured.sample, measured.sample.plan.label
    if not measured.enough:
        spread = ", from several groups" if sample.plan.grouped else ""
        text = f"There is too little to go on: two classes need {FEWEST_IMAGES} labelled images each{spread}."
        return Summary("too-little-data", text, (_LABEL_MORE,))

    accuracy = measured.accuracy
    scores = {name: accuracy.score(name, name) for name in ("protonet", *_ALTERNATIVES)}
    methods = tuple(score.estimate for score in scores.values())
    shape = _shape(accuracy)
    if sample.is_small and not _has_signal(measured, scores):
        text = (
            f"ProtoNet reaches {measured.protonet.estimate} on {shape} episodes. "
            f"With so few images, that cannot be told from chance.{_caveat(measured)}"
        )
        return Summary("too-little-data", text, (_LABEL_MORE,), methods)
    if not _has_signal(measured, scores):
        text = f"The labels carry no signal in these embeddings: nothing predicts '{label}' better than chance."
        text += _caveat(measured)
        return Summary("no-signal", text, _distinct([_CHECK_LABELS, _other_encoder(sample.embeddings)]), methods)

    cause = _likeliest_cause(measured, findings, scores)
    remedies = list(cause.remedies)
    if findings["labels"].verdict == SUPPORTED:
        remedies.append(_REVIEW_SUSPECTS)
    if findings["duplicates"].verdict == SUPPORTED and not sample.plan.leak.found:
        remedies.append(_GROUP_COPIES)
    all_clear = "That may all be the shortcut." if sample.plan.confounds else "Nothing looks wrong."
    ending = f"Most likely, {cause.why}." if cause.why else all_clear
    text = f"ProtoNet reaches {measured.protonet.estimate.value:.1%} on {shape} episodes. {ending}{_caveat(measured)}"
    return Summary(cause.name, text, _distinct(remedies), methods)


def _shape(accuracy: EpisodeAccuracy) -> str:
    return f"{accuracy.ways}-way {accuracy.episodes.shots}-shot"


def _caveat(measured: Measurements) -> str:
    """What the repeat shots that were found would have made of the figure."""
    if not measured.sample.plan.leak.found:
        return ""
    apart, ordinary = measured.protonet.estimate.value, measured.ungrouped.by_episode("protonet").mean()
    return f" Repeat shots were kept apart: ProtoNet's {apart:.1%} would be {ordinary:.1%} in an ordinary test."


def _likeliest_cause(measured: Measurements, findings: dict[str, Finding], scores: dict[str, AccuracyScore]) -> _Cause:
    supported = {name for name, finding in findings.items() if finding.verdict == SUPPORTED}
    if measured.sample.plan.leak.found:
        supported.discard("duplicates")  # they are kept apart already, and explain nothing
    fine = measured.protonet.skill >= _FINE_SKILL
    suspects = findings["labels"].figure
    many_suspects = suspects is not None and suspects.value >= _MANY_SUSPECTS
    groups = f"'{measured.against}'" if measured.against else "the embedding's clusters"
    method = _better_method(measured, scores)
    encoder = _other_encoder(measured.sample.embeddings)
    shots = _more_shots(measured)

    if "labels" in supported and (fine or many_suspects):
        return _Cause("labels", "some labels look wrong", [_REVIEW_SUSPECTS])
    if "duplicates" in supported and fine:
        return _Cause("duplicates", "near copies flatter it", [_GROUP_COPIES])
    if fine:
        return _Cause("none", "", [])
    if "local-only" in supported:
        return _Cause("local-only", f"the task looks different inside each group of {groups}", [shots, method, encoder])
    if "bias" in supported:
        why = f"the embedding is dominated by {groups}, which drowns the task"
        return _Cause("bias", why, [method, encoder, shots])
    if "missing-features" in supported:
        why = "the encoder does not capture what tells these classes apart"
        return _Cause("missing-features", why, [encoder, shots])
    if "duplicates" in supported:
        return _Cause("duplicates", "near copies carry much of what accuracy there is", [_GROUP_COPIES, shots])
    # The classes' shape is to blame only where a method that follows it does better.
    if "subspaces" in supported and method:
        return _Cause("subspaces", f"each class varies differently in each group of {groups}", [method, shots])
    if "dimension" in supported and method:
        why = "the classes are spread along a few directions, which a centroid misses"
        return _Cause("dimension", why, [method, shots])
    return _Cause("few-shots", "the classes overlap too much for so few shots", [shots, method, encoder])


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
    text = f"Use {method_title(best)} or Auto: {method_title(best)} gains {100 * gain.mean:.1f} points here."
    return Suggestion("methods", f"protonet,{best},auto", text)


def _other_encoder(embeddings: Embeddings) -> Suggestion | None:
    """Another encoder to try, or None for stored vectors, which cannot be encoded again."""
    if embeddings.encoder is None:
        return None
    other = "resnet50" if embeddings.name == "dinov2-small" else "dinov2-small"
    return Suggestion("encoder", f"{embeddings.name},{other}", f"Try another encoder, such as {other}.")


def _more_shots(measured: Measurements) -> Suggestion:
    """More shots where enough classes have images to spare, and otherwise more labels."""
    shots, ways = measured.accuracy.episodes.shots, measured.accuracy.ways
    most_shots = int(np.sort(measured.sample.plan.sizes)[-ways]) - _QUERIES
    if most_shots <= shots:
        return _LABEL_MORE
    more = min(_MORE_SHOTS * shots, most_shots)
    return Suggestion("shots", f"{shots},{more}", "Use more shots, from as many groups as you can.")


def _distinct(suggestions: list[Suggestion | None]) -> tuple[Suggestion, ...]:
    return tuple(dict.fromkeys(suggestion for suggestion in suggestions if suggestion))
