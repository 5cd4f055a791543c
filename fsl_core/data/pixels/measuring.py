"""What one image's values say about how to show it."""

import math

import numpy as np

from fsl_core.data.reading import Range

_BLOCKS = 256  # along each side of an image, at most, are measured
_MANY_BANDS = 16  # past this, a quarter as many are
_TAIL = 0.02  # of an image's pixels are too many to be faults of the sensor
_USUAL_NO_DATA = (-9999, -32768)  # often used without being declared, as is float32's lowest value
_LOWEST = -1e30
OPAQUE = 0.98  # of the full scale
SOLID = 0.25  # of a cut-out's visible pixels are opaque, at least


def blocks_of(values: np.ndarray) -> np.ndarray:
    """Blocks of 3 × 3 pixels [3, 3, band, block], spread evenly over an image [height, width, band]."""
    if min(values.shape[:2]) < 3:
        values = values.repeat(3, 0).repeat(3, 1)
    windows = np.lib.stride_tricks.sliding_window_view(values, (3, 3), axis=(0, 1))
    most = _BLOCKS if values.shape[2] <= _MANY_BANDS else _BLOCKS // 4
    down, across = (math.ceil(length / most) for length in windows.shape[:2])
    return windows[::down, ::across].transpose(3, 4, 2, 0, 1).reshape(3, 3, values.shape[2], -1)


def extents_of(blocks: np.ndarray) -> tuple[Range | None, ...]:
    """Each band's darkest and brightest part, without hot or dead pixels, from floats that `blocks_of` arranged.

    The blocks' medians keep a small bright object, and the quantiles keep fine texture.
    """
    missing = ~np.isfinite(blocks) | (blocks < max(_LOWEST, np.finfo(blocks.dtype).min))
    blocks = np.where(missing | np.isin(blocks, _USUAL_NO_DATA), np.nan, blocks)
    # The median of nine, from each column's least, middle and greatest: far quicker than sorting every block.
    medians = _middle(blocks.min(0).max(0), _middle(*_middle(*blocks)), blocks.max(0).min(0))
    extents: list[Range | None] = []
    for band, centres in zip(medians, blocks[1, 1], strict=True):
        known = np.sort(centres[~np.isnan(centres)])
        tail = round(_TAIL * (len(known) - 1))
        candidates = np.concatenate([band[~np.isnan(band)], known[tail : len(known) - tail]])
        extents.append((float(candidates.min()), float(candidates.max())) if len(candidates) else None)
    return tuple(extents)


def _middle(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))


def is_transparency(values: np.ndarray, full_scale: float) -> bool:
    """Whether the last band of an image [height, width, band] is transparency, and no measurement such as infrared.

    It is if much of what it shows is opaque, if it draws on an empty backdrop, or if the other bands are blank.
    """
    colours, alpha = values[..., :-1], values[..., -1]
    clear = alpha == 0
    if (alpha >= OPAQUE * full_scale).sum() > SOLID * (~clear).sum():
        return True
    behind = colours[clear] if clear.mean() >= 0.5 else colours.reshape(-1, colours.shape[2])
    return bool((behind == behind[0]).all())
