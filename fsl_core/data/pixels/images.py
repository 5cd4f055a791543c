"""The one image loader, for thumbnails and encoders alike."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import msgspec
import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from fsl_core.data import limits
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.scientific import (
    ALPHA_MODES,
    TIFF_SIGNATURES,
    Raster,
    TooLarge,
    alpha_raster,
    is_deep,
    read_raster,
    stacked,
)
from fsl_core.data.reading import AS_STORED, Alpha, PixelReading, Samples

pillow_heif.register_heif_opener()
Image.init()
# A bad file is reported once, by name, and damaged EXIF is no fault of the pixels.
logging.getLogger("PIL").addHandler(logging.NullHandler())
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
# Pillow warns from 89 million pixels on. Our own limit decides, and an image past it is listed.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, limits.IMAGE_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# EPS runs Ghostscript, IPTC may hold an EPS, and WMF is drawn by Windows. Pillow names the others, but has no decoder.
_NEVER = {"EPS", "IPTC", "WMF", "BUFR", "GRIB", "HDF5", "MPEG"}
_FORMATS = tuple(name for name in dict.fromkeys(["JPEG", "PNG", "TIFF", "BMP", *Image.ID]) if name not in _NEVER)
SUFFIXES = {suffix for suffix, name in Image.EXTENSION.items() if name in _FORMATS} | {".mpo", ".btf", ".tf8"}
SUFFIXES |= {".dcm", ".dicom", ".dic", ".ima"}
_BUNDLE = b"fewshot channels\0"
_USUAL_SUFFIXES = {name: suffix for suffix, name in Image.EXTENSION.items()} | {
    "JPEG": ".jpg",
    "MPO": ".jpg",
    "PNG": ".png",
    "TIFF": ".tif",
}
_WITH_ALPHA = {mode: Samples("uint8", len(mode) - 1, alpha=True, ordinary=True) for mode in ALPHA_MODES}
_UNKNOWN = "truncated, or not an image in a supported format"
_EXIF = b"Exif\0\0"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""EXIF's orientation -> what sets the image upright."""


class Frame(msgspec.Struct, frozen=True, array_like=True):
    """An upright image's size, and the EXIF orientation that it was stored with."""

    width: int
    height: int
    orientation: int = 1


def is_image(name: str) -> bool:
    """Whether a file of this name is taken for an image."""
    return name[name.rfind(".") :].lower() in SUFFIXES


def is_dicom(content: bytes) -> bool:
    """Whether a file starts as DICOM does: with the standard's header, or as old ones do, with its first tags."""
    return content[128:132] == b"DICM" or (content[:2] in (b"\2\0", b"\x08\0") and b"1.2.840.10008" in content[:1024])


def bundled(channels: list[bytes]) -> bytes:
    """The files of an image's channels as one, which is read like any other image."""
    return _BUNDLE + msgspec.msgpack.encode(channels)


def channel_of(content: bytes) -> Raster | None:
    """The one band of a grey image; None for an image of several, such as a colour photo."""
    if content.startswith(_BUNDLE):
        return None
    if raster := raster_of(content):
        return raster if raster.values.shape[2] == 1 else None
    opened = _known(_open(content))
    with _decoding():
        # ImageJ saves a channel with a palette that tints it.
        tinted = opened.mode == "P" and opened.format == "TIFF"
        values = np.atleast_3d(np.asarray(opened if tinted else decode(content)))
    return Raster(values[..., :1]) if (values == values[..., :1]).all() else None


def suffix_for(content: bytes) -> str:
    """The extension for an image that has no name."""
    if is_dicom(content):
        return ".dcm"
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            return _USUAL_SUFFIXES.get(str(image.format), ".png")
    except Exception:  # `check` names the fault
        return ".tif" if content.startswith(TIFF_SIGNATURES) else ".png"


def decode(content: bytes, at_least: int | None = None, reading: PixelReading = AS_STORED) -> Image.Image:
    """An upright RGB image. With `at_least`, a JPEG is decoded at the smallest scale whose sides are that long."""
    opened = _open(content)
    with _decoding():
        if raster := _first_page(opened) if reading.version_1 and opened else _raster(content, opened, reading.alpha):
            image = _upright(raster.picture(reading), _raster_orientation(raster, opened))
            shrunk_by = 1.0
        else:
            image, shrunk_by = _ordinary(_known(opened), at_least)
            if reading.includes_8_bits:
                image = Raster(np.asarray(_on_white(image))).picture(reading)
    banner = round(reading.banner / shrunk_by)
    image = _on_white(image)
    return image.crop((0, 0, image.width, image.height - banner)) if 0 < banner < image.height else image


def raster_of(content: bytes, with_alpha: bool = False) -> Raster | None:
    """A scientific image's values; None for an ordinary one, unless it is one `with_alpha`."""
    opened = _open(content)
    with _decoding():
        return _stored(content, opened) or (alpha_raster(content, opened) if with_alpha else None)


def frame_of(content: bytes) -> Frame:
    """The image's upright size and its orientation: from a JPEG's header, or else by decoding it."""
    opened = _open(content)
    orientation = _orientation(opened) if opened else 1
    if not opened or opened.format not in ("JPEG", "MPO"):
        return Frame(*decode(content).size, orientation)
    width, height = opened.size
    return Frame(height, width, orientation) if orientation >= 5 else Frame(width, height, orientation)


def header_of(content: bytes) -> tuple[int, int, str, str]:
    """The stored width and height, the format with its mode, and the camera that the EXIF names, if any."""
    opened, camera = _known(_open(content)), ""
    with suppress(Exception):  # damaged EXIF fails in many ways
        if "exif" in opened.info or opened.format == "TIFF":  # a PNG without any would be decoded in the search
            tags = (opened.getexif().get(tag, "") for tag in (ExifTags.Base.Make, ExifTags.Base.Model))
            camera = " ".join(dict.fromkeys(" ".join(tags).replace("\0", " ").split()))
    return opened.width, opened.height, f"{opened.mode} {opened.format}", camera


def jpeg(image: Image.Image) -> bytes:
    """The image as a file for the browser."""
    file = io.BytesIO()
    image.save(file, "JPEG", quality=92)
    return file.getvalue()


def check(content: bytes) -> Samples | None:
    """What the image stores, or None for plain 8-bit grey or colour.

    Raises BadImage for a file that is not whole, decoding it only where nothing cheaper can tell.
    """
    opened = _open(content)
    if opened and opened.format in ("JPEG", "MPO") and content.endswith(b"\xff\xd9"):
        return None
    with _decoding():
        if opened and opened.format == "PNG" and content[24] < 16:  # the header's bit depth
            opened.verify()
        elif raster := _stored(content, opened):
            return raster.samples
        else:
            _ordinary(_known(opened), 1)
    return _WITH_ALPHA.get(_known(opened).mode)


def _stored(content: bytes, opened: Image.Image | None) -> Raster | None:
    """The values of a scientific image, of DICOM, or of several channels' files; None for an ordinary image."""
    if content.startswith(_BUNDLE):
        files = msgspec.msgpack.decode(memoryview(content)[len(_BUNDLE) :], type=list[bytes])
        if len(channels := [channel for file in files if (channel := channel_of(file))]) < len(files):
            raise BadImage("a file that is named as one of its channels is not grey")
        return stacked(channels)
    if is_dicom(content):
        from fsl_core.data.pixels.dicom import read_dicom  # which imports pydicom

        return read_dicom(content)
    return read_raster(content, opened)


def _raster(content: bytes, opened: Image.Image | None, alpha: Alpha) -> Raster | None:
    """The values of a scientific image, or of an ordinary one whose alpha is to be read as a band."""
    raster = _stored(content, opened)
    if alpha == "transparency":
        return raster
    marked = raster or alpha_raster(content, opened)
    if marked and marked.has_alpha and (alpha == "band" or not marked.is_transparent):
        return replace(marked, has_alpha=False)
    return raster


def _open(content: bytes) -> Image.Image | None:
    """The file as Pillow opens it, or None for DICOM, channels, and a TIFF that Pillow cannot."""
    if not content:
        raise BadImage("empty file")
    if is_dicom(content) or content.startswith(_BUNDLE):
        return None
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise TooLarge from error
    except Exception as error:
        if content.startswith(TIFF_SIGNATURES):
            return None
        if not content.startswith(b"\xff\xd8") or _EXIF not in content:
            raise BadImage(_UNKNOWN) from error
        return _open_past_exif(content)
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise TooLarge
    return image


def _open_past_exif(jpeg: bytes) -> Image.Image:
    """Open a JPEG whose damaged EXIF Pillow gives up on, and keep its orientation, which may be sound."""
    start = jpeg.index(_EXIF)
    length = int.from_bytes(jpeg[start - 2 : start])  # of the segment, with these two bytes
    image = _known(_open(jpeg.replace(_EXIF, bytes(len(_EXIF)))))
    image.info["exif"] = jpeg[start : start + length - 2]
    return image


def _known(image: Image.Image | None) -> Image.Image:
    if image is None:
        raise BadImage(_UNKNOWN)
    return image


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except BadImage:
        raise
    except Exception as error:  # the decoders raise a dozen unrelated types
        raise BadImage(f"truncated or damaged: {error}") from error


def _first_page(image: Image.Image | None) -> Raster | None:
    """The values that a model of format version 1 saw: those of a deep grey image, as Pillow reads it."""
    if not image or not is_deep(image):
        return None
    return Raster(np.asarray(image)[..., None], precision=np.float32)


def _ordinary(image: Image.Image, at_least: int | None) -> tuple[Image.Image, float]:
    """The upright image, and the factor by which it was shrunk."""
    full_width = image.width
    if at_least:
        image.draft("RGB", (at_least, at_least))
    shrunk_by = full_width / image.width
    image.load()
    return _upright(image, _orientation(image)), shrunk_by


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # damaged EXIF fails in many ways, and the pixels are none the worse
        return 1
    return orientation if orientation in _TURNS else 1


def _raster_orientation(raster: Raster, opened: Image.Image | None) -> int:
    """The orientation that is still to be applied. Pillow turns a TIFF as it loads it."""
    return _orientation(opened) if opened and opened.format != "TIFF" else raster.orientation


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
