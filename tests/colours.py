"""Tiny stand-ins for the named encoders. The one for `siglip2` has a text side that knows the names of colours."""

import zlib

import numpy as np
import torch
from PIL import Image
from torch import nn

from fsl_core.encoders.encoder import Encoder, Preprocessing
from fsl_core.encoders.networks.backbones import Backbone

COLOURS = {"red": (1, 0, 0), "green": (0, 1, 0), "blue": (0, 0, 1), "yellow": (1, 1, 0)}
_DIM = 8


def painted(colour, seed=0, blur=0.1):
    """A picture of about this colour. `blur` is how far its colour strays."""
    generator = np.random.default_rng([seed, zlib.crc32(colour.encode())])
    tint = 0.35 + 0.3 * np.array(COLOURS[colour]) + generator.normal(0, blur, 3)
    return Image.fromarray((255 * (tint + generator.normal(0, 0.1, (16, 16, 3)))).clip(0, 255).astype(np.uint8))


def write_colours(folder, classes=("red", "green", "blue"), each=6, blur=0.1):
    """`classes` are colours, or map each folder's name to its colour."""
    for name, colour in (classes if isinstance(classes, dict) else dict(zip(classes, classes, strict=True))).items():
        (folder / name).mkdir(parents=True)
        for number in range(each):
            painted(colour, number, blur).save(folder / name / f"{colour}{number:02d}.png")
    return folder


def _text_side(texts):
    """The colours that a text names, or else a direction that its letters decide."""
    vectors = torch.zeros(len(texts), _DIM)
    for vector, text in zip(vectors, texts, strict=True):
        named = [rgb for colour, rgb in COLOURS.items() if colour in text.lower()]
        random = np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.3, 3)
        direction = torch.tensor(np.mean(named, 0) if named else random)
        vector[:3], vector[-1] = direction - direction.mean(), 1
    return vectors


def _colour_network():
    """Its vector is the mean colour, and then constants that keep the cosines as close together as real ones."""
    first = nn.Conv2d(3, _DIM, 1)
    first.weight.data, first.bias.data = torch.eye(_DIM, 3)[..., None, None], 2.0 * (torch.arange(_DIM) >= 3)
    return Backbone(nn.Sequential(first, nn.AvgPool2d(2), nn.AvgPool2d(2), nn.AvgPool2d(2)))


def _random_network(name):
    torch.manual_seed(zlib.crc32(name.encode()))
    return Backbone(nn.Sequential(*(nn.Sequential(nn.Conv2d(n, _DIM, 3, 2, 1), nn.Tanh()) for n in (3, *[_DIM] * 3))))


def stand_in(name):
    """The tiny encoder for a name."""
    preprocessing = Preprocessing(16, (0.5,) * 3, (0.5,) * 3)
    if name == "siglip2":
        return Encoder(name, "colours", preprocessing, _colour_network, canonical_name=name, text_side=_text_side)
    return Encoder(name, f"random {name}", preprocessing, lambda: _random_network(name), canonical_name=name)
