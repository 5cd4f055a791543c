"""Fit a saved classifier again with further labels. Its support comes from its own file, and not from its images."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_classifier, rows_to_fit, usable_goods
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.model import Model
from fsl_core.classifier.scoring.memory import joined_traces, object_values
from fsl_core.classifier.scoring.repeats import Support, item_keys, shared_objects, support_keys, support_rows
from fsl_core.classifier.scoring.unseen import pooled, spellings
from fsl_core.classifier.trust.source import source_of
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import components
from fsl_core.methods.blend import Blend
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.patch_bank import holds_bank
from fsl_core.methods.zero_shot import ZeroShot
from fsl_core.specs.request import BEST
from fsl_core.studies.assess.pass_fail import rule_and_rates
from fsl_core.studies.review.audit import random_sample
from fsl_core.studies.review.batch import PREDICTION, review_column
from fsl_core.studies.review.corrections import Predict, corrected_labelling, corrections
from fsl_core.validation.leaks.columns import names_objects
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.split import without_test

_TASK = "class"
_MOST_JUDGED = 400  # images of the batch, by which a new source is told
_LEAST_FOR_THRESHOLD = 3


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
    predict = partial(model.predict_in_chunks, encoder=encoder, unknown=False, settings=settings, progress=progress)
    if (label := corrected_labelling(info, dataset, label)) not in (review_column(info), PREDICTION):
        dataset = without_test(dataset, label)[0]
    if not (labels := corrections(info, dataset, label, predict)):
        raise UserError(
            f"No label in '{label}' is a person's, so there is nothing new to learn from. Correct some predictions.",
            Remedy("If a person has checked them all, count them as labels", {"no_guess": "sources"}),
        )
    further = _embedded(model, dataset, labels, encoder, settings, progress)
    further_plan = plan_trial(further, _TASK, group=further.dataset.group, seed=seed, progress=progress)
    added = further.only(further_plan.ids)
    kept = ~np.isin(support_keys(model, dataset), item_keys(added.dataset)) & (not info.by_names)
    if info.by_names and (lacking := set(info.classes) - set(further_plan.classes)):
        raise UserError(
            f"This classifier knows only names, so it needs a label for each class: {listing(sorted(lacking))}. "
            "Label an image of each, or sort again without a name that no image has."
        )
    both = _with_support(model, kept, further, dataset)
    plan = _joint_plan(model, kept, both, further_plan, _objects(model, further, encoder, progress))
    is_new = kept.any() and _is_new_source(dataset, predict)
    barred = plan.ids[: kept.sum()][_only_teach(info, bool(is_new))[kept]]
    plan = replace(plan, teach_only=plan.teach_only.union(barred))
    if info.defects:
        _check_threshold(info.defects.goods, plan)
    if Needs.FEATURE_MAPS in model.method.needs or holds_bank(model.tensors):
        _check_cached(both, int(kept.sum()), holds_bank(model.tensors))

    method, name = _method(model, plan)
    fit = fit_classifier(method, both, plan, None if plan.testable.sum() > 1 else [], progress)
    traces = joined_traces(model.tensors, kept, added)
    fitted = Model.of(fit.predictor, fit.support, plan, name, info.label, traces)
    rule = info.defects and rule_and_rates(info.defects.goods, fit, info.defects.miss_rate, seed)[0]
    described = _described(fitted.info, info, kept, dataset.take(dataset.rows(added.dataset.ids)), settings)
    return replace(fitted, info=msgspec.structs.replace(described, defects=rule))


def _method(model: Model, plan: TrialPlan) -> tuple[Method, str]:
    """The model's method with all its settings, and its name. One that ignores labels gives way to `blend`."""
    method, rule = model.method, model.info.defects
    if isinstance(method, ZeroShot):
        return Blend(effort=BEST, descriptions=method.descriptions), Blend.name
    if isinstance(method, Blend) and rule and (goods := usable_goods(rule.goods, plan)):
        method = replace(method, good=goods[0], also_good=goods[1:])
    return method, model.info.method


def _described(new: ModelInfo, old: ModelInfo, kept: np.ndarray, added: Dataset, settings: Settings) -> ModelInfo:
    """The new description with what only the old one knows, and without an accuracy."""
    was_reviewed = np.isin(np.flatnonzero(kept), old.reviewed)
    reviewed = (*np.flatnonzero(was_reviewed).tolist(), *range(len(was_reviewed), len(new.support)))
    untested = (
        f"It was fitted again with {counted(len(reviewed), 'reviewed image')}. Those tend to be the hard ones, so it "
        "claims no accuracy: audit a batch, or compare it with the earlier classifier on other labelled images."
    )
    if old.options.get("effort") == BEST:
        untested += " It tried only the encoders that the earlier one used. An assessment of all the labels tries all."
    objects = {}
    for column, values in old.object_labels.items():
        further = object_values(added, column) if column in added.labels else [""] * len(added)
        objects[column] = (*compress(values, kept), *further)
    return msgspec.structs.replace(
        new,
        **{name: getattr(old, name) for name in ("data", "reading", "group", "seen")},
        class_order=tuple(dict.fromkeys([*old.class_order, *old.classes, *new.classes])),
        confounds=tuple({each.name: each for each in (*new.confounds, *old.confounds)}.values()),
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
    info = model.info
    group = info.group if info.group in dataset.labels else dataset.group
    # A table of predictions has columns that follow the class, and they would pass for objects or confounds.
    known = {
        group,
        *info.object_labels,
        *(each.name for each in info.confounds),
        info.expected and info.expected.across,
    }
    columns = {name: values for name, values in dataset.labels.items() if name in known or names_objects(name)}
    task = replace(dataset, labels=columns | {_TASK: np.full(len(dataset), "", dtype=object)}, group=group, origins={})
    own = {theirs: name for name, theirs in spellings(info, task.relabel({_TASK: labels}), _TASK).items()}
    spelt = {id_: own.get(name, name) for id_, name in labels.items()}
    task = task.relabel({_TASK: spelt})
    task = task.take(np.sort(rows_to_fit(task, spelt, model.method, _TASK)))
    is_wanted = (task.labels[_TASK] != "") | ~support_rows(model, task)[1]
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


def _objects(model: Model, further: Embeddings, encoder: str | None, progress: Progress) -> dict[str | int, int]:
    """The object that each row of the support, and each id of the further images, shows. `evaluate` seeks the same."""
    data, columns, _ = pooled(model, further.dataset, encoder, further.settings, progress)
    assert data
    support = Support.of(model, further.dataset, _TASK, {name: name for name in model.classes}, columns, data.settings)
    objects = shared_objects(support, data, _TASK, further.dataset.group, progress)
    return dict(zip([*range(len(support.dataset)), *data.dataset.ids], objects.tolist(), strict=True))


def _joint_plan(
    model: Model, kept: np.ndarray, both: Embeddings, further: TrialPlan, objects: Mapping[str | int, int]
) -> TrialPlan:
    """Each side keeps its objects, and those that are on both sides by `objects` become one."""
    rows = np.flatnonzero(kept)
    earlier = np.array(model.info.likeness.objects if model.info.likeness else range(len(kept)))[kept]
    groups = np.concatenate([earlier, len(kept) + further.groups])
    found = np.array([objects[key] for key in (*rows.tolist(), *further.ids)])
    is_shared = np.isin(found, np.intersect1d(found[: len(rows)], found[len(rows) :]))
    first = groups.max() + 1  # each found object is a further node, which joins the groups that show it
    groups = components(first + found.max() + 1, np.column_stack([groups, first + found])[is_shared])[groups]

    labelled, blank = set(found.tolist()), np.full(len(rows), "", dtype=object)
    return replace(
        TrialPlan.of_labels(both.dataset, _TASK, groups),
        unlabelled=tuple(id_ for id_ in further.unlabelled if objects[id_] not in labelled),
        teach_only=further.teach_only,
        confounds=further.confounds,
        confound_values={name: np.concatenate([blank, values]) for name, values in further.confound_values.items()},
        tested_across=further.tested_across,
    )


def _only_teach(info: ModelInfo, is_new_source: bool) -> np.ndarray:
    """Whether [support image] it must not set the review rule and the threshold, which easy answers would flatter.

    That is so for a new source, and if the earlier test went across sites or a confound, whose values are not stored.
    """
    was_tested = info.calibration.left_out or info.reviewed or info.defects
    knows_objects = info.likeness or not info.calibration.grouped
    was_across = info.calibration.across or (info.expected and info.expected.across)
    is_any_tested = was_tested and knows_objects and not (is_new_source or was_across)
    return np.isin(np.arange(len(info.support)), info.teach_only) | (not is_any_tested)


def _is_new_source(dataset: Dataset, predict: Predict) -> bool:
    sample = dataset.take(np.sort(dataset.rows(random_sample(dataset.ids, _MOST_JUDGED))))
    source = source_of(predict(sample))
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
