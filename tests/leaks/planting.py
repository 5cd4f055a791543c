"""Small data sets with known repeats."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from fsl_core import embed
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors


def scene(seed, side=96):
    """Detail at every scale, as a photo has, in floats from 0 to 1."""
    noise = np.random.default_rng(seed).normal(size=(3, side, side))
    field = sum(sigma * gaussian_filter(layer, sigma) for layer, sigma in zip(noise, (1.5, 4, 10), strict=True))
    return (0.5 + field / (6 * field.std())).clip(0, 1)


def picture(values):
    return Image.fromarray((255 * values).clip(0, 255).astype(np.uint8)).convert("RGB")


def save(folder, pictures, **options):
    for name, image in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, **options)
    return folder


def objects(count=24, shots=5, spread=0.8, seed=0):
    """Vectors of two weakly separated classes, in which shots of one object are alike but no near copies."""
    generator = np.random.default_rng(seed)
    owner = np.arange(count).repeat(shots)
    classes = owner % 2
    vectors = generator.normal(size=(count, 64))[owner] + spread * generator.normal(size=(len(owner), 64))
    vectors[:, 0] += classes
    return vectors, classes, owner


def stored(vectors, ids=None, **labels):
    """Without `ids`, the names say nothing of the order."""
    ids = ids or [f"v{number}" for number in np.random.default_rng(1).permutation(len(vectors))]
    columns = {name: np.array([str(value) for value in values], dtype=object) for name, values in labels.items()}
    return embed(Dataset("vectors", Vectors(np.array(ids, dtype=object), vectors.astype(np.float32)), columns))


def together(codes):
    codes = np.asarray(codes)
    return codes[:, None] == codes
