"""Whether accepted predictions are as often right as promised, and whether a new source is told from the same one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.labelled_sets import LABEL, Draw, LabelledSet, coverage_sets
from benchmarks.measuring import Rows, real
from fsl_core import embed, open_data
from fsl_core.base.progress import silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.studies.assess.review import Review

CLASSIFIERS = {"standard": ("blend", "resnet18+layers", "dinov2-small+layers"), "resnet18": ("auto", "resnet18")}
_UNTUNED_SEEDS = range(3000, 3010)  # no setting may be chosen on these
_BATCH = 50


def _trials(own: LabelledSet, labels: int, classifier: str) -> Iterator[tuple[Model, Draw, np.random.Generator]]:
    """No group is named, so the repeat shots of tiles, fruit and animals have to be found."""
    method, *encoders = CLASSIFIERS[classifier]
    for seed in _UNTUNED_SEEDS:
        if draw := own.draw(labels, 0, seed):
            embeddings = Embeddings.join([embed(draw.given, name) for name in encoders])
            model = fit_model(embeddings, draw.given.classes_of(LABEL), method, LABEL)[0]
            yield model, draw, np.random.default_rng(seed)


def _predict(model: Model, dataset: Dataset) -> pd.DataFrame:
    return model.predict_in_chunks(dataset, None, False, Settings.from_environment(), silent)


def _is_flagged(model: Model, dataset: Dataset, among: np.ndarray | bool, generator: np.random.Generator) -> bool:
    """Whether a random batch from the mask `among` [image] is called a new source."""
    rows = generator.permutation(np.flatnonzero(np.broadcast_to(among, len(dataset))))[:_BATCH]
    return bool(_predict(model, dataset.take(np.sort(rows))).attrs["source"]["new"])


def _review_row(name: str, trials: list[tuple[float, ...]]) -> tuple[str, str, str, str]:
    """Every draw weighs the same."""
    accuracy, foretold, accepted, right, mixed, one_class = np.mean(trials, 0)
    precisions = [trial[3] / trial[2] for trial in trials if trial[2]]
    ours = f"{accepted:.1%} accepted ({foretold:.1%} foretold)"
    if precisions:
        ours += f", {right / accepted:.1%} right, {min(precisions):.1%} in the worst of {len(precisions)} draws"
    alarms = f"false alarms in {len(trials)} draws: {mixed:.0%}, and {one_class:.0%} for one class"
    return name, f"{accuracy:.1%} right without a review", ours, alarms


def review() -> Rows:
    for labels in (15, 5):
        everything = []
        for own in coverage_sets():
            trials = []
            for model, draw, generator in _trials(own, labels, "standard"):
                table, truth = _predict(model, draw.test), draw.test.labels[LABEL]
                right, accepted = table["prediction"] == truth, table["decision"] == "accept"
                foretold = Review.of(model.info.review).accepted
                batches = True, truth == generator.choice(model.classes)
                alarms = [_is_flagged(model, draw.test, among, generator) for among in batches]
                trials.append((right.mean(), foretold, accepted.mean(), (accepted & right).mean(), *alarms))
            yield _review_row(f"{own.name}, {labels} labels", trials)
            everything += trials
        yield _review_row(f"All, {labels} labels", everything)


def sources() -> Rows:
    pacs = open_data(real("pacs-sample.zip"))
    styles, pacs = pacs.labels["style"], replace(pacs, labels={LABEL: pacs.labels[LABEL]})
    photos = pacs.take(np.flatnonzero(styles == "photo"))
    own = LabelledSet("photos", photos, np.arange(len(photos)))
    for classifier, labels in product(CLASSIFIERS, (10, 5)):
        flags = defaultdict(list)
        for model, draw, generator in _trials(own, labels, classifier):
            flags["photo"].append(_is_flagged(model, draw.test, True, generator))
            for style in ("sketch", "cartoon", "art_painting"):
                flags[style].append(_is_flagged(model, pacs, styles == style, generator))
        same, *others = (f"{style} {sum(found)} of {len(found)}" for style, found in flags.items())
        yield f"Batches called a new source, {labels} photos of a class, {classifier}", same, ", ".join(others), ""
