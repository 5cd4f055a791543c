"""Images of more than 8 bits, or of channels other than red, green and blue: their values, and how they are shown."""

import io
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from fsl_core.data import limits
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.measuring import blocks_of, extents_of, is_transparency
from fsl_core.data.reading import AS_STORED, PixelReading, Range, Samples

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
ALPHA_MODES = ("LA", "RGBA")
OVERSHOOT = 0.1
"""The share of a range by which noise may pass 0, or 1 in floats, without moving that end."""
DARKEST_LEVELS = 8  # floats that stay below this are more likely 0 to 1, overshot, than 0 to 255
_NO_DATA = 42113  # GDAL's tag
_TAG = ExifTags.Base
_MOST_TRAILING_BANDS = 32  # a last axis that is longer is taken for the image's width
SENTINEL_2_BANDS = (12, 13)  # with and without the cirrus band; red, green and blue are 4, 3 and 2

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # a bad file is reported once, by name


class TooLarge(BadImage):
    """The file's header promises more than the limits allow."""

    def __str__(self) -> str:
        return f"more than the limit of {limits.IMAGE_PIXELS:,} pixels, or {limits.RASTER_BYTES:,} bytes of them"


@dataclass(frozen=True, eq=False)
class Raster:
    """A scientific image's values."""

    values: np.ndarray  # [height, width, band]
    no_data: float | None = None
    orientation: int = 1
    inverted: bool = False
    """Whether the lowest value is white, as in some radiographs."""
    has_alpha: bool = False
    stack: bool = False
    precision: type | None = None
    """The floats to compute in, where they are not to be the smallest that hold the values."""
    ordinary: bool = False
    """Whether it is 8-bit grey or colour after all."""
    window: np.ndarray | None = None  # [height, width]
    """From 0 to 1, how the file itself says to show each pixel."""
    full_range: Range | None = None
    """What its bits could hold, where the file says so."""
    origin: tuple[str, str] | None = None
    full_scale: float | None = None
    """These two are as in Samples."""

    @property
    def samples(self) -> Samples:
        """Its type, its bands and how bright they are."""
        extents = extents_of(self._floats(blocks_of(self.values))) if self._is_deep else ()
        kind = (self.values.dtype.name, self._band_count, self.stack, self.has_alpha, self.ordinary)
        return Samples(*kind, self.window is not None, extents, self.origin, self.full_scale)

    @property
    def is_opaque(self) -> bool:
        """Whether its last band hides nothing."""
        return bool(self.values[..., -1].min() == _full_scale(self.values.dtype))

    @property
    def is_transparent(self) -> bool:
        """Whether its last band looks like transparency."""
        return is_transparency(self.values, _full_scale(self.values.dtype))

    @property
    def _is_deep(self) -> bool:
        return self.values.dtype != np.uint8

    @property
    def _band_count(self) -> int:
        return self.values.shape[2] - self.has_alpha

    def measurements(self, bands: tuple[int, ...] | None) -> np.ndarray:
        """The bands that are shown [height, width, 1 to 3], as floats with NaN where there is no data."""
        return self._floats(self.values[..., [band - 1 for band in shown_bands(bands, self._band_count)]])

    def _floats(self, stored: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            shown = stored.astype(self.precision or np.result_type(stored.dtype, np.float32))
            if self.no_data is not None:
                # Tools round the lowest float32 as they write it into the tag.
                tolerance = 1e-5 if abs(self.no_data) > 1e30 else 0
                shown[np.isclose(shown, shown.dtype.type(self.no_data), rtol=tolerance, atol=0)] = np.nan
        return shown

    def picture(self, reading: PixelReading) -> Image.Image:
        """The image in 8-bit RGB or RGBA, not yet turned upright. Where there is no data it is black."""
        levels = _levels(self._shares(AS_STORED if self.ordinary and not reading.includes_8_bits else reading))
        planes = [levels[..., band] for band in range(levels.shape[2])]
        if len(planes) == 1:
            planes *= 3
        if len(planes) == 2:
            planes.append(np.zeros_like(planes[0]))
        if self.has_alpha:
            planes.append(_levels(self.values[..., -1] / _full_scale(self.values.dtype)))
        return Image.fromarray(np.dstack(planes))

    def _shares(self, reading: PixelReading) -> np.ndarray:
        """The bands that are shown [height, width, 1 to 3], with 0 for black and 1 for white."""
        shown = self.measurements(reading.bands)
        if self.window is not None and not reading.intensity_asked:
            return np.where(np.isnan(shown), np.nan, self.window[..., None])
        if self._is_deep:
            shown = shown * reading.gain(self.full_scale)
            given = reading.intensity or self.full_range
            low, high = given or _range_of_type(shown, self.values.dtype, reading.version_1)
        else:
            low, high = (reading.includes_8_bits and reading.intensity) or (0.0, 255.0)
        with np.errstate(over="ignore"):
            shares = (shown - low) / ((high - low) or 1.0)
        if self._is_deep and reading.gamma != 1:
            shares = shares.clip(0, 1) ** reading.gamma
        return 1 - shares if self.inverted else shares


def default_bands(count: int) -> tuple[int, ...]:
    """The first three, or the true colours of a satellite whose number of bands gives it away."""
    return (4, 3, 2) if count in SENTINEL_2_BANDS else (1, 2, 3)[:count]


def stacked(channels: Sequence[Raster]) -> Raster:
    """One image of several that have one band each. Smaller ones, such as a satellite's coarser bands, are enlarged."""
    height, width = max(channel.values.shape[:2] for channel in channels)
    if len(channels) * height * width * max(channel.values.itemsize for channel in channels) > limits.RASTER_BYTES:
        raise TooLarge
    planes = []
    for channel in channels:
        rows, columns = channel.values.shape[:2]
        if not math.isclose(rows / columns, height / width, rel_tol=0.01):
            raise BadImage("its channels' files differ in shape")
        if (rows, columns) == (height, width):
            planes.append(channel.values)
        else:
            planes.append(channel.values[np.arange(height) * rows // height][:, np.arange(width) * columns // width])
    first = channels[0]
    return Raster(np.dstack(planes), first.no_data, first.orientation, stack=first.stack, origin=first.origin)


def shown_bands(bands: tuple[int, ...] | None, count: int) -> tuple[int, ...]:
    """The chosen bands, if an image of `count` has them, or else its default ones."""
    return bands if bands and max(bands) <= count else default_bands(count)


def read_raster(content: bytes, image: Image.Image | None) -> Raster | None:
    """The values, or None for an ordinary image. `image` is the file as Pillow opened it, if it could."""
    if image is None:
        return _tiff(content)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _opened_tiff(content, image)
    if (values := _deep_colours(content, image)) is not None:
        return Raster(values, has_alpha=values.shape[2] in (2, 4))
    return Raster(np.asarray(image)[..., None]) if is_deep(image) else None


def alpha_raster(content: bytes, image: Image.Image | None) -> Raster | None:
    """The values of an ordinary image with alpha, as they are stored; None if it has no alpha."""
    if not image or image.mode not in ALPHA_MODES:
        return None
    # Pillow divides a TIFF's colours by its alpha, where that is marked as premultiplied.
    raster = _tiff(content, ordinary=True) if image.format == "TIFF" else Raster(np.asarray(image))
    return raster and replace(raster, has_alpha=True)


def is_deep(image: Image.Image) -> bool:
    """Whether Pillow holds more than 8 bits for each value."""
    return image.mode[0] in "IF"


def _levels(shares: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)


def _full_scale(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def _range_of_type(values: np.ndarray, dtype: np.dtype, version_1: bool) -> Range:
    """0 to 65,535 for integers and 0 to 1 for floats, or the image's own range where it lies outside that.

    Since version 1 of the model format, floats may overshoot, and a type of 32 bits or more may hold 8-bit levels.
    """
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    full = 1.0 if dtype.kind == "f" else 65535.0
    if not version_1 and dtype.kind == "f" and low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return 0.0, 1.0
    if not version_1 and dtype.itemsize >= 4 and low >= 0 and DARKEST_LEVELS < high <= 255:
        return 0.0, 255.0
    return (low, high) if low < 0 or high > full else (0.0, full)


def _deep_colours(content: bytes, image: Image.Image) -> np.ndarray | None:
    """The values of a colour image of more than 8 bits, of which Pillow would keep only the upper 8."""
    if image.format == "PNG" and content[24] == 16 and not is_deep(image):  # the header's bit depth
        import imagecodecs

        return imagecodecs.png_decode(content)
    if image.format == "JPEG2000" and len(image.getbands()) > 1:
        depth = content[content.index(b"\xff\x4f\xff\x51") + 42] % 128 + 1  # the first component's, in the SIZ segment
        if depth > 8:
            import imagecodecs

            return imagecodecs.jpeg2k_decode(content)
    if image.format == "PPM" and image.mode == "RGB":
        codec, _, offset, arguments = image.tile[0]  # type: ignore[attr-defined]
        if codec == "ppm" and arguments[-1] > 255:
            shape = (image.height, image.width, 3)
            return np.frombuffer(content, ">u2", math.prod(shape), offset).reshape(shape)
    return None


def _opened_tiff(content: bytes, image: TiffImagePlugin.TiffImageFile) -> Raster | None:
    """A TIFF's values, from Pillow where it reads them all, as it is quicker, and otherwise from tifffile."""
    tags = image.tag_v2
    # ImageJ may describe only the first of a stack's pages.
    description = str(tags.get(_TAG.ImageDescription))
    paged = image.is_animated or "\nimages=" in description
    if image.mode in ("1", "P", "PA", "CMYK", "LAB") and "\nchannels=" not in description:
        return None
    if paged or tags.get(_TAG.SamplesPerPixel, 1) != len(image.getbands()):
        return _tiff(content)
    if max(tags.get(_TAG.BitsPerSample, (1,))) <= 8:
        return None
    if image.mode in ("I;16", "F") and tags.get(_TAG.PhotometricInterpretation) == 1 and tags.prefix == b"II":
        return Raster(np.asarray(image)[..., None], _no_data(tags.get(_NO_DATA)))
    return _tiff(content)


def _tiff(content: bytes, ordinary: bool = False) -> Raster | None:
    """The values; None for an ordinary image, unless those of an `ordinary` one are asked for too."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(content)) as file:
        series = file.series[0]
        page = series.keyframe
        # Pages that were written one by one are each a series.
        alike = [other for other in file.series if (other.shape, other.dtype) == (series.shape, series.dtype)]
        parts = alike if series.axes == "YX" else [series]
        if len(parts) * series.nbytes > limits.RASTER_BYTES or page.imagewidth * page.imagelength > limits.IMAGE_PIXELS:
            raise TooLarge
        axes = "CYX" if len(parts) > 1 else _named_axes(series.axes, series.shape)
        one_band = not set(axes) - set("YX")
        colour = page.photometric != tifffile.PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 1
        alpha = bool(page.extrasamples) and page.extrasamples[-1] != tifffile.EXTRASAMPLE.UNSPECIFIED
        if not ordinary and page.bitspersample <= 8 and (one_band or (colour and page.samplesperpixel - alpha == 3)):
            return None
        arrays = [part.asarray(maxworkers=1) for part in parts]
        values = _as_bands(np.stack(arrays) if len(parts) > 1 else arrays[0], axes)
        if values.dtype.kind not in "uif":
            raise ValueError(f"its values are {values.dtype}")
        return Raster(
            values,
            _no_data(page.tags.valueof(_NO_DATA)),
            int(page.tags.valueof(_TAG.Orientation.value, 1)),
            inverted=page.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
            # Writers mark any fourth band as alpha. A real one is opaque somewhere.
            has_alpha=alpha and bool(values[..., -1].max() == _full_scale(values.dtype)),
            stack=bool(set(axes) - set("YXC")),
        )


def _named_axes(axes: str, shape: tuple[int, ...]) -> str:
    """tifffile's letters, with C for whatever holds bands: samples, channels, or else pages that are not described."""
    if axes == "QYX" and shape[2] <= _MOST_TRAILING_BANDS and shape[2] < min(shape[:2]):
        return "YXC"  # an array [height, width, band] that was written as it stood
    named = axes.replace("S", "C")
    return named if "C" in named else named.replace("I", "C").replace("Q", "C")


def _as_bands(values: np.ndarray, axes: str) -> np.ndarray:
    """The values [height, width, band] at the first time, with the brightest over all depths."""
    for position in reversed(range(len(axes))):
        if axes[position] not in "YXC":
            values = values.max(position) if axes[position] == "Z" else values.take(0, position)
    kept = [axis for axis in axes if axis in "YXC"]
    values = np.moveaxis(values, (kept.index("Y"), kept.index("X")), (0, 1))
    return values.reshape(*values.shape[:2], -1)


def _no_data(text: object) -> float | None:
    try:
        return float(str(text).strip("\0").replace(",", "."))
    except ValueError:
        return None
