"""Methods × shots × encoders, all on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.device import describe_device
from fsl_core.base.errors import Unavailable, UserError
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointRef
from fsl_core.methods.binding import checkpoint_for, recorded_checkpoint
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.pool import Pool
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.registry import default_methods, load_plugins, parse_method
from fsl_core.specs.compare import ComparisonSpec
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.all_classes import fewer_classes
from fsl_core.studies.compare.protocol import Drawn, EpisodeSet, Protocol
from fsl_core.studies.compare.results import About, Comparison, Difference, Result, Skipped
from fsl_core.studies.compare.running import pool_for, run_method
from fsl_core.validation.episodes.following import present_part
from fsl_core.validation.intervals import INTERVAL_RULE

Checkpoints = Mapping[str, CheckpointRef]
"""By `Entry.name`."""


@dataclass(frozen=True)
class Entry:
    """One method with one encoder: it runs with its checkpoint, if it needs one, or is skipped for a reason."""

    text: str
    method: Method
    encoder: str
    checkpoint: Checkpoint | None = None
    skipped: str | None = None

    @property
    def name(self) -> str:
        """Unique within a comparison."""
        return f"{self.text} · {self.encoder}"


@dataclass(frozen=True)
class Plan:
    """What a comparison will run. Making it encodes nothing."""

    spec: ComparisonSpec
    """With nothing left out."""
    protocol: Protocol | None
    """None for a single given episode."""
    features: tuple[Features, ...]
    entries: tuple[Entry, ...]

    @property
    def checkpoints(self) -> dict[str, CheckpointRef]:
        """By `Entry.name`."""
        return {entry.name: entry.checkpoint.ref for entry in self.entries if entry.checkpoint}


def plan_comparison(
    dataset: Dataset, spec: ComparisonSpec, settings: Settings, recorded: Checkpoints | None = None
) -> Plan:
    """With `recorded`, learned methods take those very checkpoints, and no others."""
    load_plugins(settings.plugins)
    methods = {text.strip(): parse_method(text) for text in spec.methods or default_methods()}
    protocol = None if spec.episode else Protocol.of(spec, dataset)
    names: Sequence[str | None] = spec.encoders or [None]
    features = {found.name: found for found in (Features.of(dataset, name, settings) for name in names)}
    entries = [
        _entry(Entry(text, method, name), found, settings, recorded)
        for name, found in features.items()
        for text, method in methods.items()
    ]
    spec = msgspec.structs.replace(spec, methods=tuple(methods), encoders=tuple(features))
    return Plan(protocol.fill(spec) if protocol else spec, protocol, tuple(features.values()), tuple(entries))


def run_comparison(
    dataset: Dataset,
    spec: ComparisonSpec,
    settings: Settings,
    progress: Progress = silent,
    recorded: Checkpoints | None = None,
) -> Comparison:
    """What the command, the app's jobs, `compare` and a replay all call."""
    plan = plan_comparison(dataset, spec, settings, recorded)
    if all(entry.skipped for entry in plan.entries):
        raise UserError(" ".join(dict.fromkeys(str(entry.skipped) for entry in plan.entries)))
    checkpoints = plan.checkpoints
    embedded, drawn = _episodes(dataset, plan, settings, progress)
    sets = drawn.sets

    results: list[list[Result]] = [[] for _ in sets]
    for embeddings in embedded:
        entries = [entry for entry in plan.entries if entry.encoder == embeddings.name and not entry.skipped]
        pool = pool_for(embeddings, sets[-1].episodes, len(entries))
        for entry in entries:
            method = entry.method.bind(embeddings, entry.checkpoint)
            for episodes, own in zip(sets, results, strict=True):
                own.append(_result(entry, method, pool, episodes, progress))

    return Comparison(
        results=tuple(result for own in results for result in own),
        differences=_differences(results, sets),
        skipped=tuple(Skipped(entry.text, entry.encoder, entry.skipped) for entry in plan.entries if entry.skipped),
        spec=plan.spec,
        about=_about(embedded, plan, drawn),
        checkpoints=checkpoints,
    )


def _entry(entry: Entry, features: Features, settings: Settings, recorded: Checkpoints | None) -> Entry:
    checkpoint, reason = None, None
    if recorded is None or entry.method.checkpoint_kind is None:
        try:
            checkpoint = checkpoint_for(entry.method, features, settings)
        except Unavailable as error:
            reason = str(error)
    elif entry.name not in recorded:
        reason = "It could not run when the record was made."
    elif (checkpoint := recorded_checkpoint(recorded[entry.name], settings)) is None:
        reason = f"The recorded checkpoint {Path(recorded[entry.name].path).name} is gone, or has been replaced."
    return Entry(entry.text, entry.method, entry.encoder, checkpoint, reason)


def _episodes(dataset: Dataset, plan: Plan, settings: Settings, progress: Progress) -> tuple[list[Embeddings], Drawn]:
    """Each encoder's vectors of the images that take part, and the episodes on them."""
    if protocol := plan.protocol:
        embedded = _embed(dataset.labelled(protocol.label), plan, settings, progress)
        return embedded, protocol.draw(embedded[0])
    assert plan.spec.episode
    episode, notes = present_part(plan.spec.episode, dataset)
    episode.batch(dataset)
    if not any(episode.queries.values()):
        raise UserError("No query of this episode has a known class, so nothing can be scored. Use `fewshot predict`.")
    embedded = _embed(dataset.take(np.sort(dataset.rows(episode.classes_by_id))), plan, settings, progress)
    batch = episode.batch(embedded[0].dataset)
    only_set = EpisodeSet(batch, units=np.arange(len(batch.ids)), repeats_images=False)
    return embedded, Drawn([only_set], (*notes, *_part_of_a_labelling(episode, dataset)))


def _part_of_a_labelling(episode: Episode, dataset: Dataset) -> list[str]:
    """The caveat for a given episode whose classes are some, but not all, of a labelling's."""
    labellings = (dataset.codes(column)[0] for column in dataset.labels)
    classes = min((len(names) for names in labellings if set(episode.classes) <= set(names)), default=0)
    return [fewer_classes(len(episode.classes), classes)] if classes > len(episode.classes) else []


def _embed(dataset: Dataset, plan: Plan, settings: Settings, progress: Progress) -> list[Embeddings]:
    """One for each encoder, of the images that all of them could decode."""
    most_are_support = bool(plan.protocol and plan.protocol.draws_most_of(dataset))
    reading_maps = {e.encoder for e in plan.entries if Needs.FEATURE_MAPS in e.method.needs and not e.skipped}
    reading_patches = {e.encoder for e in plan.entries if Needs.PATCHES in e.method.needs and not e.skipped}
    embedded = []
    for features in plan.features:
        with_maps = most_are_support and features.name in reading_maps
        patches = features.name in reading_patches
        embedded.append(
            embed_dataset(dataset, features.name, settings, progress, feature_maps=with_maps, patches=patches)
        )
        dataset = embedded[-1].dataset
    return [own if len(own.dataset) == len(dataset) else own.take(own.dataset.rows(dataset.ids)) for own in embedded]


def _about(embedded: Sequence[Embeddings], plan: Plan, drawn: Drawn) -> About:
    dataset = embedded[0].dataset
    return About(
        data=dataset.name,
        where=dataset.spec.where,
        narrowing=dataset.spec.narrowing,
        images=len(dataset),
        data_identity=dataset.items.identity,
        encoders={features.name: features.identity for features in plan.features},
        checkpoints={entry.name: entry.checkpoint.path.name for entry in plan.entries if entry.checkpoint},
        device=describe_device(embedded[0].device),
        encoded=sum(embeddings.encoding.encoded for embeddings in embedded if embeddings.encoding),
        notes=drawn.notes,
        all_classes=drawn.all_classes,
        interval_rule=INTERVAL_RULE,
    )


def _result(entry: Entry, method: Method, pool: Pool, drawn: EpisodeSet, progress: Progress) -> Result:
    outcome, accuracy_ungrouped = run_method(method, pool, drawn.episodes, progress), None
    if (ungrouped := drawn.ungrouped) is not None:
        right = run_method(method, pool, ungrouped, progress).predictions == ungrouped.truth
        accuracy_ungrouped = float(right[ungrouped.truth >= 0].mean())
    right = outcome.predictions == drawn.episodes.truth
    spread, over_episodes = drawn.resampler.spread(right), drawn.over_episodes(right)
    return Result(
        method=entry.text,
        encoder=entry.encoder,
        shots=drawn.episodes.shots,
        accuracy=spread.mean,
        loss=outcome.loss,
        ci95_episodes=over_episodes,
        ci95_data=_widest(spread.share_interval(), over_episodes),
        accuracy_ungrouped=accuracy_ungrouped,
        notes=outcome.notes,
        transductive=method.transductive,
        same_as=ProtoNet.name if outcome.is_protonet else None,
        episodes=drawn.episodes,
        predictions=outcome.predictions,
    )


def _differences(results: Sequence[Sequence[Result]], sets: Sequence[EpisodeSet]) -> tuple[Difference, ...]:
    """Each result against the first on the same episodes, with Bonferroni's correction for their number."""
    pairs = [(other, own[0], drawn) for own, drawn in zip(results, sets, strict=True) for other in own[1:]]
    level = 1 - 0.05 / max(len(pairs), 1)
    return tuple(_difference(*pair, level) for pair in pairs)


def _difference(result: Result, against: Result, drawn: EpisodeSet, level: float) -> Difference:
    gains = result.right.astype(np.int8) - against.right
    spread, over_episodes = drawn.resampler.spread(gains), drawn.over_episodes(gains, level)
    low, high = _widest(spread.interval(level), over_episodes)
    if result.encoder == against.encoder and _is_protonet(result) and _is_protonet(against):
        low, high = over_episodes  # no data could set them apart
    return Difference(
        method=result.method,
        encoder=result.encoder,
        against=against.method,
        against_encoder=against.encoder,
        shots=result.shots,
        difference=spread.mean,
        ci_episodes=over_episodes,
        ci_data=(low, high),
        verdict="better" if low > 0 else "worse" if high < 0 else "no clear difference",
        transductive=result.transductive,
        against_transductive=against.transductive,
        same_as=result.same_as,
    )


def _is_protonet(result: Result) -> bool:
    return ProtoNet.name in (result.same_as, result.method.lower())


def _widest(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return min(first[0], second[0]), max(first[1], second[1])
