"""Choose one intensity range and one set of bands for a whole data set, since brightness may be the class."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.errors import UserError, images_have, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.storage import fingerprint, write_bytes
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.files import Scanned
from fsl_core.data.pixels.images import raster_of
from fsl_core.data.pixels.scientific import Samples, default_bands
from fsl_core.data.reading import PixelReading
from fsl_core.data.sources.source import Source
from fsl_core.specs.data import DataSpec

Range = tuple[float, float]

_SAMPLE = 100  # images: those of the smallest digests, so that a few more files seldom change which
_BLOCKS = 256  # along each side of an image, at most, are measured
_TAIL = 0.02  # of an image's pixels are too many to be faults of the sensor
_ODD_IMAGES = 0.05  # of the sample may be overexposed or blank, and are passed over at either end
_OVERSHOOT = 0.1  # of the range, by which noise may pass 0, or 1 in floats, without moving that end
_USUAL_NO_DATA = (-9999, -32768)  # often used without being declared, as is float32's lowest value
_LOWEST = -1e30


def choose_reading(
    source: Source, files: Mapping[str, Scanned], spec: DataSpec, cache_dir: Path
) -> tuple[PixelReading, list[Notice]]:
    """The reading that the spec asks for, completed from the files, and notices of what was chosen."""
    kinds = Counter(file.samples for file in files.values() if file.samples)
    deep = {id_: file for id_, file in files.items() if file.samples and file.samples.deep} if kinds else {}
    asked_range = parse_intensity(spec.intensity)
    asked_bands = parse_bands(spec.bands)
    count = _commonest_band_count(kinds)
    if asked_bands and max(asked_bands) > count:
        remedy = Remedy(f"Give bands from 1 to {count}", {"bands": None})
        raise UserError(f"There is no band {max(asked_bands)} in images of {count}.", remedy)
    bands = asked_bands or (default_bands(count) if kinds and count > 1 else None)
    includes_8_bits = bool((asked_range and not deep) or (asked_bands and not kinds))

    notices, intensity = [], asked_range
    if deep and not asked_range:
        intensity = _measured_range(source, deep, bands, cache_dir)
    if intensity:
        what = f"{images_have(len(deep))} more than 8 bits. In all of them" if deep else "In all images"
        how = "as was asked" if asked_range else "judging by a sample"
        remedies = [] if asked_range else [Remedy("Set the range", {"intensity": None})]
        notices.append(info("intensity", f"{what}, {describe_range(intensity)}, {how}.", *remedies))
    if bands:
        text = f"The images have {count} bands or channels: {describe_bands(bands)}."
        notices.append(info("bands", text, Remedy("Choose others", {"bands": None})))
    if stacks := sum(number for samples, number in kinds.items() if samples.stack):
        shown = "each shows its first time, and its brightest depth at each pixel"
        notices.append(info("stacks", f"{images_have(stacks)} several times or depths: {shown}."))
    return PixelReading(intensity, bands, includes_8_bits), [*notices, *_mixtures(kinds)]


def describe_range(intensity: Range) -> str:
    """Which value is black and which is white."""
    return f"{intensity[0]:.10g} is black and {intensity[1]:.10g} is white"


def describe_bands(bands: tuple[int, ...]) -> str:
    """Which band is which colour."""
    if len(bands) == 1:
        return f"{bands[0]} is shown, as grey"
    colours = "red and green" if len(bands) == 2 else "red, green and blue"
    return f"{listing(bands[:-1])} and {bands[-1]} are shown, as {colours}"


def parse_intensity(text: str | None) -> Range | None:
    """The range in the text `LOW,HIGH`."""
    if not text:
        return None
    with suppress(ValueError):
        low, high = map(float, text.split(","))
        if low < high and math.isfinite(high - low):
            return low, high
    raise UserError(f"The intensity range is '{text}'. Give the value for black and a higher one for white: 0,4095.")


def parse_bands(text: str | None) -> tuple[int, ...] | None:
    """The bands in the text `A,B,C`."""
    if not text:
        return None
    with suppress(ValueError):
        bands = tuple(map(int, text.split(",")))
        if len(bands) <= 3 and min(bands) >= 1:
            return bands
    raise UserError(f"The bands are '{text}'. Give up to three numbers, counted from 1, such as 4,3,2.")


def _commonest_band_count(kinds: Counter[Samples]) -> int:
    """The number of bands that most images have, leaving grey ones aside. Ordinary images have three."""
    counts: Counter[int] = Counter()
    for samples, number in kinds.items():
        counts[samples.bands] += number
    return max(counts, key=lambda count: (count > 1, counts[count], count), default=3)


def _mixtures(kinds: Counter[Samples]) -> Iterator[Notice]:
    """Warnings of images that one reading may not suit alike."""
    remedy = Remedy("Leave some files out", {"exclude": None})
    if len(counts := sorted({samples.bands for samples in kinds})) > 1:
        text = (
            f"The images differ in their number of bands ({listing(counts)}), so a colour may not mean the same in "
            "all. One that lacks a chosen band shows its first ones."
        )
        yield warning("mixed-bands", text, remedy)
    if len({samples.dtype.startswith("float") for samples in kinds if samples.deep}) > 1:
        text = (
            "Some images hold integers and others floats, and one intensity range is used for both. If their scales "
            "differ, convert them to one."
        )
        yield warning("mixed-types", text, remedy)


def _measured_range(source: Source, deep: Mapping[str, Scanned], bands: tuple[int, ...] | None, cache: Path) -> Range:
    by_content = {file.content: id_ for id_, file in deep.items()}
    sample = heapq.nsmallest(_SAMPLE, by_content)
    path = cache / "scans" / f"{fingerprint('intensity', 1, sample, bands)}.json"
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Range)
    ranges: list[Range] = []
    floats = False
    for content in sample:
        with suppress(OSError, BadImage):
            if raster := raster_of(source.read(by_content[content])):
                floats |= raster.values.dtype.kind == "f"
                values = raster.measurements(bands)
                values[np.isin(values, _USUAL_NO_DATA) | (values < _LOWEST)] = np.nan
                ranges += filter(None, [_range_of(values)])
    lows, highs = np.sort(np.array(ranges or [(0.0, 1.0)]), axis=0).T
    odd = math.ceil(_ODD_IMAGES * len(lows)) if len(lows) >= 8 else 0  # among fewer, each may be a class
    found = _rounded(float(lows[odd]), float(highs[-1 - odd]), floats)
    with suppress(UserError):  # looking at data needs no room on the disk
        write_bytes(path, msgspec.json.encode(found))
    return found


def _range_of(values: np.ndarray) -> Range | None:
    """The darkest and brightest parts of an image [height, width, band], without hot or dead pixels.

    The medians of 3 × 3 blocks keep a small bright object, and the quantiles keep fine texture.
    """
    side = min(3, *values.shape[:2])
    windows = np.lib.stride_tricks.sliding_window_view(values, (side, side), axis=(0, 1))
    down, across = (math.ceil(length / _BLOCKS) for length in windows.shape[:2])
    blocks = windows[::down, ::across].reshape(-1, side * side)
    finite = np.isfinite(blocks)
    if not finite.any():
        return None
    candidates = np.concatenate(
        [np.median(blocks[finite.all(1)], axis=1), np.quantile(blocks[finite], [_TAIL, 1 - _TAIL], method="nearest")]
    )
    return float(candidates.min()), float(candidates.max())


def _rounded(low: float, high: float, floats: bool) -> Range:
    """The range widened to round binary numbers, so that it, and the cache, outlast small changes to the data."""
    if low == high:
        low, high = min(low, 0.0), max(high, 0.0) or 1.0
    if floats and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT and high - low >= 0.25:
        return 0.0, 1.0  # the convention for floats, unless they would fill too little of it
    if -_OVERSHOOT * (high - low) < low < 0:
        low = 0.0
    step = 2.0 ** math.floor(math.log2(high - low))
    if floats:
        return math.floor(low / step) * step, math.ceil(high / step) * step
    return math.floor(low / step) * step, math.ceil((high + 1) / step) * step - 1
