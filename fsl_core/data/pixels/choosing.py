"""Choose one way of reading pixels for a whole data set: what alpha means, the bands, and the intensity range."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from fsl_core.base.errors import UserError, images_have, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.files import Scanned
from fsl_core.data.pixels.findings import Findings
from fsl_core.data.pixels.images import raster_of
from fsl_core.data.pixels.intensity import (
    describe_range,
    measured_range,
    other_depths,
    parse_intensity,
    saturation,
    shared_full_scale,
)
from fsl_core.data.pixels.scientific import default_bands
from fsl_core.data.reading import Alpha, PixelReading, Samples
from fsl_core.data.sources.source import Source
from fsl_core.specs.data import DataSpec, Labels

_SAMPLE = 24  # images: those of the smallest digests, so that a few more files seldom change which
_CLEAR_MAJORITY = 0.75
_TRUE_COLOURS = ("b4", "b3", "b2")


def choose_reading(
    source: Source, files: Mapping[str, Scanned], labels: Labels, spec: DataSpec, cache_dir: Path
) -> tuple[PixelReading, list[Notice]]:
    """The reading that the spec asks for, completed from the files, and notices of what was chosen."""
    asked_range, asked_bands = parse_intensity(spec.intensity), parse_bands(spec.bands)
    images = {id_: file.samples for id_, file in files.items() if file.samples}
    marked = {files[id_].content: id_ for id_, samples in images.items() if samples.alpha}
    if "alpha" in spec.no_guess:
        alpha: Alpha = "transparency"
    elif asked_bands and any(max(asked_bands) == images[id_].bands + 1 > 3 for id_ in marked.values()):
        alpha = "band"
    else:
        alpha = _alpha_meaning(source, marked, cache_dir) if marked else "either"
    reading = PixelReading(asked_range, alpha=alpha, channels=source.channels)
    reading = replace(reading, intensity_asked=bool(asked_range), bands_asked=bool(asked_bands))

    stacks = sum(samples.stack for samples in images.values())
    images = {id_: kind for id_, kind in images.items() if not kind.ordinary or (kind.alpha and alpha == "band")}
    counts = Counter(map(reading.band_count, images.values()))
    count = max(counts, key=lambda count: (count > 1, counts[count], count), default=3)  # the commonest but for grey
    if files and asked_bands and max(asked_bands) > count:
        remedy = Remedy(f"Give bands from 1 to {count}", {"bands": None})
        raise UserError(f"There is no band {max(asked_bands)} in images of {count}.", remedy)
    bands = asked_bands or _true_colours(source.channels) or (default_bands(count) if images and count > 1 else None)
    deep = {id_: samples for id_, samples in images.items() if samples.deep and (asked_range or not samples.windowed)}
    includes_8_bits = bool((asked_range and not deep) or (asked_bands and not images))
    reading = replace(reading, bands=bands, includes_8_bits=includes_8_bits)
    if deep and not asked_range:
        reading = replace(reading, full_scale=shared_full_scale(deep, bands))
        intensity, gamma = measured_range(deep, reading, labels)
        reading = replace(reading, intensity=intensity, gamma=gamma)

    notices = [*_alpha_notices(alpha, len(marked)), *_range_notices(reading, len(deep)), *saturation(deep, reading)]
    if bands:
        text = f"The images have {count} bands or channels: {describe_bands(bands)}."
        notices.append(info("bands", text, Remedy("Choose others", {"bands": None})))
    if stacks:
        shown = "each shows its first frame or time, and in a TIFF its brightest depth at each pixel"
        notices.append(info("stacks", f"{images_have(stacks)} several frames, times or depths: {shown}."))
    return reading, [*notices, *_mixtures(sorted(counts), deep), *other_depths(deep, reading)]


def describe_bands(bands: tuple[int, ...]) -> str:
    """Which band is which colour."""
    if len(bands) == 1:
        return f"{bands[0]} is shown, as grey"
    colours = "red and green" if len(bands) == 2 else "red, green and blue"
    return f"{listing(bands[:-1])} and {bands[-1]} are shown, as {colours}"


def parse_bands(text: str | None) -> tuple[int, ...] | None:
    """The bands in the text `A,B,C`."""
    if not text:
        return None
    with suppress(ValueError):
        bands = tuple(map(int, text.split(",")))
        if len(bands) <= 3 and min(bands) >= 1:
            return bands
    raise UserError(f"The bands are '{text}'. Give up to three numbers, counted from 1, such as 4,3,2.")


def _true_colours(channels: tuple[str, ...]) -> tuple[int, ...] | None:
    """Where the channels are a satellite's, the places of its bands 4, 3 and 2, which are red, green and blue."""
    names = [name.replace("b0", "b") for name in channels]
    return tuple(names.index(name) + 1 for name in _TRUE_COLOURS) if set(_TRUE_COLOURS) <= set(names) else None


def _alpha_meaning(source: Source, marked: Mapping[str, str], cache_dir: Path) -> Alpha:
    """What a sample of the images with alpha (digest -> id) uses it for. Those that are all opaque have no say."""
    sample = heapq.nsmallest(_SAMPLE, marked)
    findings = Findings(cache_dir, "alpha", 1, sample)
    if known := findings.load(Alpha):
        return known
    votes = []
    for content in sample:
        with suppress(OSError, BadImage):
            if (raster := raster_of(source.read(marked[content]), with_alpha=True)) and not raster.is_opaque:
                votes.append(raster.is_transparent)
    meaning: Alpha = "either"
    if sum(votes) >= _CLEAR_MAJORITY * len(votes):
        meaning = "transparency"
    elif votes.count(False) >= _CLEAR_MAJORITY * len(votes):
        meaning = "band"
    findings.save(meaning)
    return meaning


def _alpha_notices(alpha: Alpha, marked: int) -> Iterator[Notice]:
    if marked and alpha != "transparency":
        where = "It holds" if alpha == "band" else "In some it holds"
        text = (
            f"{images_have(marked)} a last band that is marked as transparency (alpha). {where} measurements, such "
            "as infrared, and is read as a band."
        )
        yield info("alpha-band", text, Remedy("Take it for transparency", {"no_guess": "alpha"}))


def _range_notices(reading: PixelReading, deep: int) -> Iterator[Notice]:
    if reading.intensity:
        what = f"{images_have(deep)} more than 8 bits. In all of them" if deep else "In all images"
        how = "as was asked" if reading.intensity_asked else "judging by their values"
        remedies = [] if reading.intensity_asked else [Remedy("Set the range", {"intensity": None})]
        yield info("intensity", f"{what}, {describe_range(reading.intensity, reading.gamma)}, {how}.", *remedies)


def _mixtures(counts: list[int], deep: Mapping[str, Samples]) -> Iterator[Notice]:
    """Warnings of images that one reading may not suit alike. `counts` are their numbers of bands."""
    remedy = Remedy("Leave some files out", {"exclude": None})
    if len(counts) > 1:
        text = (
            f"The images differ in their number of bands ({listing(counts)}), so a colour may not mean the same in "
            "all. One that lacks a chosen band shows its first ones."
        )
        yield warning("mixed-bands", text, remedy)
    if len({samples.dtype.startswith("float") for samples in deep.values()}) > 1:
        text = (
            "Some images hold integers and others floats, and one intensity range is used for both. If their scales "
            "differ, convert them to one."
        )
        yield warning("mixed-types", text, remedy)
