"""The one image loader, for thumbnails and encoders alike."""

import io

import numpy as np
import pillow_heif
from PIL import Image, ImageOps

from fsl_core.data import limits

pillow_heif.register_heif_opener()

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".heic", ".heif")
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF")


class BadImage(Exception):
    """The file cannot be used; the message says why."""


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def decode(content: bytes, at_least: int | None = None) -> Image.Image:
    """An upright RGB image. With `at_least`, a JPEG is decoded at the smallest scale whose sides are that long."""
    image = _open(content)
    try:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types
        raise BadImage(f"truncated or damaged ({error})") from error
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def jpeg(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=92)
    return file.getvalue()


def check(content: bytes) -> None:
    """Raise BadImage for a file that is not whole, decoding it only where nothing cheaper can tell."""
    image = _open(content)
    if image.format in ("JPEG", "MPO") and content.endswith(b"\xff\xd9"):
        return
    if image.format != "PNG":
        decode(content, 1)
        return
    try:
        image.verify()
    except Exception as error:
        raise BadImage(f"truncated or damaged ({error})") from error


def _open(content: bytes) -> Image.Image:
    if not content:
        raise BadImage("empty file")
    too_large = f"more than the limit of {limits.IMAGE_PIXELS:,} pixels"
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadImage(too_large) from error
    except Exception as error:
        raise BadImage("truncated, or not an image in a supported format") from error
    if image.width * image.height > limits.IMAGE_PIXELS:
        raise BadImage(too_large)
    return image


def _to_8_bits(image: Image.Image) -> Image.Image:
    """0–65,535 for integers and 0–1 for floats span black to white; an image outside that is stretched."""
    values = np.asarray(image, dtype=np.float32)
    finite = values[np.isfinite(values)]
    low, high = 0.0, 1.0 if image.mode == "F" else 65535.0
    if finite.size and (finite.min() < low or finite.max() > high):
        low, high = float(finite.min()), float(finite.max())
    scaled = np.nan_to_num((values - low) / ((high - low) or 1.0)).clip(0, 1)
    return Image.fromarray(np.rint(scaled * 255).astype(np.uint8))
