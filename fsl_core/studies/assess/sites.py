"""Leave each site out in turn, and test on it a classifier that has learned nothing from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import torch
from scipy.stats import norm

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress
from fsl_core.classifier.fitting import Fit
from fsl_core.classifier.predictor import Predictor
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.methods.episodes import Pool
from fsl_core.specs.request import NO_SITE
from fsl_core.studies.assess.accuracy import Accuracy
from fsl_core.studies.assess.across import weighted_accuracy
from fsl_core.studies.assess.evidence import correlation_within, effective_count
from fsl_core.validation.balancing import stratum_weights
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.intervals import t_quantile, wilson
from fsl_core.validation.plan import TrialPlan

_MOST_FITS = 20  # more sites are left out several at a time
# What is assumed of the spread between sites until they show it: about 6 points at 90%, and worth three sites.
_PRIOR_SPREAD, _PRIOR_SITES = 0.1, 3
_NO_SITE = Remedy("Or assess without sites", {"site": False})


class SiteResult(msgspec.Struct, frozen=True):
    """How a classifier of the other sites does at one site."""

    accuracy: float | None
    """Balanced over the classes that both it and the others have. None if nothing could be tested."""
    ci95: tuple[float, float]
    images: int
    objects: int
    lacks: tuple[str, ...]
    """The classes that it has no image of."""
    alone_has: tuple[str, ...]
    """The classes that cannot be learned without it, and are not in its figure."""


@dataclass(frozen=True, eq=False)
class SiteTest:
    """The outcome of leaving each site out."""

    results: dict[str, SiteResult]
    fit: Fit
    """The whole classifier, with each image's held-out and anomaly scores from the fit without its site."""
    accuracy: Accuracy
    """At a new site. Each site that has a class counts the same for it."""
    variance: float
    """Of a new site's accuracy about that, on the arcsine scale."""
    notices: tuple[Notice, ...]


def site_named(dataset: Dataset, label: str, site: str | None) -> str | None:
    """The labelling that `site` means, once it is known to divide the labelled images; or `NO_SITE`."""
    if not site:
        return None
    if clean(site).casefold() == NO_SITE:
        return NO_SITE
    column = dataset.column(site)
    if column == label:
        choose = Remedy("Name the labelling that says where each image is from", {"site": None})
        raise UserError(f"'{label}' is both the task and the site, so no class could be tested.", choose, _NO_SITE)
    if len(dataset.labelled(label).counts(column)) < 2:
        raise UserError(f"The labelled images have fewer than two values of '{column}'. Add another site.", _NO_SITE)
    return column


def leave_sites_out(
    fit: Fit,
    dataset: Dataset,
    column: str,
    goods: tuple[str, ...],
    refit: Callable[[TrialPlan], Predictor | None],
    progress: Progress,
) -> SiteTest:
    """Test `fit` across the sites of `column`. `refit` fits it on another plan, or gives None if it cannot.

    Only the images that `fit` held out are tested. An image without a site may be of any, so it takes no part.
    """
    plan, site_of = fit.learner.plan, dataset.classes_of(column)
    sites = dataset.labels[column][dataset.rows(plan.ids)]
    names = sorted(set(sites) - {""})
    testable = np.isin(np.arange(len(plan)), fit.held_out.rows if fit.held_out else [])
    scores, fold_of = np.zeros((len(plan), len(plan.classes))), np.full(len(plan), -1)
    learned = np.zeros(len(plan), dtype=bool)
    anomalies = fit.anomalies.scores.clone() if fit.anomalies else None

    folds = min(len(names), _MOST_FITS)
    for fold in range(folds):
        progress("Leaving each site out", fold, folds)
        left_out = {"", *names[fold::folds]}
        is_out = np.isin(sites, names[fold::folds])
        teaches = (sites != "") & ~np.isin(plan.groups, plan.groups[is_out])
        learned[is_out] = np.isin(plan.codes[is_out], plan.codes[teaches])
        asked = np.flatnonzero(is_out & learned & testable)
        if not len(asked) or len(ways := np.unique(plan.codes[teaches])) < 2:
            continue
        unlabelled = tuple(id_ for id_ in plan.unlabelled if site_of.get(id_, "") not in left_out)
        if predictor := refit(replace(plan.take(teaches), unlabelled=unlabelled)):
            outputs = predictor.outputs(Pool.of(fit.support.take(asked)))
            answered = predictor.method.scores(outputs.distances).cpu().numpy()
            scores[asked] = answered.min(1, keepdims=True)  # for the classes that it does not know
            scores[np.ix_(asked, ways)] = answered + 1e-9
            fold_of[asked] = fold
            if anomalies is not None and outputs.anomaly_scores is not None:
                anomalies[torch.tensor(asked, device=anomalies.device)] = outputs.anomaly_scores.to(anomalies)

    rows = np.flatnonzero(fold_of >= 0)
    untested = [name for code, name in enumerate(plan.classes) if code not in plan.codes[rows]]
    if len(plan.classes) - len(untested) < 2 or (goods and set(goods) <= set(untested)):
        raise TooLittleData(
            f"No accuracy can be tested at a new site: without its own value of '{column}', too little is left to "
            f"learn {_quoted(untested)} from. Collect images of every class at two sites or more.",
            _NO_SITE,
        )
    right = np.where(fold_of >= 0, scores.argmax(1) == plan.codes, np.nan)
    measured = {name: _at_site(plan, sites == name, right, learned) for name in names}
    results = {name: result for name, (result, _) in measured.items()}
    variance = _variance_of_new_site([(result.accuracy, n) for result, n in measured.values() if n])
    weights = stratum_weights(plan, rows, sites[rows])
    across = replace(fit, held_out=HeldOut(rows, scores[rows], fold_of[rows]))
    if fit.anomalies and anomalies is not None:
        across = replace(across, anomalies=fit.anomalies._replace(scores=anomalies))
    accuracy = weighted_accuracy(plan, rows, right[rows], weights, variance)
    return SiteTest(results, across, accuracy, variance, _notices(column, untested, int((sites == "").sum())))


def _at_site(plan: TrialPlan, here: np.ndarray, right: np.ndarray, learned: np.ndarray) -> tuple[SiteResult, float]:
    """The result for the items `here`, and the trials that it is worth. `right` is NaN where untested. All [item]."""
    rows = np.flatnonzero(here & ~np.isnan(right))
    accuracy, ci95, trials = None, (0.0, 1.0), 0.0
    if len(rows):
        weights, groups = plan.balanced_weights(rows), plan.groups[rows]
        accuracy = float(np.average(right[rows], weights=weights))
        trials = effective_count(weights, groups, correlation_within(right[rows], plan.codes[rows], groups))
        ci95 = wilson(accuracy, trials)
    classes = np.array(plan.classes, dtype=object)
    lacks = np.delete(classes, plan.codes[here])
    alone_has = classes[np.unique(plan.codes[here & ~learned])]
    objects = len(np.unique(plan.groups[here]))
    return SiteResult(accuracy, ci95, int(here.sum()), objects, tuple(lacks), tuple(alone_has)), trials


def _variance_of_new_site(sites: list[tuple[float | None, float]]) -> float:
    """From each site's accuracy and trials: a prediction interval's variance, less what sampling explains."""
    accuracies, trials = np.array(sites, dtype=float).T
    angles = np.arcsin(np.sqrt((accuracies * trials + 3 / 8) / (trials + 3 / 4)))  # Anscombe's transform
    count = len(angles)
    between = max(angles.var(ddof=1) - np.mean(1 / (4 * trials + 2)), 0) if count > 1 else 0.0
    pooled = (_PRIOR_SITES * _PRIOR_SPREAD**2 + (count - 1) * between) / (_PRIOR_SITES + count - 1)
    return float(pooled * (1 + 1 / count) * (t_quantile(_PRIOR_SITES + count) / norm.ppf(0.975)) ** 2)


def _notices(column: str, untested: list[str], without_site: int) -> tuple[Notice, ...]:
    notices = []
    if untested:
        text = (
            f"No other site could teach {_quoted(untested)}, so the figure for a new site puts that at chance, and its "
            "interval allows any recall."
        )
        notices.append(warning("one-site-only", text, Remedy("Collect such images at another site")))
    if without_site:
        text = f"Labelled images without a '{column}' may be of any site, so {without_site:,} are not in its tests."
        notices.append(info("no-site", text))
    return tuple(notices)


def _quoted(names: list[str]) -> str:
    return listing((f"'{name}'" for name in names), 5)
