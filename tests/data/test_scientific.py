import io
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
import tifffile
from PIL import Image

from fsl_core import UserError, embed, load_model, open_data
from fsl_core.base.progress import silent
from fsl_core.base.storage import content_digest
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.inputs import reading_notices
from fsl_core.data import limits
from fsl_core.data.pixels.images import decode
from fsl_core.data.reading import VERSION_1
from tests.helpers import settings, write_images

SQUARE = np.pad(np.ones((8, 12)), [(8, 8), (10, 14)])  # 24 × 36, with a bright patch around row 12 and column 16


def write(folder, arrays, **options):
    for name, values in arrays.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, values, **options)
    return folder


def counts(low, high, seed=0, dtype=np.uint16):
    return (low + (high - low) * (SQUARE + np.random.default_rng(seed).normal(0, 0.01, SQUARE.shape))).astype(dtype)


def shades(dataset, id_=None):
    """The colours of the background and of the patch."""
    pixels = np.asarray(dataset.images.image(dataset.row_of[id_] if id_ else 0)).astype(int)
    assert pixels.shape == (24, 36, 3)
    return pixels[3, 3], pixels[12, 16]


@pytest.fixture
def lit(tmp_path):
    levels = {"dim": 1500, "bright": 3800}
    return write(tmp_path / "lit", {f"{c}/{n}.tif": counts(200, top, n) for c, top in levels.items() for n in range(5)})


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (180, 330, "u2"),
        (180, 330, ">u2"),
        (30_000, 30_400, "u2"),
        (-1000, 400, "i2"),
        (3e9, 4e9, "u4"),
        (1e-4, 3e-4, "f4"),
        (270, 310, "f8"),
        (10, 90, "f2"),
    ],
)
def test_any_range_is_plainly_visible(tmp_path, low, high, dtype):
    ground, patch = shades(open_data(write(tmp_path / "data", {"1.tif": counts(low, high, dtype=dtype)})))
    assert patch[0] - ground[0] > 80


def test_one_range_keeps_brightness_as_a_class(lit):
    dataset = open_data(lit)
    assert dataset.images.reading.intensity == (0, 4095)
    assert "0 is black and 4095 is white" in " ".join(dataset.summary()["account"])
    np.testing.assert_allclose(shades(dataset, "dim/0.tif")[1], 1500 / 4095 * 255, atol=4)
    np.testing.assert_allclose(shades(dataset, "bright/0.tif")[1], 3800 / 4095 * 255, atol=6)
    assert open_data(lit, where="label=dim").images.reading == dataset.images.reading


def test_hot_pixels_a_burnt_frame_and_more_files_leave_the_range(lit):
    before = open_data(lit)
    hot = {f"dim/hot{n}.tif": counts(200, 1500, n) for n in range(4)}
    for values in hot.values():
        values[5:7, 5:7] = values[0, 0] = values[20, 30] = 65535
    after = open_data(write(lit, hot | {"bright/burnt.tif": np.full((24, 36), 65535, np.uint16)}))
    np.testing.assert_array_equal(after.items.digests[after.rows(before.ids)], before.items.digests)


def test_a_small_bright_object_is_no_hot_pixel(tmp_path):
    values = np.random.default_rng(0).integers(90, 110, (400, 400)).astype(np.uint16)
    values[200:205, 200:205] = 3000
    assert open_data(write(tmp_path / "data", {"1.tif": values})).images.reading.intensity == (0, 4095)


def test_the_range_changes_digests_and_vectors_but_not_contents(lit):
    write_images(lit, ["dim/plain.png"])
    own, asked = open_data(lit), open_data(lit, intensity=(0, 2000))
    np.testing.assert_allclose(shades(asked, "dim/0.tif")[1], 1500 / 2000 * 255, atol=6)
    np.testing.assert_array_equal(own.items.contents, asked.items.contents)
    assert own.ids[own.items.digests == asked.items.digests].tolist() == ["dim/plain.png"]
    assert own.items.digests[own.row_of["dim/plain.png"]] == content_digest((lit / "dim/plain.png").read_bytes())
    assert embed(own, "pixels").vectors[0].mean() < embed(asked, "pixels").vectors[0].mean()


def test_ordinary_images_follow_what_is_asked_of_them(tmp_path):
    Image.new("RGB", (36, 24), (10, 20, 50)).save(tmp_path / "1.png")
    assert shades(open_data(tmp_path / "1.png", intensity="0,50"))[0].tolist() == [51, 102, 255]
    assert shades(open_data(tmp_path / "1.png", bands=2))[0].tolist() == [20, 20, 20]


@pytest.mark.parametrize("kind", ["tif", "png", "jp2", "ppm"])
def test_16_bit_colour_keeps_its_lower_bits(tmp_path, kind):
    values = (SQUARE[..., None] * [255, 120, 40]).astype(np.uint16)
    path = tmp_path / f"1.{kind}"
    if kind == "ppm":
        path.write_bytes(b"P6 36 24 65535\n" + values.astype(">u2").tobytes())
    else:
        pytest.importorskip("imagecodecs").imwrite(path, values, **({"level": 0} if kind == "jp2" else {}))
    assert shades(open_data(path))[1].tolist() == [255, 120, 40]


@pytest.mark.parametrize(("dtype", "missing"), [("f4", "-9999"), ("f4", "-3.40282e+38"), ("f8", "nan"), ("f8", "99")])
def test_no_data_is_black_and_outside_the_range(tmp_path, dtype, missing):
    values = (0.2 + 0.6 * SQUARE).astype(dtype)
    values[16:] = np.finfo("f4").min if "e+38" in missing else float(missing)
    dataset = open_data(write(tmp_path / "data", {"1.tif": values}, extratags=[(42113, "s", 0, missing)]))
    assert [shade[0] for shade in shades(dataset)] == [51, 204]
    assert not np.asarray(dataset.images.image(0))[16:].any()


BANDS = (SQUARE * np.arange(1, 6)[:, None, None] * 50).astype(np.uint16)  # [band, height, width]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("values", "options"),
    [
        (BANDS, {}),
        (BANDS, {"metadata": None}),
        (BANDS.astype(np.uint8), {"imagej": True}),
        (BANDS, {"ome": True, "metadata": {"axes": "CYX"}}),
        (BANDS, {"planarconfig": "separate", "photometric": "minisblack", "bigtiff": True}),
        (BANDS.transpose(1, 2, 0), {"planarconfig": "contig", "photometric": "minisblack", "compression": "zlib"}),
        (BANDS.transpose(1, 2, 0), {}),
        (np.stack([BANDS // 2, BANDS]), {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        (np.stack([BANDS, BANDS // 2]), {"imagej": True, "metadata": {"axes": "TCYX"}}),
    ],
)
def test_bands_are_found_however_they_are_stored(tmp_path, values, options):
    path = write(tmp_path, {"1.tif": values}, **options) / "1.tif"
    dataset = open_data(path)
    assert shades(dataset)[1].tolist() == [50, 100, 150]
    assert "5 bands or channels: 1, 2 and 3 are shown" in " ".join(dataset.summary()["account"])
    assert shades(open_data(path, bands=[5, 1, 4]))[1].tolist() == [250, 50, 200]


def test_pages_that_were_written_one_by_one_are_channels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "1.tif") as file:
        for band in BANDS[3:]:
            file.write(band)
    assert shades(open_data(tmp_path / "1.tif"))[1].tolist() == [200, 250, 0]


def test_a_fourth_band_is_not_taken_for_transparency(tmp_path):
    write(tmp_path, {"1.tif": BANDS[:4].transpose(1, 2, 0)}, photometric="rgb")
    assert shades(open_data(tmp_path / "1.tif", bands="4,3,2"))[1].tolist() == [200, 150, 100]


@pytest.mark.parametrize("bands", [1, 3])
def test_a_deep_tiff_is_turned_upright_once(tmp_path, bands):
    stored = np.rot90(np.dstack([SQUARE * 255] * bands)).squeeze().astype(np.uint16)
    dataset = open_data(write(tmp_path / "data", {"1.tif": stored}, extratags=[(274, "H", 1, 6)]))
    np.testing.assert_array_equal(np.asarray(dataset.images.image(0))[..., 0], SQUARE * 255)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intensity": "9,1"}, "a higher one for white"),
        ({"intensity": "0,inf"}, "a higher one for white"),
        ({"bands": "0,1,2"}, "counted from 1"),
        ({"bands": "red"}, "counted from 1"),
        ({"bands": "6"}, "from 1 to 5"),
    ],
)
def test_impossible_choices_are_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        open_data(write(tmp_path / "data", {"1.tif": BANDS}), **options)


def test_cut_and_oversized_stacks_are_listed(lit, monkeypatch):
    write(lit, {"big.tif": np.tile(BANDS, (4, 1, 1)), "cut.tif": BANDS.transpose(1, 2, 0)}, photometric="minisblack")
    (lit / "cut.tif").write_bytes((lit / "cut.tif").read_bytes()[:4000])
    monkeypatch.setattr(limits, "RASTER_BYTES", 2 * BANDS.nbytes)
    assert [(id_, why.split()[0]) for id_, why in open_data(lit).skipped] == [
        ("big.tif", "more"),
        ("cut.tif", "truncated"),
    ]


def test_a_model_reads_new_images_in_its_own_way(lit, tmp_path, fewshot):
    fewshot("fit", lit, "--encoder", "pixels", "--method", "protonet", "--out", tmp_path / "m.safetensors")
    new = open_data(write(tmp_path / "new", {"1.tif": counts(200, 1900, 77)}))
    model = load_model(tmp_path / "m.safetensors")
    assert new.images.reading.intensity == (0, 2047)  # in which it would pass for a bright one
    assert model.predict(new)["prediction"].tolist() == ["dim"]
    assert "4095 is white" in reading_notices(model.info, new)[0].text
    again = fewshot("predict", tmp_path / "m.safetensors", lit, "--intensity", "0,99", "--out", tmp_path / "p.csv")
    assert again["score"] is None  # the support is still known as such


def test_a_model_of_version_1_reads_images_as_that_release_did(lit):
    assert load_model(Path(__file__).parents[1] / "formats/v1/model.safetensors").info.reading == VERSION_1
    embeddings = embed(open_data(lit), "pixels")
    model = fit_model(embeddings, embeddings.dataset.classes_of("label"), "protonet", "label")[0]
    old = replace(model, info=msgspec.structs.replace(model.info, reading=VERSION_1))
    read = old.embed(open_data(lit), None, settings(), silent).dataset
    np.testing.assert_array_equal(read.items.digests, read.items.contents)
    np.testing.assert_allclose(shades(read, "bright/0.tif")[1], 3800 / 65535 * 255, atol=1)


def stored(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


ROW = np.array([[0, 300, 4095, 40_000]])


@pytest.mark.parametrize(
    ("content", "released"),
    [
        (stored(ROW.astype("u2")), [0, 1, 16, 156]),
        (stored(ROW.astype("i4") * 10), [0, 2, 26, 255]),
        (stored(np.float32([[-9999, 0.2, 0.8, 1]]), extratags=[(42113, "s", 0, "-9999")]), [0, 255, 255, 255]),
        (stored(np.dstack([ROW] * 3).astype("u2"), photometric="rgb"), [0, 1, 15, 156]),
        (stored(np.uint8([[[1, 2, 3, 4, 5]], [[9] * 5]]), imagej=True), [1, 2, 3, 4, 5]),
    ],
    ids=["16 bits", "32 bits", "no data", "16-bit colour", "channels"],
)
def test_version_1_gives_the_released_pixels(content, released):
    assert np.asarray(decode(content, reading=VERSION_1))[0].T.tolist() == [released] * 3


def test_the_banner_of_aircraft_is_cut_at_any_scale(tmp_path):
    image = Image.new("RGB", (800, 420), "white")
    image.paste("black", (0, 400, 800, 420))
    (tmp_path / "data/images").mkdir(parents=True)
    image.save(tmp_path / "data/images/001.jpg")
    (tmp_path / "data/images_variant_train.txt").write_text("001 DC 8")
    images = open_data(tmp_path / "data").images
    assert (images.image(0).size, images.image(0, 100).size) == ((800, 400), (200, 100))
    assert np.asarray(images.image(0, 100)).min() > 240
    assert images.digests[0] != images.contents[0]


def test_an_undeclared_no_data_border_does_not_count(tmp_path):
    values = counts(40, 200, dtype=np.float32)
    values[:, -6:] = -9999
    background, patch = shades(open_data(write(tmp_path / "d", {"a/1.tif": values})))
    assert patch[0] - background[0] > 140


def test_a_model_refuses_images_without_its_bands(tmp_path):
    def bands(name, count):
        stacks = {f"{c}/1.tif": np.dstack([counts(0, top)] * count) for c, top in (("a", 900), ("b", 4000))}
        return write(tmp_path / name, stacks, photometric="minisblack", planarconfig="contig")

    embeddings = embed(open_data(bands("five", 5), bands=(5, 4, 3)), "pixels")
    assert embeddings.dataset.title == "five (bands 5,4,3)"
    model = fit_model(embeddings, embeddings.dataset.classes_of("label"), "protonet", "label")[0]
    with pytest.raises(UserError, match="reads band 5"):
        model.predict(open_data(bands("four", 4)))
