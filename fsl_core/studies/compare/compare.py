"""Methods × shots × encoders, all on the same episodes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.device import describe_device
from fsl_core.base.errors import Unavailable, UserError
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import without_guesses
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointRef, recorded_checkpoint
from fsl_core.methods.binding import checkpoint_for
from fsl_core.methods.episodes import Pool
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.registry import default_methods, load_plugins, parse_method
from fsl_core.specs.request import NO_GROUP, ComparisonSpec
from fsl_core.studies.compare.protocol import FEWER_CLASSES, Drawn, EpisodeSet, draw, fewer_classes, filled_episodes
from fsl_core.studies.compare.ranking import is_protonet, ranked, recipe_of
from fsl_core.studies.compare.results import About, Comparison, Difference, Result, Skipped
from fsl_core.studies.compare.running import pool_for, run_method
from fsl_core.validation.episodes.building import as_batch, episode_plan, present_part
from fsl_core.validation.episodes.fair_queries import covering_plans, objects_of, with_fair_queries
from fsl_core.validation.intervals import ClusteredTrials
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.plan import plan_trial
from fsl_core.validation.split import offering_test_split, training_part, without_test
from fsl_core.validation.unseen import checkpoints_of, without_seen

Checkpoints = Mapping[str, CheckpointRef]
"""The checkpoints of a comparison, by `Entry.name`."""


@dataclass(frozen=True)
class Entry:
    """One method with one encoder: it runs with its checkpoint, if it needs one, or is skipped for a reason."""

    text: str
    method: Method
    encoder: str
    checkpoint: Checkpoint | None = None
    skipped: Notice | None = None

    @property
    def name(self) -> str:
        """A name that is unique within a comparison."""
        return f"{self.text} · {self.encoder}"


@dataclass(frozen=True)
class ComparisonPlan:
    """What a comparison will run. Making it encodes nothing."""

    spec: ComparisonSpec
    """The request, with every default filled in."""
    features: tuple[Features, ...]
    entries: tuple[Entry, ...]

    @property
    def networks(self) -> tuple[Checkpoint, ...]:
        """The checkpoints of the encoders and the methods."""
        learned = (entry.checkpoint for entry in self.entries if entry.checkpoint and not entry.skipped)
        return *checkpoints_of(features.encoder for features in self.features), *learned

    @property
    def checkpoints(self) -> dict[str, CheckpointRef]:
        """The checkpoints that will be used, or have seen too much to be, by `Entry.name`."""
        return {entry.name: entry.checkpoint.ref for entry in self.entries if entry.checkpoint}

    @property
    def recipes(self) -> dict[str, str]:
        """By `Entry.name`, a digest that is equal where the networks differ in nothing but their training's seed."""
        features = {found.name: found for found in self.features}
        return {entry.name: recipe_of(features[entry.encoder], entry.checkpoint) for entry in self.entries}


def plan_comparison(
    dataset: Dataset, spec: ComparisonSpec, settings: Settings, recorded: Checkpoints | None = None
) -> ComparisonPlan:
    """Fill in the spec, and find each method's checkpoint. With `recorded`, learned methods take only those."""
    load_plugins(settings.plugins)
    methods = {text.strip(): parse_method(text) for text in spec.methods or ()}
    if not spec.episode:
        label = dataset.column(spec.label)
        dataset = without_guesses(dataset, label)[0]
        with offering_test_split(dataset, label):
            filled_episodes(spec, without_test(dataset, label)[0])  # a mistake is named before an encoder is fetched
    names: Sequence[str | None] = spec.encoders or [None]
    features = {found.name: found for found in (Features.of(dataset, name, settings) for name in names)}
    if not spec.methods:
        defaults = default_methods(any(found.has_text_side for found in features.values()))
        methods = {text: parse_method(text) for text in defaults}
    entries = [
        _entry(Entry(text, method, name), found, settings, recorded)
        for name, found in features.items()
        for text, method in methods.items()
    ]
    if not spec.episode:
        training, encoders = without_test(dataset, label)[0], checkpoints_of(f.encoder for f in features.values())
        with offering_test_split(dataset, label):
            training = without_seen(training, label, encoders)
        entries = [_skipped_if_all_seen(entry, training, label) for entry in entries]
        learned = [entry.checkpoint for entry in entries if entry.checkpoint and not entry.skipped]
        spec = filled_episodes(spec, without_seen(training, label, learned))
    spec = msgspec.structs.replace(spec, methods=tuple(methods), encoders=tuple(features))
    return ComparisonPlan(spec, tuple(features.values()), tuple(entries))


def run_comparison(
    dataset: Dataset,
    spec: ComparisonSpec,
    settings: Settings,
    progress: Progress = silent,
    recorded: Checkpoints | None = None,
) -> Comparison:
    """Run every method with every encoder, on the same episodes at each number of shots."""
    plan = plan_comparison(dataset, spec, settings, recorded)
    if all(entry.skipped for entry in plan.entries):
        reasons = dict.fromkeys(entry.skipped for entry in plan.entries if entry.skipped)
        remedies = dict.fromkeys(remedy for reason in reasons for remedy in reason.remedies)
        raise UserError(" ".join(reason.text for reason in reasons), *remedies)
    embedded, drawn = _episodes(dataset, plan, settings, progress)
    sets = drawn.sets

    results: list[list[Result]] = [[] for _ in sets]
    for embeddings in embedded:
        entries = [entry for entry in plan.entries if entry.encoder == embeddings.name and not entry.skipped]
        pool = pool_for(embeddings, sets[-1].episodes, len(entries))
        for entry in entries:
            method = entry.method.bind(embeddings, entry.checkpoint)
            for episodes, at_these_shots in zip(sets, results, strict=True):
                at_these_shots.append(_result(entry, method, pool, episodes, progress))

    return Comparison(
        results=tuple(result for at_these_shots in results for result in at_these_shots),
        differences=_differences(results, sets),
        skipped=tuple(Skipped(entry.text, entry.encoder, entry.skipped) for entry in plan.entries if entry.skipped),
        spec=drawn.spec,
        about=_about(embedded, plan, drawn),
        checkpoints=plan.checkpoints,
        leads=_leads(results, sets),
        recipes=plan.recipes,
    )


def _entry(entry: Entry, features: Features, settings: Settings, recorded: Checkpoints | None) -> Entry:
    checkpoint, reason = None, None
    if recorded is None or entry.method.checkpoint_kind is None:
        try:
            checkpoint = checkpoint_for(entry.method, features, settings)
        except Unavailable as error:
            reason = error.notice
    elif entry.name not in recorded:
        reason = warning("skipped-in-record", "It could not run when the record was made.")
    elif (checkpoint := recorded_checkpoint(recorded[entry.name], settings)) is None:
        name = Path(recorded[entry.name].path).name
        reason = warning("checkpoint-gone", f"The recorded checkpoint {name} is gone, or has been replaced.")
    return Entry(entry.text, entry.method, entry.encoder, checkpoint, reason)


def _skipped_if_all_seen(entry: Entry, dataset: Dataset, label: str) -> Entry:
    """A method whose checkpoint leaves nothing to test on does not stop the others."""
    try:
        without_seen(dataset, label, [entry.checkpoint] if entry.checkpoint else [])
    except UserError as error:
        return replace(entry, skipped=error.notice)
    return entry


def _episodes(
    dataset: Dataset, plan: ComparisonPlan, settings: Settings, progress: Progress
) -> tuple[list[Embeddings], Drawn]:
    """Each encoder's vectors of the images that take part, and the episodes on them."""
    spec = plan.spec
    if not spec.episode:
        label = dataset.column(spec.label)
        training, notes = training_part(dataset, label)
        embedded = _embed(training.labelled(label), plan, settings, progress)
        trial = plan_trial(
            embedded[0],
            label,
            group=spec.group,
            ignore=spec.ignore,
            seed=spec.seed,
            networks=plan.networks,
            progress=progress,
        )
        with offering_test_split(dataset, label):
            trial = trial.tested_part()
            drawn = draw(spec, trial)
        embedded = [one.only(trial.ids) for one in embedded]
        return embedded, replace(
            drawn, notices=(*notes, *(trial.seen_notices if trial.teach_only else ()), *drawn.notices)
        )
    return _given_episode(dataset, plan, settings, progress)


def _given_episode(
    dataset: Dataset, plan: ComparisonPlan, settings: Settings, progress: Progress
) -> tuple[list[Embeddings], Drawn]:
    """The same for the spec's one episode. Repeat shots are sought in the whole task that its classes belong to."""
    spec = plan.spec
    assert spec.episode
    episode, notes = present_part(spec.episode, dataset)
    as_batch(episode, dataset)
    tasks = [column for column in dataset.labels if set(episode.classes) <= set(dataset.codes(column)[0])]
    task = min(tasks, key=lambda column: len(dataset.codes(column)[0]), default=None)
    embedded = _embed(dataset.take(np.sort(dataset.rows(episode.classes_by_id))), plan, settings, progress)
    as_batch(episode, embedded[0].dataset)  # names the images that could not be decoded

    task_plan = None
    if task and given_groups(dataset, task, spec.group).word != NO_GROUP:
        labelled = embed_dataset(dataset.labelled(task), plan.features[0].name, settings, progress)
        task_plan = episode_plan(labelled, task, spec.group, spec.ignore, spec.seed)
    plans = covering_plans(embedded[0], episode, task_plan, spec.group, spec.ignore, spec.seed)
    episode, unscored = with_fair_queries(episode, dataset, plan.networks, plans)
    if not any(episode.queries.values()):
        remedies = [remedy for note in unscored for remedy in note.remedies]
        predict = Remedy("Classify the queries instead", command="predict")
        why = "".join(f" {note.text}" for note in unscored)
        raise UserError(
            f"No query of this episode has a known class, so nothing can be scored.{why}", predict, *remedies
        )

    notes += unscored
    if task and (classes := len(dataset.codes(task)[0])) > len(episode.classes):
        notes += (info(FEWER_CLASSES, fewer_classes(len(episode.classes), classes)),)
    batch = as_batch(episode, embedded[0].dataset)
    only_set = EpisodeSet(batch, ClusteredTrials(batch, objects_of(batch.ids, plans)))
    return embedded, Drawn(spec, [only_set], notes)


def _embed(dataset: Dataset, plan: ComparisonPlan, settings: Settings, progress: Progress) -> list[Embeddings]:
    """Each encoder's vectors of the images that all of them could decode."""
    spec = plan.spec
    drawn_as_support = spec.episodes * (spec.ways or 0) * sum(spec.shots or ())
    most_are_support = not spec.episode and (spec.leave_one_out or drawn_as_support > len(dataset))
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
    return [one.only(dataset.ids) for one in embedded]


def _about(embedded: Sequence[Embeddings], plan: ComparisonPlan, drawn: Drawn) -> About:
    dataset = embedded[0].dataset
    return About(
        data=dataset.name,
        where=dataset.spec.where,
        narrowing=dataset.spec.narrowing,
        images=len(dataset),
        data_identity=dataset.items.identity,
        encoders={features.name: features.identity for features in plan.features},
        checkpoints={
            entry.name: entry.checkpoint.path.name for entry in plan.entries if entry.checkpoint and not entry.skipped
        },
        device=describe_device(embedded[0].device),
        encoded=sum(embeddings.encoding.encoded for embeddings in embedded if embeddings.encoding),
        notices=drawn.notices,
        all_classes=drawn.all_classes,
    )


def _result(entry: Entry, method: Method, pool: Pool, drawn: EpisodeSet, progress: Progress) -> Result:
    outcome = run_method(method, pool, drawn.episodes, progress)
    accuracy_ungrouped = None
    if (ungrouped := drawn.ungrouped) is not None:
        right = run_method(method, pool, ungrouped, progress).predictions == ungrouped.truth
        accuracy_ungrouped = float(right[ungrouped.truth >= 0].mean())
    right = outcome.predictions == drawn.episodes.truth
    spread = drawn.resampler.spread(right)
    over_episodes = drawn.over_episodes(right)
    return Result(
        method=entry.text,
        encoder=entry.encoder,
        shots=drawn.episodes.shots,
        accuracy=spread.mean,
        loss=outcome.loss,
        ci95_episodes=over_episodes,
        ci95_data=_widest(spread.share_interval(), over_episodes),
        accuracy_ungrouped=accuracy_ungrouped,
        notices=outcome.notices,
        transductive=method.transductive,
        uses_names=Needs.NAMES in method.needs,
        same_as=ProtoNet.name if outcome.is_protonet else None,
        episodes=drawn.episodes,
        predictions=outcome.predictions,
    )


def _differences(results: Sequence[Sequence[Result]], sets: Sequence[EpisodeSet]) -> tuple[Difference, ...]:
    """Each result against the first on the same episodes, with Bonferroni's correction for their number."""
    pairs = [(other, first, drawn) for (first, *others), drawn in zip(results, sets, strict=True) for other in others]
    level = 1 - 0.05 / max(len(pairs), 1)
    return tuple(_difference(*pair, level) for pair in pairs)


def _leads(results: Sequence[Sequence[Result]], sets: Sequence[EpisodeSet]) -> tuple[Difference, ...]:
    """The best result against each comparable one. A pair that has the first result is among the differences.

    The best is picked after the fact, so Bonferroni's correction is for every pair that it could have been in.
    """
    rankings = [ranked(at_these_shots) for at_these_shots in results]
    level = 1 - 0.05 / max(sum(math.comb(len(ranking), 2) for ranking in rankings), 1)
    return tuple(
        _difference(best, other, drawn, level)
        for (best, *others), (first, *_), drawn in zip(rankings, results, sets, strict=True)
        for other in others
        if first not in (best, other)
    )


def _difference(result: Result, against: Result, drawn: EpisodeSet, level: float) -> Difference:
    gains = result.right.astype(np.int8) - against.right
    spread = drawn.resampler.spread(gains)
    over_episodes = drawn.over_episodes(gains, level)
    low, high = _widest(spread.interval(level), over_episodes)
    if result.encoder == against.encoder and is_protonet(result) and is_protonet(against):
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
        uses_names=result.uses_names,
        against_uses_names=against.uses_names,
    )


def _widest(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return min(first[0], second[0]), max(first[1], second[1])
