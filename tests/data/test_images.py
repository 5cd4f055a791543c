import io

import numpy as np
import pytest
from PIL import Image

from fsl_core.data import limits
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.images import check, decode, is_image
from tests.helpers import photo

RAMP = np.tile(np.arange(256, dtype=np.uint8), (4, 1))


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF")]
    + [("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "P"), ("PNG", "RGBA")],
)
def test_formats_and_modes_give_the_same_colour(kind, mode):
    content = saved(Image.new("RGB", (64, 16), (204, 102, 51)).convert(mode), kind)
    check(content)
    image = decode(content)
    assert (image.mode, image.size) == ("RGB", (64, 16))
    np.testing.assert_allclose(image.getpixel((5, 5)), (204, 102, 51), atol=4)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (RAMP, "PNG"),
        (RAMP.astype(np.uint16) * 257, "PNG"),
        ((RAMP.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        (RAMP / np.float32(255), "TIFF"),
        (RAMP * np.float32(7) - 900, "TIFF"),
        (RAMP.astype(np.int32) * 100_000, "TIFF"),
    ],
)
def test_deep_images_are_scaled_not_clipped(values, kind):
    np.testing.assert_array_equal(np.asarray(decode(saved(Image.fromarray(values), kind)))[..., 1], RAMP)


def test_nan_pixels_are_black():
    assert np.asarray(decode(saved(Image.fromarray(np.float32([[np.nan, 1]])), "TIFF")))[0, :, 0].tolist() == [0, 255]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_black_on_transparent_is_black_on_white(mode):
    image = Image.new("RGBA", (2, 1))
    image.putpixel((0, 0), (0, 0, 0, 255))
    assert np.asarray(decode(saved(image.convert(mode))))[0, :, 0].tolist() == [0, 255]


def test_exif_rotation_is_applied():
    upright, exif = photo(size=(30, 20)), Image.Exif()
    exif[0x0112] = 6
    assert decode(saved(upright.transpose(Image.Transpose.ROTATE_90), exif=exif)).tobytes() == upright.tobytes()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF"])
def test_half_a_file_is_refused(kind):
    content = saved(photo(size=(128, 128)), kind)
    with pytest.raises(BadImage, match="truncated"):
        check(content[: len(content) // 2])


def test_a_large_jpeg_is_decoded_small():
    assert decode(saved(photo(size=(2000, 1000)), "JPEG"), 224).size == (500, 250)


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 100)
    with pytest.raises(BadImage, match="limit of 100 pixels"):
        check(saved(photo()))


@pytest.mark.parametrize(
    "suffix", ["avif", "jp2", "j2k", "ppm", "pgm", "pnm", "tga", "pcx", "qoi", "sgi", "dds", "jpe"]
)
def test_whatever_pillow_reads_is_an_image(tmp_path, suffix):
    Image.new("RGB", (16, 16), (90, 90, 90)).save(path := tmp_path / f"1.{suffix}")
    assert is_image(path.name.upper())
    assert check(path.read_bytes()) is None
    np.testing.assert_allclose(decode(path.read_bytes()).getpixel((5, 5)), 90, atol=3)


def test_postscript_is_never_run():
    assert not any(map(is_image, ["a.eps", "a.ps", "a.pdf", "a.wmf", "a.h5", "a.mpg", "png"]))
    with pytest.raises(BadImage, match="not an image in a supported format"):
        decode(saved(photo(), "EPS"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_damaged_exif_never_costs_the_image(kind):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "maker", 0x011A: 72.0, 0x0128: 2})
    exif.get_ifd(0x8769)[0x9003] = "2020:01:01 00:00:00"
    whole = exif.tobytes()
    for place in range(6, len(whole)):
        for damaged in (whole[:place], *(whole[:place] + byte + whole[place + 1 :] for byte in (b"\xff", b"\x02"))):
            content = saved(Image.new("RGB", (6, 4)), kind, exif=damaged)
            check(content)
            assert sorted(decode(content).size) == [4, 6]
