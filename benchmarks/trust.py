"""Whether accepted predictions are as often right as promised, and whether a new source is told from the same one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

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

_ENCODERS = ("resnet18+layers", "dinov2-small+layers")
_FIRST_SEED = 3000  # no setting may be chosen on the seeds from here on
_CLASSES, _BATCH = 6, 50


def _trials(own: LabelledSet, labels: int, draws: int) -> Iterator[tuple[Model, Draw, np.random.Generator]]:
    """No group is named, so the repeat shots of tiles, fruit and animals have to be found."""
    for seed in range(_FIRST_SEED, _FIRST_SEED + draws):
        if draw := own.draw(labels, 0, seed):
            embeddings = Embeddings.join([embed(draw.given, name) for name in _ENCODERS])
            model = fit_model(embeddings, draw.given.classes_of(LABEL), "blend", LABEL)[0]
            yield model, draw, np.random.default_rng(seed)


def _predict(model: Model, dataset: Dataset) -> pd.DataFrame:
    return model.predict_in_chunks(dataset, None, False, Settings.from_environment(), silent)


def _is_flagged(model: Model, dataset: Dataset, among: np.ndarray | bool, generator: np.random.Generator) -> bool:
    """Whether a random batch from the mask `among` [image] is called a new source."""
    rows = generator.permutation(np.flatnonzero(np.broadcast_to(among, len(dataset))))[:_BATCH]
    return bool(_predict(model, dataset.take(np.sort(rows))).attrs["source"]["new"])


def _review_row(name: str, trials: list[tuple[float, ...]]) -> tuple[str, str, str, str]:
    """Every draw weighs the same."""
    if not trials:
        return name, "", "", "too few images"
    accuracy, foretold, accepted, right, mixed, one_class = np.mean(trials, 0)
    ours = f"{accepted:.1%} accepted ({foretold:.1%} foretold)"
    if precisions := [trial[3] / trial[2] for trial in trials if trial[2]]:
        ours += f", {right / accepted:.1%} right, {min(precisions):.1%} in the worst of {len(precisions)} draws"
    alarms = f"false alarms in {len(trials)} draws: {mixed:.0%}, and {one_class:.0%} for one class"
    return name, f"{accuracy:.1%} right without a review", ours, alarms


def review() -> Rows:
    sets = [whole.cut(_CLASSES, len(whole.dataset)) for whole in coverage_sets()]
    for labels in (15, 5):
        everything = []
        for own in sets:
            trials = []
            for model, draw, generator in _trials(own, labels, 5):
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
    for labels in (10, 5):
        flags = defaultdict(list)
        for model, draw, generator in _trials(LabelledSet("photos", photos, np.arange(len(photos))), labels, 10):
            flags["photo"].append(_is_flagged(model, draw.test, True, generator))
            for style in ("sketch", "cartoon", "art_painting"):
                flags[style].append(_is_flagged(model, pacs, styles == style, generator))
        same, *others = (f"{style} {sum(found)} of {len(found)}" for style, found in flags.items())
        yield f"Batches called a new source, {labels} photos of a class", same, ", ".join(others), ""
