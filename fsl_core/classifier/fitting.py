"""Fit a classifier. Every command, page and Python function that makes one calls `fit_classifier`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import torch

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.progress import Progress, silent
from fsl_core.classifier.anomaly import AnomalyScores, NormalityModel, fit_normality
from fsl_core.classifier.calibration import Calibration, calibrate, calibration_folds
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictor import Predictor
from fsl_core.classifier.trust.review import fit_review
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods import batching
from fsl_core.methods.binding import bind, checkpoint_for
from fsl_core.methods.blend import Blend
from fsl_core.methods.episodes import Pool
from fsl_core.methods.method import FitContext, Method, Needs
from fsl_core.methods.registry import parse_method
from fsl_core.specs.episode import check_size
from fsl_core.validation.cross_validation import HeldOut, Learner
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.plan import TrialPlan, plan_trial
from fsl_core.validation.sample import MOST_LABELLED, MOST_UNLABELLED, capped_rows
from fsl_core.validation.unseen import checkpoints_of

_LARGE_SUPPORT = 500  # past it, each fold keeps the choices that the method made on the whole, if it has no groups
_LEAST_LEFT_OUT = 4  # fewer images say less than the method's default sharpness does
SUPPORT_TASK = "support class"
"""The task's name, where the support came from no labelling."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A classifier, with what was measured while it was fitted."""

    predictor: Predictor
    learner: Learner
    """The bound method with the support, which can be fitted again on any part of it."""
    support: Embeddings
    held_out: HeldOut | None
    anomalies: AnomalyScores | None
    """Each support image's scores, against the normal images of other objects."""


def fit_classifier(
    method: Method,
    embeddings: Embeddings,
    plan: TrialPlan,
    folds: Sequence[np.ndarray] | None = None,
    progress: Progress = silent,
) -> Fit:
    """Fit `method` on all of the plan's items, and calibrate it by cross-validation.

    `folds` are the masks [item] to leave out, by default the `calibration_folds`. With none, it is not calibrated.
    """
    if method.transductive:
        raise UserError(
            f"{method.name} is transductive, and a classifier answers each image by itself. Choose another method."
        )
    check_size(len(plan))
    progress("Fitting the classifier", 0, 1)
    support = embeddings.take(embeddings.dataset.rows(plan.ids))
    pool = replace(Pool.of(support), use_gram=len(plan) <= MOST_LABELLED)
    unlabelled = torch.from_numpy(embeddings.vectors[embeddings.dataset.rows(plan.unlabelled)]).to(pool.vectors)
    context = FitContext(unlabelled, plan.groups if plan.has_repeats else None, plan.classes)
    method = bind(method, support).within(context)

    normality, anomalies = _normality(method, pool, plan)
    learner = Learner(method, plan, *_with_spots(pool, anomalies))
    fitted = batching.fit(method, learner.support([np.ones(len(plan), dtype=bool)]))

    folds = calibration_folds(plan, fitted.support) if folds is None else folds
    held_out, calibration = None, Calibration(method.sharpness)
    if folds:
        # A few choices that so many images have made do not flatter any one of them. With groups they may.
        settled = method.settled(fitted) if len(plan) > _LARGE_SUPPORT and not plan.has_repeats else method
        held_out = replace(learner, method=settled).cross_validate(folds, progress)
        if len(held_out.rows) >= _LEAST_LEFT_OUT:
            calibration = calibrate(held_out, plan, method.sharpness)
    review = fit_review(held_out, plan, calibration.sharpness)
    return Fit(Predictor(method, fitted, calibration, normality, review), learner, support, held_out, anomalies)


def fit_model(
    embeddings: Embeddings,
    support: Mapping[str, str],
    method: str,
    label: str | None,
    *,
    group: str | None = None,
    ignore: Collection[str] = (),
    seed: int = 0,
    goods: Sequence[str] = (),
    searched: Embeddings | None = None,
    progress: Progress = silent,
) -> tuple[Model, Leak]:
    """A classifier of `support`, which maps ids to classes, and the repeat shots that were found in it.

    The method may also learn from the images that have no `label`. `goods` are the normal classes of a `blend`,
    and `searched` other vectors of these images to seek repeat shots in. The other keywords are those of `plan_trial`.
    A model's guesses teach, but would give away the held-out labels, so the other labels alone set the confidence.
    """
    check_support(support)
    parsed, task = parse_method(method), label or SUPPORT_TASK
    used = embeddings.take(rows_to_fit(embeddings.dataset, support, parsed, label))
    is_guess = used.dataset.guessed(label)
    guesses = {id_ for id_ in used.dataset.ids[is_guess] if id_ in support}
    used = replace(used, dataset=used.dataset.relabel({task: support}))
    networks = list(filter(None, [checkpoint_for(parsed, used.features, used.settings)]))
    if searched:
        networks += checkpoints_of(encoding.encoder for encoding in used.encodings[1:])
        searched = replace(searched.take(searched.dataset.rows(used.dataset.ids)), dataset=used.dataset)
    plan = plan_trial(
        searched or used, task, group=group, ignore=ignore, seed=seed, networks=networks, progress=progress
    )
    if goods := usable_goods(goods, plan):
        parsed = Blend.with_goods(goods)
    fit = fit_classifier(parsed, used, plan, [] if guesses else None, progress)
    predictor, untested = fit.predictor, [notice.text for notice in plan.seen_notices]
    if guesses:
        untested.append(f"Of its labels, {len(guesses):,} are a model's guesses, so it has no accuracy figure.")
        checked = plan.take(np.array([id_ not in guesses for id_ in plan.ids]))
        if checked.classes == plan.classes and checked.testable.all():
            sharpness = fit_classifier(parsed, used, checked, progress=progress).predictor.calibration.sharpness
            predictor = replace(predictor, calibration=Calibration(sharpness))
    model = Model.of(predictor, fit.support, plan, method, label)
    return replace(model, info=msgspec.structs.replace(model.info, untested=" ".join(untested))), plan.leak


def check_support(support: Mapping[str, str]) -> None:
    """Refuse a support that no classifier can be fitted on."""
    if len(set(support.values())) < 2:
        raise TooLittleData("A classifier needs labelled images of at least two classes. Label some more.")
    check_size(len(support))


def usable_goods(goods: Sequence[str], plan: TrialPlan) -> tuple[str, ...]:
    """The normal classes, if they have two objects: each of their images is compared with those of the others."""
    present = tuple(name for name in goods if name in plan.classes)
    return present if len(set(plan.groups[plan.is_of(present)])) > 1 else ()


def rows_to_fit(dataset: Dataset, support: Mapping[str, str], method: Method, label: str | None) -> np.ndarray:
    """The support's rows, and then as many without a class as the method learns from."""
    rows = dataset.rows(support)
    if not label or Needs.CONTEXT not in method.needs:
        return rows
    unlabelled = np.setdiff1d(np.flatnonzero(dataset.codes(label)[1] < 0), rows)
    return np.concatenate([rows, capped_rows([unlabelled], MOST_UNLABELLED, np.random.default_rng(0))])


def _normality(method: Method, pool: Pool, plan: TrialPlan) -> tuple[NormalityModel | None, AnomalyScores | None]:
    if not (names := method.normal_classes):
        return None, None
    if missing := [name for name in names if name not in plan.classes]:
        raise UserError(f"The support has no class '{missing[0]}'. Choose the good one from: {listing(plan.classes)}.")
    return fit_normality(pool, np.flatnonzero(plan.is_of(names)), plan.groups)


def _with_spots(pool: Pool, anomalies: AnomalyScores | None) -> tuple[Pool, Pool]:
    """The pool as a support and as queries."""
    as_queries = replace(pool, spots=anomalies.spots) if anomalies else pool
    if anomalies is None or anomalies.marked_spots is None:
        return as_queries, as_queries
    return replace(pool, spots=anomalies.marked_spots), as_queries
