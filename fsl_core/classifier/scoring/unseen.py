"""The labelled items that classifiers may be tested on, as a trial plan, and why the others are left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fsl_core.base.device import pick_device
from fsl_core.base.errors import counted
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.inputs import read_as_fitted
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring.repeats import Support, shared_objects, support_rows
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import guess_notices, picked
from fsl_core.encoders.embeddings.embed import Embed, Embeddings, chunk_rows, embedded_chunk
from fsl_core.encoders.networks.seen import in_record
from fsl_core.encoders.readout import POOLED
from fsl_core.specs.request import NO_GROUP, REPEATS
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.sample import capped_rows, rows_by_class

REASONS = {
    "copies": "copies of training images",
    "repeats": "repeat shots or altered copies of training images",
    "seen": "images that the encoder was trained on",
    "guesses": "labels that a model guessed",
    "picked": "labels from checking only some of a model's predictions",
    "unsampled": "outside the sample",
    "unreadable": "unreadable",
    "other_classes": "of classes that were not learned",
}
"""Why a labelled item is in no figure, each as it follows a count."""


@dataclass(frozen=True, eq=False)
class Unseen:
    """The labelled items of objects that none of the classifiers has learned from."""

    plan: TrialPlan | None
    """None if there are none."""
    left_out: dict[str, tuple[str, ...]]
    """The ids of the other labelled items, by the first of REASONS that applies."""
    notices: tuple[Notice, ...]
    may_be_repeats: bool
    """Whether a classifier lacks something that repeats of its support would be known by."""


def spellings(model: ModelInfo, dataset: Dataset, label: str) -> dict[str, str]:
    """Each of the model's classes as the labelling spells it, which may be in another letter case."""
    alike = defaultdict(list)
    for name in set(dataset.counts(label)) - set(model.classes):
        alike[name.casefold()].append(name)
    names = {name: dataset.spelt(label, name) for name in model.classes}
    for name in set(model.classes) - set(dataset.counts(label)):
        if len(others := alike.pop(name.casefold(), [])) == 1:
            names[name] = others[0]
    return names


def unseen_by(
    models: Sequence[tuple[Model, str | None]],
    dataset: Dataset,
    label: str,
    group: str | None,
    settings: Settings,
    progress: Progress,
    *,
    most: int | None = None,
    embed: Embed | None = None,
) -> Unseen:
    """Plan a test of the models, each with the place of its encoder if that has moved.

    Without a `group`, an object is what it was when the first model was fitted. Of more than `most` items, a sample
    is tested. `embed` stands in for a single model's own, where the vectors of the `searched_rows` are at hand.
    """
    if group is None:
        fitted_groups = (model.info.group for model, _ in models)
        group = next((name for name in fitted_groups if name in dataset.labels and name != label), None)
    is_labelled = dataset.labels[label] != ""
    reasons, is_learned = _first_reasons([model for model, _ in models], dataset, label, most)

    doubts: list[Notice] = []
    data = None
    for model, encoder in reversed(models):  # the first one's vectors are left, for the plan
        if not (is_open := is_labelled & (reasons == "")).any():
            break
        searched = dataset.take(np.flatnonzero(is_open | is_learned))
        data, columns, lost = pooled(model, searched, encoder, settings, progress, embed)
        reasons[dataset.rows(lost)] = "unreadable"
        if data is not None and not model.info.by_names:
            rows = dataset.rows(data.dataset.ids)
            support = Support.of(model, dataset, label, spellings(model.info, dataset, label), columns, settings)
            learned, shown = np.split(shared_objects(support, data, label, group, progress), [len(support.dataset)])
            is_repeat = np.isin(shown, np.concatenate([learned, shown[is_learned[rows]]]))
            reasons[rows[is_repeat & is_open[rows]]] = "repeats"
            doubts += _doubts(model.info, support, dataset, label, group)

    left_out = {reason: tuple(dataset.ids[is_labelled & (reasons == reason)]) for reason in REASONS}
    left_out["unreadable"] += tuple(item.id for item in dataset.unreadable if item.classes.get(label))
    notices = [*guess_notices(dataset, label), *_learned_notices(left_out, int(is_labelled.sum())), *doubts]
    if count := len(left_out["picked"]):
        text = (
            f"Only some of the predictions in '{label}' were checked. Those tend to be the doubtful and the wrong "
            f"ones, so no figure uses their {counted(count, 'label')}."
        )
        notices.append(warning("picked-labels", text, Remedy("Audit a random sample of the batch, or check all of it")))
    if count := len(left_out["unsampled"]):
        text = f"The figure is from a sample, which leaves out {counted(count, 'labelled image')}."
        notices.append(info("test-sampled", text, Remedy("Test on all of them", {}, "evaluate")))
    plan = None
    if data is not None and len(rest := dataset.ids[is_labelled & (reasons == "")]):
        plan = plan_trial(data.only(rest), label, group=group, progress=progress)
    return Unseen(plan, {reason: ids for reason, ids in left_out.items() if ids}, tuple(notices), bool(doubts))


def searched_rows(model: Model, dataset: Dataset, label: str, most: int) -> np.ndarray:
    """The rows whose vectors `unseen_by` asks for."""
    reasons, is_learned = _first_reasons([model], dataset, label, most)
    return np.flatnonzero(((dataset.labels[label] != "") & (reasons == "")) | is_learned)


def _first_reasons(
    models: Sequence[Model], dataset: Dataset, label: str, most: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The reason [item] to leave it out that needs no vector, or ""; and whether [item] an encoder or a fit saw it."""
    names, codes = dataset.codes(label)
    reasons = np.full(len(dataset), "", dtype=object)
    reasons[dataset.guessed(label)] = "guesses"
    reasons[picked(dataset, label)] = "picked"
    is_taught = np.zeros(len(dataset), dtype=bool)
    for model in models:
        is_taught |= in_record(model.info.unlabelled, dataset) & (codes < 0)
        reasons[in_record("" if "seen" in dataset.spec.no_guess else model.info.seen, dataset)] = "seen"
        reasons[support_rows(model, dataset)[1]] = "copies"
    is_open = (codes >= 0) & (reasons == "")
    if most is not None and is_open.sum() > most:
        classes = rows_by_class(np.where(is_open, codes, -1), len(names))
        reasons[is_open] = "unsampled"
        reasons[capped_rows(classes, most, np.random.default_rng(0), least_each=1)] = ""
    return reasons, (reasons == "seen") | is_taught


def pooled(
    model: Model,
    dataset: Dataset,
    encoder: str | None,
    settings: Settings,
    progress: Progress,
    embed: Embed | None = None,
) -> tuple[Embeddings | None, np.ndarray, list[str]]:
    """The pooled parts of the model's vectors, their columns, and the ids that could not be decoded."""
    lost: list[str] = []
    vectors, columns = [], np.empty(0, dtype=np.int64)
    for rows in chunk_rows(dataset, pick_device(settings)):
        chunk, faults = embedded_chunk(dataset, rows, embed or model.embedder(encoder, settings), progress)
        lost += faults
        if chunk is not None:
            columns = np.concatenate([np.arange(part.start, part.stop) for part in chunk.parts if part.name == POOLED])
            vectors.append(chunk.vectors[:, columns])
    if not vectors:
        return None, columns, lost
    decoded = dataset.take(np.flatnonzero(~np.isin(dataset.ids, lost)))
    decoded = read_as_fitted(model.info, decoded) if decoded.has_images else decoded
    for_search = replace(settings, cache_dir=settings.images_cache_dir)  # it caches a miniature of each image
    return Embeddings(decoded, np.concatenate(vectors), for_search), columns, lost


def _learned_notices(left_out: dict[str, tuple[str, ...]], labelled: int) -> list[Notice]:
    reasons = [reason for reason in ("copies", "repeats", "seen") if left_out[reason]]
    counts = [f"{REASONS[reason]} ({len(left_out[reason]):,})" for reason in reasons]
    text = f"Of {counted(labelled, 'labelled test image')}, these are left out: {'; '.join(counts)}."
    remedies = [Remedy("If those are other objects, keep nothing together", {"group": NO_GROUP})]
    return [info("test-repeats", text, *(remedies if left_out["repeats"] else ()))] if counts else []


def _doubts(model: ModelInfo, support: Support, dataset: Dataset, label: str, group: str | None) -> list[Notice]:
    """Warnings of the ways in which repeats of the support cannot be told."""
    given, notices = given_groups(dataset, label, group), []
    column = given.column or (None if given.word == REPEATS else model.group)
    is_known = column in support.dataset.labels and column in dataset.labels
    if given.search and column and not is_known and model.reading.context is None:
        lacks = "The classifier does not record" if column in dataset.labels else "The data does not say"
        text = f"{lacks} each image's '{column}', so the figure is too high if training and test images share one."
        notices.append(warning("unknown-objects", text))
    if given.search and dataset.has_images and support.traces is None:
        text = (
            "An earlier release saved this classifier, so its training images are known by their vectors alone. A "
            "repeat shot under other lighting may be missed, and flatter the figure."
        )
        notices.append(warning("no-traces", text, Remedy("Fit it again, or give data that holds its training images")))
    return notices
