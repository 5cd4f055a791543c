"""How many true members `unknown` sets apart, and how many images of held-out classes it catches."""

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.labelled_sets import labelled_sets, predicted
from benchmarks.measuring import Rows, real
from fsl_core import embed, open_data
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset

CASES = ("clean labels", "one wrong label", "one stranger labelled", "each photo taken twice")
_KNOWN, _SHOTS, _DRAWS = 3, 10, 5


def taken_again(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    """The same scene, a little closer, off centre and in other light."""
    side = generator.uniform(0.88, 0.96)
    left, top = generator.uniform(0, 1 - side, 2)
    box = np.array([left, top, left + side, top + side]) * (2 * image.size)
    return ImageEnhance.Brightness(image.resize(image.size, box=tuple(box))).enhance(generator.uniform(0.9, 1.1))


def trial(dataset: Dataset, encoder: str, case: str, seed: int) -> tuple[Model, Dataset, Dataset]:
    """A model of a few of the classes, their other images, and the images of the other classes."""
    generator, codes = np.random.default_rng(seed), dataset.codes("label")[1]
    known = generator.permutation(codes.max() + 1)[:_KNOWN]
    rows = np.concatenate([generator.permutation(np.flatnonzero(codes == code))[:_SHOTS] for code in known])
    labels, strangers = codes[rows], np.flatnonzero(~np.isin(codes, known))
    members = np.setdiff1d(np.flatnonzero(np.isin(codes, known)), rows)
    if case == CASES[1]:
        labels[0] = known[1]
    if case == CASES[2]:
        rows[0] = generator.choice(strangers)
    images = [dataset.images.image(row) for row in rows]
    if case == CASES[3]:
        images += [taken_again(image, generator) for image in images]
    support = embed(open_data(images, labels=np.resize(labels, len(images))), encoder)
    model = fit_model(support, support.dataset.classes_of("label"), "protonet", "label")[0]
    return model, dataset.take(members), dataset.take(np.setdiff1d(strangers, rows))


def unknown() -> Rows:
    sets = [open_data(real("trash.zip")), next(one.dataset for one in labelled_sets() if one.name == "cub")]
    for encoder in ("resnet18", "dinov2-small"):
        for dataset in sets:
            for case in CASES:
                shares = []  # [draw, members or strangers]
                for seed in range(_DRAWS):
                    model, *asked = trial(dataset, encoder, case, seed)
                    shares.append([predicted(model, one, unknown=True)["unknown"].mean() for one in asked])
                lost, caught = np.mean(shares, 0)
                yield f"`{dataset.name}`, `{encoder}`, {case}", "", f"{lost:.0%} lost", f"{caught:.0%} caught"
