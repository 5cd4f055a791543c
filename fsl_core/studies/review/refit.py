"""Fit a saved classifier again with further labels. Its support comes from its own file, and not from its images."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, counted
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_classifier, rows_to_fit, usable_goods
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring.memory import joined_traces, object_values
from fsl_core.classifier.trust.source import source_of
from fsl_core.data.dataset import PERSON, Dataset, source_column
from fsl_core.data.items import Vectors
from fsl_core.data.label_sources import sources_of
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import components, near_copies
from fsl_core.methods.blend import Blend
from fsl_core.methods.method import Needs
from fsl_core.methods.patch_bank import holds_bank
from fsl_core.studies.assess.pass_fail import rule_and_rates
from fsl_core.studies.review.audit import random_sample
from fsl_core.studies.review.batch import MODEL_PREDICTION, PREDICTION, item_keys, review_column, support_keys
from fsl_core.validation.plan import TrialPlan, plan_trial

_TASK = "class"
_MOST_JUDGED = 400  # images of the batch, by which a new source is told
_LEAST_FOR_THRESHOLD = 3


def corrections(model: ModelInfo, dataset: Dataset, label: str | None) -> dict[str, str]:
    """A labelling's classes without a model's guesses, which would only teach it its own mistakes.

    Without `label`, it is that of a review, of a table of predictions, or of the model's task.
    """
    likely = (name for name in (review_column(model), PREDICTION, model.label) if name in dataset.labels)
    column = dataset.column(label or next(likely, None))
    names, is_guess = dataset.labels[column], dataset.guessed(column)
    if column == PREDICTION and source_column(column) in dataset.labels and "sources" not in dataset.spec.no_guess:
        is_edited = names != dataset.labels.get(MODEL_PREDICTION, names)
        is_guess = (sources_of(dataset, column) != PERSON) & ~is_edited
    labels = {id_: name for id_, name in zip(dataset.ids[~is_guess], names[~is_guess], strict=True) if name}
    if not labels:
        raise UserError(
            f"No label in '{column}' is a person's, so there is nothing new to learn from. Correct some predictions.",
            Remedy("If a person has checked them all, count them as labels", {"no_guess": "sources"}),
        )
    return labels


def refit_model(
    model: Model,
    dataset: Dataset,
    label: str | None,
    encoder: str | None,
    seed: int,
    settings: Settings,
    progress: Progress = silent,
) -> Model:
    """The model's method, fitted on its support and on the data's `corrections`, beside the data's other images.

    A label for one of the support's own images replaces its class. The result claims no accuracy: reviewed images are
    picked for being hard, so cross-validation on them would make a better model look worse.
    """
    info = model.info
    if dataset.has_images != (info.digests is not None):
        raise UserError(f"This classifier can be fitted again only on {'images' if info.digests else 'vectors'}.")
    labels = corrections(model.info, dataset, label)
    further = _embedded(model, dataset, labels, encoder, settings, progress)
    further_plan = plan_trial(further, _TASK, group=further.dataset.group, seed=seed, progress=progress)
    added = further.only(further_plan.ids)
    kept = ~np.isin(support_keys(model), item_keys(added.dataset))
    both = _with_support(model, kept, further, dataset)
    plan = _joint_plan(info, kept, both, further_plan, _is_new_source(model, dataset, encoder, settings, progress))
    if info.defects:
        _check_threshold(info.defects.goods, plan)
    if Needs.FEATURE_MAPS in model.method.needs or holds_bank(model.tensors):
        _check_cached(both, int(kept.sum()), holds_bank(model.tensors))

    goods = usable_goods(info.defects.goods, plan) if info.defects else ()
    method = Blend.with_goods(goods) if goods else model.method
    fit = fit_classifier(method, both, plan, None if plan.testable.sum() > 1 else [], progress)
    traces = joined_traces(model.tensors, kept, added)
    fitted = Model.of(fit.predictor, fit.support, plan, info.method, info.label, traces)
    rule = info.defects and rule_and_rates(info.defects.goods, fit, info.defects.miss_rate, seed)[0]
    described = _described(fitted.info, info, kept, dataset.take(dataset.rows(added.dataset.ids)), settings)
    return replace(fitted, info=msgspec.structs.replace(described, defects=rule))


def _described(new: ModelInfo, old: ModelInfo, kept: np.ndarray, added: Dataset, settings: Settings) -> ModelInfo:
    """The new description with what only the old one knows, and without an accuracy."""
    was_reviewed = np.isin(np.flatnonzero(kept), old.reviewed)
    reviewed = (*np.flatnonzero(was_reviewed).tolist(), *range(len(was_reviewed), len(new.support)))
    untested = (
        f"It was fitted again with {counted(len(reviewed), 'reviewed image')}. Those tend to be the hard ones, so it "
        "claims no accuracy: audit a batch, or compare it with the earlier classifier on other labelled images."
    )
    objects = {}
    for column, values in old.object_labels.items():
        further = object_values(added, column, settings) if column in added.labels else [""] * len(added)
        objects[column] = (*compress(values, kept), *further)
    return msgspec.structs.replace(
        new,
        **{name: getattr(old, name) for name in ("data", "reading", "group", "confounds", "seen")},
        calibration=replace(new.calibration, accuracy=None, error=None, left_out=0),
        object_labels=objects,
        reviewed=reviewed,
        untested=untested,
    )


def _embedded(
    model: Model,
    dataset: Dataset,
    labels: Mapping[str, str],
    encoder: str | None,
    settings: Settings,
    progress: Progress,
) -> Embeddings:
    """The labelled images, and the unlabelled ones that the method learns from. A support image is none of those."""
    group = model.info.group if model.info.group in dataset.labels else dataset.group
    spellings = {name.casefold(): name for name in model.classes} | {name: name for name in model.classes}
    spelt = {id_: spellings.get(name) or spellings.get(name.casefold(), name) for id_, name in labels.items()}
    task = replace(dataset, labels={group: dataset.labels[group]} if group else {}, group=group, origins={})
    task = task.relabel({_TASK: spelt})
    task = task.take(np.sort(rows_to_fit(task, spelt, model.method, _TASK)))
    is_wanted = (task.labels[_TASK] != "") | ~np.isin(item_keys(task), support_keys(model))
    return model.embed(task.take(np.flatnonzero(is_wanted)), encoder, settings, progress)


def _with_support(model: Model, kept: np.ndarray, further: Embeddings, batch: Dataset) -> Embeddings:
    """The `kept` [support image] part of the support, followed by `further`, which is a part of `batch`."""
    info, dataset = model.info, further.dataset
    taken, ids = set(batch.ids) | set(info.support), []
    for id_ in np.array(info.support, dtype=object)[kept]:
        name = id_
        while id_ in batch.row_of and name in taken:
            name = f"{info.data}/{name}"
        ids.append(name)
    classes = np.array(list(model.support_classes.values()), dtype=object)[kept]
    all_ids = np.array([*ids, *dataset.ids], dtype=object)
    vectors = np.concatenate([model.tensors["support"].numpy()[kept], further.vectors])
    items = dataset.items
    if isinstance(items, Vectors):
        items = Vectors(all_ids, vectors, info.dimensions)
    else:
        digests = np.array(info.digests, dtype=object)[kept]
        # The cache knows a scientific image also by what its file stores, which is taken to be as in the new ones.
        stored = next(iter(items.samples.values()), None) if info.reading.intensity or info.reading.bands else None
        samples = {**(dict.fromkeys(digests, stored) if stored else {}), **items.samples}
        items = replace(items, ids=all_ids, contents=np.concatenate([digests, items.contents]), samples=samples)
    labels = {_TASK: np.array([*classes, *dataset.labels[_TASK]], dtype=object)}
    return replace(further, dataset=Dataset(info.data, items, labels, masks=dataset.masks), vectors=vectors, sent={})


def _joint_plan(info: ModelInfo, kept: np.ndarray, both: Embeddings, further: TrialPlan, is_new: bool) -> TrialPlan:
    """Each side keeps its objects, and near copies join two of them.

    The earlier images only teach if they could not be tested before, or if the further ones are from a new source:
    easy answers on the old source would set a review rule that the new one breaks.
    """
    plan = TrialPlan.of_labels(both.dataset, _TASK)
    earlier = np.array(info.likeness.objects if info.likeness else range(len(kept)))[kept]
    groups = np.concatenate([earlier, len(kept) + further.groups])
    copies = near_copies(both.only(plan.ids).tensor(), plan.codes)
    across = copies[(copies < len(earlier)).sum(1) == 1]
    groups = components(groups.max() + 1, groups[across])[groups]

    was_tested = info.calibration.left_out or info.reviewed or info.defects
    knows_objects = info.likeness or not info.calibration.grouped
    is_barred = np.isin(np.flatnonzero(kept), info.teach_only) | (is_new or not (was_tested and knows_objects))
    teach_only = further.teach_only.union(plan.ids[: len(earlier)][is_barred])
    return replace(plan.regrouped(groups), unlabelled=further.unlabelled, teach_only=teach_only)


def _is_new_source(model: Model, dataset: Dataset, encoder: str | None, settings: Settings, progress: Progress) -> bool:
    sample = dataset.take(np.sort(dataset.rows(random_sample(dataset.ids, _MOST_JUDGED))))
    source = source_of(model.predict_in_chunks(sample, encoder, False, settings, progress))
    return bool(source and source.new)


def _check_threshold(goods: tuple[str, ...], plan: TrialPlan) -> None:
    """Refuse a pass or fail rule that would be set without good parts, or without the defects that it knows."""
    is_good = plan.is_of(goods)
    for side, name in ((is_good, "good parts"), (~is_good, "defects")):
        if (side & plan.may_test).sum() < min(side.sum(), _LEAST_FOR_THRESHOLD) and plan.teach_only:
            raise UserError(
                f"The threshold must be set anew on these images. Label {_LEAST_FOR_THRESHOLD} or more {name}."
            )


def _check_cached(both: Embeddings, earlier: int, patches: bool) -> None:
    """A saved model holds its support's vectors. Their patches and feature maps are only in the cache."""
    assert both.encoding
    store = both.encoding.patches if patches else both.encoding.maps
    if store.missing(both.dataset.items.digests[:earlier].tolist()):
        raise UserError(
            "This classifier looks at the parts of its training images, which are no longer in the cache. Add the "
            "corrected images to the training folder, and make it anew."
        )
