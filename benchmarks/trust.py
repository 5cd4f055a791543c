"""Whether accepted predictions are as often right as promised, and whether a new source is told from the same one."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.labelled_sets import LABEL, LabelledSet, coverage_sets
from benchmarks.measuring import Rows, real
from fsl_core import embed, open_data
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.classifier.model import Model
from fsl_core.classifier.trust.source import Batch, check_source
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.blend import Blend
from fsl_core.studies.assess.review import Review
from fsl_core.validation.plan import TrialPlan

_ENCODERS = ("resnet18+layers", "dinov2-small+layers")
_FIRST_SEED = 3000  # no setting may be chosen on the seeds from here on
_CLASSES, _BATCH = 6, 50


def _embedded(dataset: Dataset) -> Embeddings:
    return Embeddings.join([embed(dataset, name) for name in _ENCODERS])


def _trials(own: LabelledSet, labels: int, draws: int) -> Iterator[tuple[Model, Embeddings, np.random.Generator]]:
    """A model that was told its images' objects, and images of other objects."""
    embeddings = _embedded(own.dataset)
    for seed in range(_FIRST_SEED, _FIRST_SEED + draws):
        if draw := own.draw(labels, 0, seed):
            plan = TrialPlan.of_labels(draw.given, LABEL, own.objects[own.dataset.rows(draw.given.ids)])
            fit = fit_classifier(Blend(), embeddings, plan)
            model = Model.of(fit.predictor, fit.support, plan, Blend.name, LABEL)
            yield model, embeddings.only(draw.test.ids), np.random.default_rng(seed)


def _is_flagged(model: Model, images: Embeddings, among: np.ndarray | bool, generator: np.random.Generator) -> bool:
    """Whether a random batch from the mask `among` [image] is called a new source."""
    rows = generator.permutation(np.flatnonzero(np.broadcast_to(among, len(images.dataset))))[:_BATCH]
    drawn = images.take(np.sort(rows))
    batch = Batch.of(drawn.dataset.ids, model.predict_embedded(drawn)["unlikeness"].to_numpy(), drawn.take)
    return check_source(batch, model.tensors["support"], model.info.likeness, False)[0].new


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
            for model, test, generator in _trials(own, labels, 5):
                table, truth = model.predict_embedded(test), test.dataset.labels[LABEL]
                right, accepted = table["prediction"] == truth, table["decision"] == "accept"
                foretold = Review.of(model.info.review).accepted
                batches = True, truth == generator.choice(model.classes)
                alarms = [_is_flagged(model, test, among, generator) for among in batches]
                trials.append((right.mean(), foretold, accepted.mean(), (accepted & right).mean(), *alarms))
            yield _review_row(f"{own.name}, {labels} labels", trials)
            everything += trials
        yield _review_row(f"All, {labels} labels", everything)


def sources() -> Rows:
    pacs = open_data(real("pacs-sample.zip"))
    styles, pacs = pacs.labels["style"], replace(pacs, labels={LABEL: pacs.labels[LABEL]})
    photos, all_styles = pacs.take(np.flatnonzero(styles == "photo")), _embedded(pacs)
    for labels in (10, 5):
        flags = defaultdict(list)
        for model, test, generator in _trials(LabelledSet("photos", photos, np.arange(len(photos))), labels, 10):
            flags["photo"].append(_is_flagged(model, test, True, generator))
            for style in ("sketch", "cartoon", "art_painting"):
                flags[style].append(_is_flagged(model, all_styles, styles == style, generator))
        same, *others = (f"{style} {sum(found)} of {len(found)}" for style, found in flags.items())
        yield f"Batches called a new source, {labels} photos of a class", same, ", ".join(others), ""
