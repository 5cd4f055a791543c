"""Classes are clearly different marks, and each has the same one everywhere."""

from itertools import combinations

import numpy as np
import pytest

from fsl_core.figures.palette import BAD, COLOURS, GOOD, GREY

# Machado, Oliveira and Fernandes (2009) at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protan": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deutan": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
    "tritan": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.303900]],
}
# Ottosson's Oklab, in which a distance of about 0.02 is just noticeable.
TO_CONES = [[0.412221, 0.536333, 0.051446], [0.211903, 0.680700, 0.107397], [0.088302, 0.281719, 0.629979]]
TO_OKLAB = [[0.210454, 0.793618, -0.004072], [1.977998, -2.428592, 0.450594], [0.025904, 0.782772, -0.808676]]


def linear(colour):
    channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def distance(first, second, vision):
    one, other = (TO_OKLAB @ np.cbrt(TO_CONES @ (VISION[vision] @ linear(c)).clip(0, 1)) for c in (first, second))
    return np.linalg.norm(one - other)


def contrast(first, second):
    darker, lighter = sorted(linear(colour) @ [0.2126, 0.7152, 0.0722] + 0.05 for colour in (first, second))
    return lighter / darker


@pytest.mark.parametrize("vision", VISION)
def test_any_two_colours_differ_clearly(vision):
    pairs = [*combinations([*COLOURS, GREY], 2), (GOOD.colour, BAD.colour)]
    assert min(distance(*pair, vision) for pair in pairs) > (0.12 if vision == "normal" else 0.075)


def test_ten_colours_show_on_the_light_and_the_dark_page():
    assert min(contrast(colour, "#FFFFFF") for colour in COLOURS[:10]) > 2
    assert min(contrast(colour, "#0E1117") for colour in COLOURS[:10]) > 3
