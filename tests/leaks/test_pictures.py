"""Evidence from pixels and EXIF."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from sklearn.datasets import load_digits

from fsl_core import embed, open_data
from fsl_core.base.progress import silent
from fsl_core.validation.leaks import scenes
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.leaks.leak import KINDS
from fsl_core.validation.leaks.search import Search
from tests.leaks.planting import objects, picture, save, scene, together

ONLY_SCENES = set(KINDS) - {"scenes"}
CHANGES = {
    "dim": lambda values: picture(0.4 * values),
    "gamma": lambda values: picture(values**2),
    "side light": lambda values: picture(values * np.linspace(0.4, 1.2, 96)),
    "shift": lambda values: picture(np.roll(values, (7, -10), (0, 1))),
    "crop": lambda values: picture(values[8:-6, 4:-10]),
    "turn": lambda values: picture(values).rotate(8, Image.Resampling.BILINEAR),
    "mirror": lambda values: picture(values[:, ::-1]),
}


def scenes_in(folder, pictures):
    return check_leak(embed(open_data(save(folder, pictures)), "pixels"), "label", ignore=ONLY_SCENES)


def test_a_scene_is_known_again_after_each_change(tmp_path):
    pictures = {f"{'ab'[seed % 2]}/{seed}.jpg": picture(scene(seed)) for seed in range(24)}
    repeats = set()
    for seed, (name, change) in enumerate(CHANGES.items()):
        pictures[f"{'ab'[seed % 2]}/{name}.jpg"] = change(scene(seed))
        repeats.add(frozenset([f"{'ab'[seed % 2]}/{seed}.jpg", f"{'ab'[seed % 2]}/{name}.jpg"]))
    assert set(map(frozenset, scenes_in(tmp_path / "data", pictures).groups)) == repeats


@pytest.mark.parametrize("count", [8, 30])
def test_a_fixed_backdrop_is_not_one_object(tmp_path, count):
    pictures = {}
    for seed in range(count):
        values = scene(99)
        values[30:66, 30:66] = scene(seed)[:36, :36]
        pictures[f"{'ab'[seed % 2]}/{seed}.png"] = picture(values)
    assert scenes_in(tmp_path / "data", pictures).groups == ()


def test_unlabelled_frames_of_a_backdrop_join_no_classes(tmp_path):
    pictures = {}
    for seed in range(48):
        values = scene(98 + seed // 24)  # by day and by night
        if seed % 4 < 3:
            values[30:66, 30:66] = scene(seed)[:36, :36]
        pictures[f"{'abcd'[seed % 4]}/{seed}.png"] = picture(values + np.random.default_rng(seed).normal(0, 0.02))
    data = open_data(save(tmp_path / "data", pictures))
    data = data.relabel({"label": {id_: "" for id_ in data.ids if id_[0] == "d"}})
    groups = check_leak(embed(data, "pixels"), "label", ignore=ONLY_SCENES).groups
    assert max(sum(id_[0] != "d" for id_ in ids) for ids in groups) <= 1


@pytest.mark.parametrize("shots", [(30, 30), (60, 1)])
@pytest.mark.parametrize("change", ["noise", "light", "shift"])
def test_a_burst_that_is_most_of_its_class_is_found(tmp_path, shots, change):
    generator = np.random.default_rng(0)
    owner = np.arange(12).repeat([*shots, *[1] * 10])
    names = [
        f"{'ab'[seed % 2]}/{number}.png" for seed, number in zip(owner, generator.permutation(len(owner)), strict=True)
    ]
    pictures = {}
    for name, seed in zip(names, owner, strict=True):
        values = scene(seed) + generator.normal(0, 0.02, (96, 96))
        values *= generator.uniform(0.5, 1.1) if change == "light" else 1
        pictures[name] = picture(np.roll(values, generator.integers(-5, 6, 2) * (change == "shift"), (0, 1)))
    data = open_data(save(tmp_path / "data", pictures))
    leak = check_leak(embed(data, "pixels"), "label")
    assert leak.found
    assert (together(leak.codes(data)[data.rows(names)]) == together(owner)).all()


@pytest.mark.parametrize("filled", [False, True])
def test_drawings_and_silhouettes_of_one_shape_are_not_one_object(tmp_path, filled):
    generator, pictures = np.random.default_rng(0), {}
    shapes = {"a": [[15, 15], [80, 15], [80, 80], [15, 80]], "b": [[48, 8], [88, 85], [8, 85]]}
    for seed in range(16):
        name = "ab"[seed % 2]
        corners = (shapes[name] + generator.normal(0, 3, (len(shapes[name]), 2))).ravel().tolist()
        ink = Image.new("L", (96, 96))
        ImageDraw.Draw(ink).polygon(corners, 255 if filled else None, 255, width=2)
        pictures[f"{name}/{seed}.png"] = Image.composite(picture(0.5 * scene(seed)), picture(np.ones((96, 96))), ink)
    assert scenes_in(tmp_path / "data", pictures).groups == ()


@pytest.mark.parametrize("count", [30, 150])
def test_tiny_pictures_of_one_class_are_not_one_scene(count):
    digits = load_digits()
    data = open_data(digits.images[:count] / 16, labels=digits.target[:count])
    leak = check_leak(embed(data, "pixels"), "label")
    assert not leak.found and "scenes" not in {evidence.kind for evidence in leak.evidence}


def test_bursts_in_exif_count_where_the_vectors_agree(tmp_path):
    vectors, classes, owner = objects(count=12, shots=4)
    names = [
        f"{kind}/{number}.jpg" for kind, number in zip(classes, np.random.default_rng(0).permutation(48), strict=True)
    ]
    for row, name in enumerate(names):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"2024:05:01 10:{4 * owner[row]:02d}:{row:02d}"
        )
        save(tmp_path / "data", {name: picture(scene(row, 32))}, exif=exif)
    embeddings = embed(open_data(tmp_path / "data"), "pixels")
    assert check_leak(embeddings, "label").groups == ()

    embeddings = replace(embeddings.take(embeddings.dataset.rows(names)), vectors=vectors.astype(np.float32))
    leak = check_leak(embeddings, "label")
    assert [evidence.kind for evidence in leak.evidence] == ["times"]
    assert (together(leak.codes(embeddings.dataset)) == together(owner)).all()


@pytest.mark.long
def test_styles_and_sources_are_not_objects(real):
    assert not check_leak(embed(open_data(real / "pacs-sample.zip"), "pixels"), "label").found


def test_the_tiles_are_found_without_their_table(real):
    embeddings = embed(open_data(real / "magnetic-tiles.zip", table=real / "magnetic-tiles.csv"), "pixels")
    truth = check_leak(embeddings, "kind", group="tile", ignore=KINDS)
    leak = check_leak(embeddings, "kind", ignore=["columns"])
    tiles = together(embeddings.dataset.codes("tile")[1])
    found = together(leak.codes(embeddings.dataset))
    assert (leak.found, leak.grouped < truth.grouped + 0.03) == (True, True)
    assert (found & tiles).sum() / (found | tiles).sum() > 0.85


def test_a_copy_is_found_where_only_its_original_is_all_outline(tmp_path):
    shapes = np.ones((12, 96, 96))
    for number, shape in enumerate(shapes):
        top, left = np.random.default_rng(number).integers(4, 40, 2)
        shape[top : top + 50, left : left + 50] = scene(number, 50) * 0.8
    pictures = {f"{'ab'[n % 2]}/{'qwertzuiopas'[n]}.png": picture(shape) for n, shape in enumerate(shapes)}
    embeddings = embed(open_data(save(tmp_path / "data", pictures | {"a/y.png": pictures["a/q.png"]})), "pixels")
    search = Search(embeddings, "label", np.arange(13), 0, silent)
    search.traces["is_outline"] = search.dataset.ids == "a/y.png"
    assert embeddings.dataset.ids[scenes.find(search).pairs].tolist() == [["a/q.png", "a/y.png"]]


def test_plain_stripes_are_not_one_scene(tmp_path):
    """Once straight lines are ignored they have no detail, and taking the backdrop away must not give them any."""
    pictures = {f"a/{seed}.png": picture(scene(seed)) for seed in range(26)}
    pictures |= {f"b/{seed}.png": picture(np.tile(scene(100 + seed)[0], (96, 1))) for seed in range(4)}
    assert not scenes_in(tmp_path / "data", pictures).groups
