"""Choose one intensity range for a whole data set, since brightness may be the class."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from fsl_core.base.errors import UserError, images_have, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.headings import is_bookkeeping
from fsl_core.data.pixels.scientific import OVERSHOOT, shown_bands
from fsl_core.data.reading import PixelReading, Range, Samples
from fsl_core.specs.data import Labels

_ODD_IMAGES = 0.05  # of the data or of a class may be overexposed or blank, and are passed over at either end
_FEWEST_WITH_ODD = 8  # images: among fewer, each may be a class
_LEAST_SHARE = 1 / 8  # of the way from black to white is kept for the usual images, beside a rare bright class


def parse_intensity(text: str | None) -> Range | None:
    """The range in the text `LOW,HIGH`."""
    if not text:
        return None
    with suppress(ValueError):
        low, high = map(float, text.split(","))
        if low < high and math.isfinite(high - low):
            return low, high
    raise UserError(f"The intensity range is '{text}'. Give the value for black and a higher one for white: 0,4095.")


def describe_range(intensity: Range, gamma: float = 1.0) -> str:
    """Which value is black and which is white."""
    curve = f", with the dark values spread out (gamma {gamma:g})" if gamma != 1 else ""
    return f"{intensity[0]:.10g} is black and {intensity[1]:.10g} is white{curve}"


def shared_full_scale(deep: Mapping[str, Samples], bands: tuple[int, ...] | None) -> float | None:
    """The commonest full scale, unless deeper files only hold the others' values in more bits, as many MR files do."""
    scaled = {id_: samples for id_, samples in deep.items() if samples.full_scale}
    counts = Counter(samples.full_scale or 0.0 for samples in scaled.values())
    brightest = max((high for _, high in _extents(scaled, PixelReading(bands=bands)).values()), default=0.0)
    if not counts or (len(counts) > 1 and brightest <= min(counts)):
        return None
    return max(counts, key=lambda scale: (counts[scale], scale))


def other_depths(images: Mapping[str, Samples], reading: PixelReading) -> Iterator[Notice]:
    """Count the images, given by id, whose values are scaled because they have another number of bits."""
    ranged = {id_: samples for id_, samples in images.items() if not samples.windowed}
    if scaled := [id_ for id_, samples in ranged.items() if reading.gain(samples.full_scale) != 1]:
        text = (
            f"{images_have(len(scaled))} another number of bits than the intensity range is for, so the highest "
            f"possible value is read as {reading.full_scale:.10g}: {listing(scaled, 3)}."
        )
        yield warning("mixed-depths", text, Remedy("Set one range for the values as they are", {"intensity": None}))


def measured_range(deep: Mapping[str, Samples], reading: PixelReading, labels: Labels) -> tuple[Range, float]:
    """The range that covers the usual images and every class, and the gamma that keeps the usual ones visible."""
    extents = _extents(deep, reading)
    floats = any(samples.dtype.startswith("float") for samples in deep.values())
    usual = _span(list(extents.values()) or [(0.0, 1.0)])
    members = defaultdict(list)
    for column, classes in labels.items():
        if not is_bookkeeping(column):
            for id_ in filter(classes.get, extents):
                members[column, classes[id_]].append(extents[id_])
    # A blank frame does not speak for its class, unless all are blank.
    spans = [_span([(low, high) for low, high in found if low < high] or found) for found in members.values()]
    low, high = _rounded(*_hull([usual, *spans]), floats)
    share, gamma = (_rounded(*usual, floats)[1] - low) / (high - low), 1.0
    while 0 < share**gamma < _LEAST_SHARE:
        gamma /= 2
    return (low, high), gamma


def saturation(images: Mapping[str, Samples], reading: PixelReading) -> Iterator[Notice]:
    """Count the images, given by id, of which a part lies outside the reading's range."""
    if not reading.intensity:
        return
    low, high = reading.intensity
    slack = OVERSHOOT * (high - low)
    ceiling = high + slack if reading.intensity == (0, 1) else high
    ranged = {id_: samples for id_, samples in images.items() if reading.intensity_asked or not samples.windowed}
    extents = _extents(ranged, reading)
    if cut := [id_ for id_, (dark, bright) in extents.items() if bright > ceiling or dark < low - slack]:
        text = (
            f"{images_have(len(cut))} saturated parts, which lie outside the intensity range and are plain white or "
            f"black: {listing(cut, 3)}."
        )
        floats = any(images[id_].dtype.startswith("float") for id_ in cut)
        wider = "{:.10g},{:.10g}".format(*_rounded(*_hull(extents.values()), floats))
        tell = info if reading.intensity_asked else warning
        yield tell("saturated", text, Remedy("Cover them too", {"intensity": wider}))


def _extents(images: Mapping[str, Samples], reading: PixelReading) -> dict[str, Range]:
    """The darkest and the brightest part of each image that has any values, over the bands that are shown."""
    extents, bands = {}, reading.bands
    for id_, samples in images.items():
        if samples.extents:
            count = len(samples.extents) if bands else samples.bands
            if found := [extent for band in shown_bands(bands, count) if (extent := samples.extents[band - 1])]:
                (low, high), gain = _hull(found), reading.gain(samples.full_scale)
                extents[id_] = low * gain, high * gain
    return extents


def _hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def _span(extents: list[Range]) -> Range:
    """The range that covers all but the odd ones."""
    lows, highs = np.sort(np.array(extents), axis=0).T
    odd = math.ceil(_ODD_IMAGES * len(lows)) if len(lows) >= _FEWEST_WITH_ODD else 0
    return float(lows[odd]), float(highs[-1 - odd])


def _rounded(low: float, high: float, floats: bool) -> Range:
    """The range widened to round binary numbers, so that it, and the cache, outlast small changes to the data."""
    if low == high:
        low, high = min(low, 0.0), max(high, 0.0) or 1.0
    if floats and low >= -OVERSHOOT and high <= 1 + OVERSHOOT and high - low >= 0.25:
        return 0.0, 1.0  # the convention for floats, unless they would fill too little of it
    if -OVERSHOOT * (high - low) < low < 0:
        low = 0.0
    step = 2.0 ** math.floor(math.log2(high - low))
    if floats:
        return math.floor(low / step) * step, math.ceil(high / step) * step
    return math.floor(low / step) * step, math.ceil((high + 1) / step) * step - 1
