"""A fourth band, a rare bright class, and answers that do not depend on the other images."""

import imagecodecs
import msgspec
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import median_filter

from fsl_core import load_model, open_data
from fsl_core.classifier.inputs import reading_notices
from fsl_core.data.pixels.images import decode
from fsl_core.data.pixels.measuring import blocks_of, extents_of
from fsl_core.data.reading import PixelReading
from tests.helpers import fitted_on_pixels

WRITERS = {
    "tif": tifffile.imwrite,
    "premultiplied.tif": lambda path, values: tifffile.imwrite(path, values, extrasamples=["assocalpha"]),
    "planes.tif": lambda path, values: tifffile.imwrite(
        path, values.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "png": imagecodecs.imwrite,
}


def noisy(levels, seed=0, dtype=np.uint8):
    values = np.array(levels) * np.random.default_rng(seed).uniform(0.9, 1.1, (16, 16, np.size(levels)))
    return values.squeeze().astype(dtype)


def save(folder, arrays, write=imagecodecs.imwrite):
    for name, values in arrays.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, values)
    return folder


def seen(dataset, id_):
    return np.asarray(dataset.images.image(dataset.row_of[id_])).astype(int)


def codes(notices):
    return [notice.code for notice in notices]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_fourth_band_of_measurements_is_a_band(tmp_path, kind, dtype):
    values = noisy([200, 40, 90, 15], dtype=dtype)
    values[0, :2, 3] = 0, np.iinfo(dtype).max  # water, and a glint
    folder = save(tmp_path / "data", {f"1.{kind}": values}, WRITERS[kind])
    dataset = open_data(folder)
    np.testing.assert_array_equal(seen(dataset, f"1.{kind}"), values[..., :3])
    assert "alpha-band" in codes(dataset.notices)
    np.testing.assert_array_equal(seen(open_data(folder, bands="4,1,2"), f"1.{kind}")[1:], values[1:, :, [3, 0, 1]])
    on_white = open_data(folder, no_guess="alpha")
    assert seen(on_white, f"1.{kind}")[1:].min() > 230
    assert on_white.items.digests[0] != dataset.items.digests[0]


@pytest.mark.parametrize("kind", ["png", "tif"])
@pytest.mark.parametrize(("colour", "opacity"), [(0, 255), (0, 100), (120, 255), (120, 100)])
def test_transparency_stays_transparency(tmp_path, kind, colour, opacity):
    values = np.zeros((16, 16, 4), np.uint8)
    values[4:12, 4:12] = noisy([colour] * 4)[:8, :8]
    values[4:12, 4:12, 3] = opacity
    dataset = open_data(save(tmp_path / "data", {f"1.{kind}": values}, WRITERS[kind]))
    assert seen(dataset, f"1.{kind}")[0, 0].tolist() == [255] * 3
    assert (dataset.notices, dataset.items.digests[0]) == ((), dataset.items.contents[0])


def test_a_model_keeps_what_alpha_meant(tmp_path):
    def photos(name, *fourth):
        colours = {"red": [200, 40, 40], "blue": [40, 40, 200]}
        arrays = {f"{c}/{n}.png": noisy([*rgb, *fourth], n) for c, rgb in colours.items() for n in range(3)}
        return save(tmp_path / name, arrays)

    four = photos("four", 2)
    for support in (four, photos("three")):
        answers = fitted_on_pixels(open_data(support)).predict(open_data(four, no_guess="alpha"))
        assert answers["prediction"].tolist() == ["blue"] * 3 + ["red"] * 3
    stored_before = msgspec.json.decode(b'{"intensity": null, "bands": null}', type=PixelReading)
    assert np.asarray(decode((four / "red/0.png").read_bytes(), reading=stored_before)).min() > 250


def test_extents_are_those_of_a_median_filter():
    values = np.random.default_rng(0).normal(0, 1, (40, 50, 2)).astype(np.float32)
    values[10:13, 10:13] += 30
    values[20:23, 20:23] -= 30
    medians = median_filter(values, (3, 3, 1))[1:-1, 1:-1]
    assert extents_of(blocks_of(values)) == tuple(zip(medians.min((0, 1)), medians.max((0, 1)), strict=True))


@pytest.mark.parametrize("kind", ["png", "tif"])
def test_the_range_covers_a_rare_class_and_counts_what_it_cuts(tmp_path, kind):
    levels = {f"dim/{n}": 300 for n in range(120)} | {"faint/0": 200, "hot/0": 2000, "hotter/0": 6000}
    levels["dim/overexposed"] = 50_000
    arrays = {f"{name}.{kind}": noisy(level, n, np.uint16) for n, (name, level) in enumerate(levels.items())}
    dataset = open_data(save(tmp_path / "data", arrays))
    assert dataset.images.reading.intensity == (0, 8191)
    means = [seen(dataset, f"{name}/0.{kind}").mean() for name in ("faint", "dim", "hot", "hotter")]
    np.testing.assert_allclose(means, 255 * np.sqrt(np.array([200, 300, 2000, 6000]) / 8191), atol=1.5)
    (notice,) = dataset.warnings
    assert notice.text.startswith("1 image has saturated") and f"dim/overexposed.{kind}" in notice.text
    assert "saturated" not in codes(open_data(tmp_path / "data", **notice.remedies[0].options).notices)


@pytest.fixture
def eight_bit_model(tmp_path):
    arrays = {f"{name}/{n}.png": noisy(level, n) for name, level in (("dark", 60), ("light", 200)) for n in range(3)}
    fitted_on_pixels(open_data(save(tmp_path / "eight", arrays))).save(tmp_path / "model.safetensors")
    return load_model(tmp_path / "model.safetensors")


@pytest.mark.parametrize(("kind", "dtype", "gain"), [("png", "u2", 257), ("tif", "u2", 257), ("tif", "f4", 1 / 255)])
def test_deeper_images_get_the_same_answer_alone_as_in_company(eight_bit_model, tmp_path, kind, dtype, gain):
    arrays = {f"{name}/0.{kind}": noisy(gain * level, 7, dtype) for name, level in (("dark", 60), ("light", 200))}
    folder = save(tmp_path / "deep", arrays)
    alone, together = (eight_bit_model.predict(open_data(place)) for place in (folder / "dark", folder))
    assert together["prediction"].tolist() == ["dark", "light"]
    assert alone["p_dark"][0] == pytest.approx(together["p_dark"][0])
    assert codes(reading_notices(eight_bit_model.info, open_data(folder))) == ["deeper-images"]


def test_a_range_that_is_asked_for_serves_a_model_without_one(eight_bit_model, tmp_path):
    twelve_bits = open_data(save(tmp_path / "deep", {"1.png": noisy(3200, 0, "u2")}), intensity="0,4095")
    assert eight_bit_model.predict(twelve_bits)["prediction"].tolist() == ["light"]


@pytest.mark.filterwarnings("ignore:The model has no intensity range")
def test_arrays_get_the_same_answer_alone_as_in_company(eight_bit_model):
    arrays = [np.ones((9, 9)), noisy(20, 0, "f4"), noisy(200, 0, "f4"), noisy(0.8, 0, "f4"), noisy(9000, 0, "u2")]
    alone = [eight_bit_model.predict([array])["p_dark"][0] for array in arrays]
    assert eight_bit_model.predict(arrays)["p_dark"].tolist() == pytest.approx(alone)
    assert np.round(alone).tolist() == [0, 1, 0, 0, 1]


def test_an_image_without_the_models_band_gets_no_class_in_company(tmp_path):
    folder = save(tmp_path / "data", {f"{c}/1.png": noisy([90, 90, 90, top]) for c, top in (("a", 30), ("b", 150))})
    model = fitted_on_pixels(open_data(folder, bands="4"))
    Image.new("RGB", (16, 16)).save(folder / "b/2.png")
    answers = model.predict(open_data(folder))
    assert answers["prediction"].tolist()[:2] == ["a", "b"]
    assert answers["decision"][2] == "unreadable" and "lacks band 4" in answers["reason"][2]
