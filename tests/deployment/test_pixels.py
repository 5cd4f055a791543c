"""The sample's readers and the front of the graph, against the one image loader."""

import io
import json
import runpy
import sys

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from onnx import helper
from PIL import Image

from fsl_core.classifier.onnx import sample, wrapping
from fsl_core.data.pixels.images import bundled, decode
from fsl_core.data.reading import VERSION_1, PixelReading

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (40, 50, 13), np.uint8)
DEEP = RNG.integers(0, 4096, (40, 50, 13), np.uint16)
CUT_OUT = np.where(BYTES[..., :1] > 100, 255, BYTES[..., :1])
FLOATS = np.where(BYTES[..., 0] > 5, DEEP[..., 0] / 4000, np.nan).astype(np.float32)
TURNED = Image.Exif()
TURNED[0x0112] = 6


def saved(image, kind="PNG", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def tiff(values, photometric="minisblack", **options):
    tifffile.imwrite(file := io.BytesIO(), values, photometric=photometric, **options)
    return file.getvalue()


BY_PILLOW = {
    "colour": saved(BYTES[..., :3]),
    "grey": saved(BYTES[..., 0]),
    "turned": saved(BYTES[..., :3], "JPEG", exif=TURNED),
    "turned TIFF": saved(BYTES[..., :3], "TIFF", exif=TURNED),
    "CMYK": saved(Image.fromarray(BYTES[..., :3]).convert("CMYK"), "JPEG"),
    "one bit": saved(BYTES[..., 0] > 99),
    "palette": saved(Image.fromarray(BYTES[..., :3]).quantize(9), transparency=2),
    "cut out": saved(np.dstack([BYTES[..., 1:4], CUT_OUT])),
    "grey cut out": saved(np.dstack([BYTES[..., 1], CUT_OUT])),
    "faint drawing": saved(np.dstack([0 * BYTES[..., :3], BYTES[..., 0] // 2])),
    "faint on nothing": saved(BYTES[..., :4] // 2 * (BYTES[..., 5:6] > 200)),
    "infrared as alpha": saved(BYTES[..., :4]),
    "two bands": saved(BYTES[..., :2]),
    "16 bits": saved(DEEP[..., 0]),
    "big-endian": tiff(DEEP[..., 0], byteorder=">"),
    "floats": tiff(FLOATS),
    "float levels": tiff(FLOATS * 200),
    "wide floats": tiff(FLOATS * 9000 - 500),
    "32 bits": tiff(BYTES[..., 0].astype(np.int32)),
}
SCIENTIFIC = {
    "16-bit colour": imagecodecs.png_encode(DEEP[..., :3].copy()),
    "16-bit cut out": imagecodecs.png_encode(np.dstack([DEEP[..., :3], CUT_OUT * np.uint16(257)])),
    "16-bit colour TIFF": tiff(DEEP[..., :3], "rgb"),
    "four bands": tiff(BYTES[..., :4], planarconfig="contig"),
    "Sentinel-2": tiff(DEEP, planarconfig="contig"),
    "pages": tiff(DEEP.transpose(2, 0, 1)[:2]),
    "depths": tiff(DEEP[..., :6].transpose(2, 0, 1).reshape(3, 2, 40, 50), imagej=True, metadata={"axes": "ZCYX"}),
    "no data": tiff(DEEP[..., 0] | 4000, extratags=[(42113, "s", 0, "4000")]),
}
READINGS = [
    PixelReading(),
    PixelReading(alpha="either"),
    PixelReading((100, 3000), (3, 1), gamma=0.5, alpha="band"),
    PixelReading((10, 90), None, True),
    PixelReading(None, (2,), True, alpha="either"),
]


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Gives a sample's names, for a file that only reads pixels. `pictured` runs one of its readers and the file."""

    def load(reading, scientific=True, dicom=False, channels=False, boxes=False):
        file = wrapping._front(reading, {"pixels": 32})
        about = {"side": 999, "margin": 0.1, "channels": "abc", "intensity": reading.intensity}
        about["windows"] = not reading.intensity_asked
        about["dicom_scale"] = reading.full_scale
        helper.set_model_props(file, {key: json.dumps(value) for key, value in about.items()})
        (tmp_path / "m.onnx").write_bytes(file.SerializeToString())
        (tmp_path / "m.py").write_text(sample._rendered("m.onnx", scientific, dicom, channels, boxes))
        monkeypatch.setattr(sys, "argv", [str(tmp_path / "m.py")])
        names = runpy.run_path(str(tmp_path / "m.py"))

        def pictured(content, reader="read", ending="", output="picture"):
            files = content if isinstance(content, list) else [content]
            for number, one in enumerate(files):
                (tmp_path / str(number)).write_bytes(one)
            inputs = names[reader](",".join(str(tmp_path / str(number)) for number in range(len(files))) + ending)
            return names["session"].run([output], {"image": names["NO_IMAGE"], **inputs})[0]

        return pictured

    return load


def check(found, wanted, case):
    assert found.shape == np.shape(wanted), case
    errors = np.abs(found - np.asarray(wanted))
    assert errors.max() <= 1 and errors.mean() < 0.02, case


@pytest.mark.parametrize("reading", READINGS)
def test_every_kind_of_image_becomes_what_predict_sees(program, reading):
    pictured = program(reading)
    for case, content in (BY_PILLOW | SCIENTIFIC).items():
        check(pictured(content), decode(content, None, reading), case)


@pytest.mark.parametrize("reading", [PixelReading(alpha="either"), VERSION_1])
def test_the_plain_sample_refuses_what_pillow_would_misread(program, reading):
    pictured = program(reading, scientific=False)
    for case, content in BY_PILLOW.items():
        check(pictured(content), decode(content, None, reading), case)
    for content in SCIENTIFIC.values():
        with pytest.raises((ValueError, OSError)):
            pictured(content)


def test_an_image_without_the_models_band_is_refused(program):
    reading = PixelReading((0, 4095), (8, 4, 3))
    pictured = program(reading)
    check(pictured(SCIENTIFIC["Sentinel-2"]), decode(SCIENTIFIC["Sentinel-2"], None, reading), "Sentinel-2")
    with pytest.raises(Exception, match="out of data bounds"):
        pictured(BY_PILLOW["colour"])


def test_resizing_is_pillows(program):
    pictured = program(PixelReading())
    for shape in [(1, 1), (32, 32), (32, 50), (7, 400), (333, 32), (480, 640)]:
        image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
        check(
            pictured(saved(image, "BMP"), output="pixels")[0], image.resize((32, 32), Image.Resampling.BICUBIC), shape
        )


def test_a_box_has_its_margin(program):
    found = program(PixelReading(), boxes=True)(BY_PILLOW["colour"], "read_box", "#1_10_31_30")
    check(found, BYTES[8:32, 0:34, :3], "box")


@pytest.mark.parametrize("values", [BYTES, DEEP])
def test_the_files_of_channels_make_one_image(program, values):
    reading, files = PixelReading((0, 4095), (3, 2, 1)), [saved(values[..., band]) for band in range(3)]
    pictured = program(reading, channels=True)
    check(pictured(files, "read_channels"), decode(bundled(files), None, reading), "channels")
    with pytest.raises(ValueError, match="a grey file for each"):
        pictured(files[:2], "read_channels")


def dicom(photometric, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    file.set_pixel_data(DEEP[..., 0], photometric, 12)
    file.update(tags)
    file.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


@pytest.mark.parametrize(
    "reading",
    [
        PixelReading(),
        PixelReading((0, 3000)),
        PixelReading((0, 99), intensity_asked=True),
        PixelReading((0, 50000), full_scale=65535),
    ],
)
def test_dicom(program, reading):
    pictured = program(reading, dicom=True)
    rescale, window = (
        {"RescaleSlope": 2, "RescaleIntercept": -1000},
        {"WindowCenter": [900, 5], "WindowWidth": [2000, 9]},
    )
    for photometric in ("MONOCHROME1", "MONOCHROME2"):
        for tags in ({}, rescale, rescale | window):
            content = dicom(photometric, **tags)
            check(pictured(content), decode(content, None, reading), (photometric, tags))
    with pytest.raises(ValueError, match="lookup table"):
        pictured(dicom("MONOCHROME2", VOILUTFunction="SIGMOID", **window))
