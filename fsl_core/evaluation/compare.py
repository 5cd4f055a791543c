"""Methods × shots × encoders, all on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from fsl_core.data.dataset import Dataset
from fsl_core.device import describe_device
from fsl_core.embeddings.embed import Embeddings, embed_with
from fsl_core.encoders.names import DEFAULT, load_encoder
from fsl_core.episodes.episode import Episode
from fsl_core.errors import Unavailable, UserError
from fsl_core.evaluation.protocol import Protocol, Trial
from fsl_core.evaluation.results import Comparison, Difference, Result
from fsl_core.evaluation.running import pool_for, run_method
from fsl_core.methods.learned import checkpoints_for
from fsl_core.methods.method import Method
from fsl_core.methods.registry import default_methods, parse_method
from fsl_core.methods.task import Pool
from fsl_core.progress import Progress, silent

EPISODES = 600


def compare(
    dataset: Dataset,
    *,
    label: str | None = None,
    methods: str | Sequence[str] | None = None,
    encoders: str | Sequence[str] | None = None,
    ways: int | None = None,
    shots: int | Sequence[int] | None = None,
    queries: int | None = None,
    episodes: int = EPISODES,
    group: str | None = None,
    leave_one_out: bool | None = None,
    resample: str | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Comparison:
    """Run every method with every encoder at every number of shots. Settings that are left out fit the data.

    The first method with the first encoder is what the paired differences are taken against.
    """
    parsed = _parsed(methods)
    label = dataset.column(label)
    dataset = dataset.labelled(label)
    counts = [] if shots is None else np.atleast_1d(shots).tolist()
    protocol = Protocol.fitted(
        dataset,
        label,
        ways=ways,
        shots=counts,
        queries=queries,
        episodes=episodes,
        seed=seed,
        group=group,
        leave_one_out=leave_one_out,
        resample=resample,
    )
    # Episodes that draw more support images than there are will need the maps of most.
    drawn = protocol.leave_one_out or protocol.episodes * protocol.ways * sum(protocol.shots) > len(dataset)
    embedded = _embedded(dataset, encoders, device, progress, drawn and any(m.needs_maps for m in parsed.values()))
    settings = asdict(protocol) | (dict.fromkeys(("ways", "shots", "queries")) if protocol.leave_one_out else {})
    return _run(embedded, parsed, protocol.trials(embedded[0]), settings, protocol.notes(dataset), progress)


def compare_as(dataset: Dataset, settings: Mapping[str, Any], device: str, progress: Progress) -> Comparison:
    """Run what a Comparison's `settings` describe: random episodes, or the one under `episode`."""
    if "episode" not in settings:
        return compare(dataset, **settings, device=device, progress=progress)
    episode = Episode.from_body(settings["episode"], "The episode")
    return _compare_episode(dataset, episode, settings["methods"], settings["encoders"], device, progress)


def _compare_episode(
    dataset: Dataset,
    episode: Episode,
    methods: Sequence[str] | None,
    encoders: Sequence[str] | None,
    device: str,
    progress: Progress,
) -> Comparison:
    parsed = _parsed(methods)
    episode.batch(dataset)
    if not any(episode.queries.values()):
        raise UserError("No query of this episode has a known class, so nothing can be scored. Use `fewshot predict`.")
    embedded = _embedded(
        dataset.take(np.sort(dataset.rows([*episode.support, *episode.queries]))), encoders, device, progress
    )
    batch = episode.batch(embedded[0].dataset)
    trial = Trial(batch, np.arange(len(batch.ids)), repeats_images=False)
    return _run(embedded, parsed, [trial], {"episode": episode.body()}, [], progress)


def _parsed(methods: str | Sequence[str] | None) -> dict[str, Method]:
    texts = methods.split(",") if isinstance(methods, str) else methods
    return {text.strip(): parse_method(text) for text in texts or default_methods()}


def _embedded(
    dataset: Dataset, encoders: str | Sequence[str] | None, device: str, progress: Progress, maps: bool = False
) -> list[Embeddings]:
    names: Sequence[str | None] = [encoders] if isinstance(encoders, str) else encoders or [None]
    embedded = []
    for name in dict.fromkeys(names):
        usable = maps and dataset.source and checkpoints_for("tfh", load_encoder(name or DEFAULT).identity)
        embedded.append(embed_with(dataset, name, device, progress, maps=bool(usable)))
        dataset = embedded[-1].dataset  # without any image that failed to decode
    return [
        each if len(each.dataset) == len(dataset) else each.take(each.dataset.rows(dataset.ids)) for each in embedded
    ]


def _run(
    embedded: list[Embeddings],
    methods: dict[str, Method],
    trials: list[Trial],
    settings: dict[str, Any],
    notes: list[str],
    progress: Progress,
) -> Comparison:
    results: list[list[Result]] = [[] for _ in trials]
    skipped, checkpoints = [], {}
    for embeddings in embedded:
        pool = pool_for(embeddings, trials[-1].episodes, len(methods))
        for text, unbound in methods.items():
            try:
                method = unbound.bind(embeddings)
            except Unavailable as reason:
                skipped.append({"method": text, "encoder": embeddings.name, "reason": str(reason)})
                continue
            if method.source:
                checkpoints[f"{text} · {embeddings.name}"] = method.source.path.name
            for trial, its_results in zip(trials, results, strict=True):
                its_results.append(_result(text, embeddings.name, method, pool, trial, progress))
    if not results[0]:
        raise UserError(" ".join(dict.fromkeys(entry["reason"] for entry in skipped)))
    dataset = embedded[0].dataset
    about = {
        "data": dataset.name,
        "images": len(dataset),
        "data_identity": dataset.identity,
        "encoders": {embeddings.name: embeddings.encoder_identity for embeddings in embedded},
        "checkpoints": checkpoints,
        "device": describe_device(embedded[0].device),
        "encoded": sum(embeddings.encoding.encoded for embeddings in embedded if embeddings.encoding),
        "notes": notes,
    }
    level = 1 - 0.05 / max(sum(len(its_results) - 1 for its_results in results), 1)
    differences = [
        _difference(other, its[0], trial, level)
        for trial, its in zip(trials, results, strict=True)
        for other in its[1:]
    ]
    settings = settings | {"methods": list(methods), "encoders": [embeddings.name for embeddings in embedded]}
    return Comparison(
        tuple(result for its in results for result in its), tuple(differences), tuple(skipped), settings, about
    )


def _result(text: str, encoder: str, method: Method, pool: Pool, trial: Trial, progress: Progress) -> Result:
    episodes, ungrouped = trial.episodes, None
    outcome = run_method(method, pool, episodes, progress)
    if (plain := trial.ungrouped) is not None:
        ungrouped = float(
            (run_method(method, pool, plain, progress).predictions == plain.truth)[plain.truth >= 0].mean()
        )
    right = outcome.predictions == episodes.truth
    spread, narrow = trial.resampler.spread(right), trial.over_episodes(right)
    low, high = spread.share_interval()
    wide = min(low, narrow[0]), max(high, narrow[1])
    return Result(
        text,
        encoder,
        episodes.shots,
        spread.mean,
        outcome.loss,
        narrow,
        wide,
        ungrouped,
        outcome.notes,
        episodes,
        outcome.predictions,
    )


def _difference(result: Result, against: Result, trial: Trial, level: float) -> Difference:
    gains = result.right.astype(np.int8) - against.right
    spread, narrow = trial.resampler.spread(gains), trial.over_episodes(gains, level)
    low, high = spread.interval(level)
    low, high = min(low, narrow[0]), max(high, narrow[1])
    verdict = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
    return Difference(
        result.method,
        result.encoder,
        against.method,
        against.encoder,
        result.shots,
        spread.mean,
        narrow,
        (low, high),
        verdict,
    )
