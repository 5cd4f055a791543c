"""The data that the second release's tests share. NumPy's frozen generator makes it the same in every version."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

SAVED = Path(__file__).parent / "saved"

FULL_METHOD = '''
from dataclasses import dataclass

import torch

from fsl_core import Fitted, Method, option, register_method


@dataclass(frozen=True)
class Centres(Fitted):
    centres: torch.Tensor
    p: float

    def distances(self, queries):
        return torch.cdist(queries.vectors, self.centres, self.p)


class Minkowski(Method):
    """The nearest class mean in any p-norm."""

    differentiable = True
    p: float = option(1.0, float, "The norm.", least=1, most=10)

    def fit(self, support):
        weights = support.mask / support.mask.sum(-1, keepdim=True)
        return Centres(support, (support.vectors * weights[..., None]).sum(2), self.p)


register_method("minkowski", Minkowski)
'''


def clouds(counts, dim=8, seed=0, gap=1.0):
    """Vectors, and the classes a, b, c and so on with that many each. The seed does not move the classes."""
    codes = np.arange(len(counts)).repeat(counts)
    centres = gap * np.random.RandomState(99).normal(size=(len(counts), dim))
    vectors = centres[codes] + np.random.RandomState(seed).normal(size=(len(codes), dim))
    return vectors.astype(np.float32), np.array(list("abcdefgh"))[codes]


def frame(counts, seed=0):
    """`clouds`, with a named column for each dimension."""
    vectors, labels = clouds(counts, dim=4, seed=seed)
    return pd.DataFrame(vectors, columns=["width", "height", "depth", "mass"]).assign(label=labels)


def _surface(kind, random):
    """A mottled 32 × 32 part, and the mask of its defect."""
    pixels = random.normal(140, 14, (8, 8, 3)).repeat(4, 0).repeat(4, 1) + random.normal(0, 5, (32, 32, 3))
    mask, (top, left) = np.zeros((32, 32), bool), random.randint(2, 18, 2)
    if kind != "ok":
        height, width, shift = {"dent": (8, 8, -70), "scratch": (3, 14, 80)}[kind]
        mask[top : top + height, left : left + width] = True
        pixels[mask] += shift
    return pixels.clip(0, 255).astype(np.uint8), mask


def write_parts(folder, seed=0, masks=False, **counts):
    """Class folders of `ok`, `dent` and `scratch`."""
    random = np.random.RandomState(seed)
    for kind, count in counts.items():
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            pixels, mask = _surface(kind, random)
            Image.fromarray(pixels).save(folder / kind / f"{number:02d}.png")
            if masks and mask.any():
                Image.fromarray(mask.astype(np.uint8) * 255).save(folder / kind / f"{number:02d}_mask.png")
    return folder


def write_deep(folder, seed=0, each=3, gain=12):
    """Class folders of grey 16-bit images."""
    random = np.random.RandomState(seed)
    for kind in ("dent", "ok"):
        (folder / kind).mkdir(parents=True)
        for number in range(each):
            grey = _surface(kind, random)[0][..., 0].astype(np.uint16) * gain
            Image.fromarray(grey).save(folder / kind / f"{number:02d}.png")
    return folder


def write_boxes(folder, seed=0, images=3):
    """Images of a dent beside a scratch, each with its box in a Pascal VOC file."""
    random = np.random.RandomState(seed)
    folder.mkdir(parents=True)
    box = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>4</ymin><xmax>{}</xmax><ymax>28</ymax></bndbox></object>"
    boxes = box.format("dent", 4, 28) + box.format("scratch", 36, 60)
    for number in range(images):
        pixels = np.hstack([_surface(kind, random)[0] for kind in ("dent", "scratch")])
        Image.fromarray(pixels).save(folder / f"{number}.png")
        (folder / f"{number}.xml").write_text(f"<annotation><filename>{number}.png</filename>{boxes}</annotation>")
    return folder


def own_module():
    """A user's encoder, and its transform."""
    from torchvision import transforms

    module = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 5), torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    random = np.random.RandomState(0)
    for parameter in module.parameters():
        parameter.data = torch.tensor(random.normal(0, 0.2, parameter.shape), dtype=torch.float32)
    return module, transforms.Compose([transforms.Resize((32, 32)), transforms.ToTensor()])


def new_data(kind, folder):
    """What a stored model is asked about. It has seen none of it."""
    return {
        "vectors": lambda: clouds([3, 3, 3], seed=1, gap=1.2)[0],
        "wide vectors": lambda: clouds([3, 3, 3], dim=48, seed=1, gap=0.3)[0],
        "frame": lambda: frame([3, 3, 3], seed=1).iloc[:, ::-1],
        "parts": lambda: write_parts(folder, seed=1, ok=2, dent=2, scratch=2),
        "deep": lambda: write_deep(folder, seed=1, gain=16),
        "boxes": lambda: write_boxes(folder, seed=1),
    }[kind]()


def write_vectors(path, counts, shots=1, seed=0, gap=1.0):
    """An .npz of `clouds` with `shots` near copies of each vector, which the labelling `object` ties together."""
    vectors, labels = clouds(counts, dim=32, seed=seed, gap=gap)
    objects = np.arange(len(labels)).repeat(shots)
    noise = np.random.RandomState(5).normal(0, 0.002, (len(objects), 32)).astype(np.float32)
    ids = [f"{'xy'[seed > 0]}{row}" for row in range(len(objects))]
    named = {"object": [f"o{number}" for number in objects]} if shots > 1 else {}
    np.savez(path, embeddings=vectors[objects] + noise, id=ids, label=labels[objects], **named)
    return path
