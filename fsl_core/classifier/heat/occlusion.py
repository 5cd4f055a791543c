"""Evidence from covering parts of the image, as in Zeiler and Fergus, https://arxiv.org/abs/1311.2901, section 4.2.

It needs no gradient, and takes one pass of the encoder for each place of the cover.
"""

from itertools import product

import torch
from torch import Tensor

from fsl_core.classifier.heat.decision import Decision

_CELLS = 8  # along each side
_COVER = 2  # cells along each side: a detail that straddles two is then hidden whole at least once


@torch.no_grad()
def occlusion_evidence(decision: Decision) -> Tensor:
    """[height, width]: what the margin loses, on average, while a cell is covered with the image's mean colour."""
    pixels = decision.pixels()

    def margin(images: list[Tensor]) -> float:
        passes = [
            encoding.encoder.read(image, encoding.compute, stages=encoding.encoder.readout.widens)
            for encoding, image in zip(decision.queries.encodings, images, strict=True)
        ]
        return float(decision.margin(passes))

    whole = margin(pixels)
    lost, covered = torch.zeros(_CELLS, _CELLS), torch.zeros(_CELLS, _CELLS)
    for top, left in product(range(_CELLS - _COVER + 1), repeat=2):
        cells = slice(top, top + _COVER), slice(left, left + _COVER)
        lost[cells] += whole - margin([_covered(image, *cells) for image in pixels])
        covered[cells] += 1
    return (lost / covered).nan_to_num(0, 0, 0)


def _covered(image: Tensor, *cells: slice) -> Tensor:
    """A copy of [1, size, size, 3] with these rows and columns of cells hidden."""
    size = image.shape[1]
    rows, columns = (slice(span.start * size // _CELLS, span.stop * size // _CELLS) for span in cells)
    copy = image.clone()
    copy[:, rows, columns] = image.float().mean((1, 2)).round().to(image.dtype)
    return copy
