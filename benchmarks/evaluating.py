"""`evaluate`: which repeats of the training images it leaves out, and how often its intervals hold."""

from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image

from benchmarks.labelled_sets import LABEL, LabelledSet, tiles, traps
from benchmarks.measuring import Rows, real, scratch
from fsl_core import embed, evaluate, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.validation.exact_intervals import exact_accuracy, paired_difference
from fsl_core.validation.plan import TrialPlan

_ENCODER = "resnet18+layers"
_SIZES = ((4, 5), (3, 3, 3), (2, 7), (3, 30), (10, 10), (5, 20, 80), (50, 50))  # objects of each class
_DRAWS = 1000


def training_repeats() -> Rows:
    for name in ("trash", "pacs-sample", "dogs-sample"):
        whole = open_data(real(f"{name}.zip"))
        training, rest = _divided(whole, 10)
        model, rest = _fitted(training), _divided(rest, 30)[0]
        paths = [_altered(training, row, name) for row in range(len(training))]
        paths += [_altered(rest, row, f"{name}-new") for row in range(0, len(rest), 3)]
        labels = [*training.labels[LABEL], *rest.labels[LABEL][::3]]
        result = evaluate(model, open_data(paths, labels=labels))
        found = sum("-new" not in id_ for id_ in result.left_out_ids.get("repeats", ()))
        others = result.left_out - found + evaluate(model, _alone(rest)).left_out
        yield (
            f"Halved, JPEG-compressed and renamed training images of {name} that are left out",
            "",
            f"{found} of {len(training)}",
            f"and {others} of {len(rest) + len(paths) - len(training)} other images",
        )
    yield from map(_further_shots, (tiles(), traps()))


def _further_shots(own: LabelledSet) -> tuple[str, str, str, str]:
    """Half of the objects have half of their shots in the training set."""
    generator = np.random.default_rng(0)
    is_taught = (generator.random(own.objects.max() + 1) < 0.5)[own.objects] & (
        generator.random(len(own.objects)) < 0.5
    )
    model, test = (
        _fitted(own.dataset.take(np.flatnonzero(is_taught))),
        _alone(own.dataset.take(np.flatnonzero(~is_taught))),
    )
    is_shot = np.isin(own.objects, own.objects[is_taught])[~is_taught]
    result = evaluate(model, test)
    is_out = np.isin(test.ids, [id_ for ids in result.left_out_ids.values() for id_ in ids])
    truth, naive = evaluate(model, _alone(test.take(np.flatnonzero(~is_shot)))), evaluate(model, test, group="none")
    return (
        f"Accuracy on {own.name}, where {is_shot.sum()} of {len(test)} test images are shots of training objects",
        f"{naive.accuracy:.1%} on all",
        f"{result.accuracy:.1%}",
        f"{truth.accuracy:.1%} on the new objects; it leaves out {is_out[is_shot].sum()} shots and "
        f"{is_out[~is_shot].sum()} others",
    )


def small_samples() -> Rows:
    """Simulated answers, in bursts of 1, 2 or 8 shots. The first class has one recall, and the others another."""
    generator, held = np.random.default_rng(0), []
    for sizes, (first, others) in product(_SIZES, ((0.33, 0.33), (0.5, 0.5), (0.5, 0.95), (0.95, 0.6), (0.97, 0.97))):
        codes, recalls = np.arange(len(sizes)).repeat(sizes), np.array([first, *[others] * (len(sizes) - 1)])
        hits = np.zeros(2)
        for _ in range(_DRAWS):
            owners = np.arange(len(codes)).repeat(generator.choice([1, 2, 8], len(codes)))
            plan, rows = TrialPlan.of_codes(codes[owners], owners), np.arange(len(owners))
            right, before = (generator.random((2, len(codes))) < [[1], [0.8]] * recalls[codes])[:, owners]
            low, high = exact_accuracy(plan, rows, right)[1]
            least, most = paired_difference(plan, rows, right.astype(float) - before)[1]
            hits += low <= recalls.mean() <= high, least <= 0.2 * recalls.mean() <= most
        held.append(hits / _DRAWS)
    for name, shares in zip(("the accuracy", "a paired difference"), np.transpose(held), strict=True):
        work = f"How often the 95% interval of {name} holds, in {len(held)} settings of 9 to 105 objects"
        yield work, "", f"{shares.mean():.1%}", f"at least {shares.min():.1%}"


def _divided(dataset: Dataset, each: int) -> tuple[Dataset, Dataset]:
    """So many random images of each class, and the others."""
    codes, order = dataset.codes(LABEL)[1], np.random.default_rng(0).permutation(len(dataset))
    chosen = np.sort(np.concatenate([order[codes[order] == code][:each] for code in np.unique(codes)]))
    return dataset.take(chosen), dataset.take(np.delete(np.arange(len(dataset)), chosen))


def _alone(dataset: Dataset) -> Dataset:
    """The data as if it had been opened without the training images, and with no other column."""
    return replace(dataset, parent=None, labels={LABEL: dataset.labels[LABEL]})


def _fitted(training: Dataset) -> Model:
    return fit_model(embed(_alone(training), _ENCODER), training.classes_of(LABEL), "ridge", LABEL)[0]


def _altered(dataset: Dataset, row: int, folder: str) -> str:
    image, path = dataset.images.image(row), scratch(folder) / f"{dataset.images.contents[row]}.jpg"
    path.parent.mkdir(parents=True, exist_ok=True)
    image.resize((image.width // 2, image.height // 2), Image.Resampling.BILINEAR).save(path, quality=60)
    return str(path)
