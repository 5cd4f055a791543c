"""One file for each channel, and image files that are not decoded."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from fsl_core import UserError, open_data
from fsl_core.classifier.sorting import sort_into
from tests.helpers import fitted_on_pixels, write_images

GUID = "{n}{c}D9A7C1-0E21-4B5A-8C11-5F2E6A1B9C00"


def write_fields(folder, pattern="{kind}/f{n}_w{c}.tif", channels="123", fields=4):
    """Channel number c has the level 50 c, and in the class `b` the second has 20 more."""
    for n in range(fields):
        for place, channel in enumerate(channels, 1):
            path = folder / pattern.format(kind="ab"[n % 2], n=n, c=channel)
            path.parent.mkdir(parents=True, exist_ok=True)
            values = np.full((8, 8), 50 * place + 20 * (place == 2 and n % 2), np.uint8)
            values[7, 7] = n
            Image.fromarray(values).save(path)
    return folder


def colour(dataset, row=0):
    return dataset.images.image(row).getpixel((0, 0))


@pytest.mark.parametrize(
    ("name", "channels", "field"),
    [
        ("plate_B0{n}_s1_w{c}.tif", "123", "plate_B00_s1.tif"),
        ("A0{n}_s1_w{c}" + GUID + ".tif", "123", "A00_s1.tif"),
        ("x{n}_w{c}_s1_t1.TIF", ["1DAPI", "2GFP 488", "3Cy5"], "x0_s1_t1.TIF"),
        ("r01c0{n}f01p01-ch{c}sk1fk1fl1.tiff", "123", "r01c00f01p01sk1fk1fl1.tiff"),
        ("x{n}_ch{c}.png", ["2", "10", "11"], "x0.png"),
        ("x{n}_c{c}.png", "012", "x0.png"),
        ("C{c}-x{n}.png", "123", "x0.png"),
        ("x{n}_{c}.png", ["red", "green", "blue", "yellow"], "x0.png"),
        ("x{n}_{c}.tif", ["DAPI", "GFP", "Cy5"], "x0.tif"),
        ("x{n}/x{n}_{c}.tif", ["B04", "B03", "B02", "B08"], "x0.tif"),
        ("x{n}/{c}.tif", ["DAPI", "GFP", "Cy5"], "x0.tif"),
        ("{c}/x{n}.tif", ["DAPI", "GFP", "Cy5"], "x0.tif"),
        ("x{n}_{c}.tif", "RGB", "x0.tif"),
        ("x{n}_{c}nm.tif", ["405", "488", "561"], "x0.tif"),
        ("A0{n}f00d{c}.TIF", "012", "A00f00.TIF"),
        ("x{n}_T0001F001L01A0{c}Z01C0{c}.tif", "123", "x0_T0001F001L01Z01.tif"),
        ("A - {n}(fld 1 wv {c} - {c}).tif", ["DAPI", "FITC", "Cy5"], "A - 0(fld 1).tif"),
    ],
)
def test_a_fields_files_make_one_image(tmp_path, name, channels, field):
    dataset = open_data(write_fields(tmp_path / "data", "{kind}/" + name, channels))
    assert (dataset.counts("label"), dataset.ids[0]) == ({"a": 2, "b": 2}, f"a/{field}")
    assert (colour(dataset, 0), colour(dataset, 2)) == ((50, 100, 150), (50, 120, 150))
    as_a_model_asks = open_data(tmp_path / "data", channels=dataset.images.reading.channels)
    assert (list(as_a_model_asks.ids), colour(as_a_model_asks, 2)) == (list(dataset.ids), (50, 120, 150))


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("cat{n}_{c}.png", "123"),
        ("tile_r{n}_c{c}.png", "123"),
        ("spine{n}_C{c}.png", "345"),
        ("hand{n}_{c}.png", "LR"),
        ("plate{n}_{c}.png", ["A02", "A03", "B02", "B03"]),
        ("{kind}_c{c}.png", "12345"),
    ],
)
def test_other_numbers_are_no_channels(tmp_path, name, channels):
    folder = write_fields(tmp_path / "data", "{kind}/" + name, channels)
    assert len(open_data(folder)) == len(list(folder.rglob("*.png")))


def test_colour_photos_are_never_merged(tmp_path):
    names = [f"shirt{n}_{shade}.jpg" for n in range(3) for shade in ("red", "green", "blue")]
    write_images(tmp_path / "data", names)
    assert open_data(tmp_path / "data").ids.tolist() == sorted(names)


def test_the_guess_can_be_undone_narrowed_or_replaced(tmp_path):
    folder = write_fields(tmp_path / "data")
    notice = next(notice for notice in open_data(folder).notices if notice.code == "channel-files")
    assert len(open_data(folder, **notice.remedies[0].options)) == 12
    assert colour(open_data(folder, bands=2)) == (100, 100, 100)
    assert colour(open_data(folder, exclude="*_w1*")) == (100, 150, 0)
    assert colour(open_data(folder, channels=["w3", "w1"])) == (150, 50, 0)
    unusual = write_fields(tmp_path / "unusual", "f{n}_{c}.png", ["nuc", "mem"])
    assert colour(open_data(unusual, channels="nuc,mem")) == (50, 100, 0)
    assert [notice.code for notice in open_data(folder, channels="nuc,mem").warnings] == ["no-channel-files"]
    with pytest.raises(UserError, match="channels are 'w1'"):
        open_data(folder, channels="w1")


def test_coarser_and_deeper_bands_keep_their_values(tmp_path):
    for band, side in ((1, 8), (2, 4)):
        tifffile.imwrite(tmp_path / f"x_band{band}.tif", np.full((side, side), 1000 * band, np.uint16))
    assert colour(open_data(tmp_path, intensity="0,2550")) == (100, 200, 0)


@pytest.mark.parametrize("keys", [["f{n}"], ["f{n}_w1.tif"], ["f{n}_w1.tif", "f{n}_w2.tif", "f{n}_w3.tif"]])
def test_a_table_names_the_field_or_its_files(tmp_path, keys):
    folder = write_fields(tmp_path / "data", "images/f{n}_w{c}.tif")
    rows = [(key.format(n=n), "ab"[n % 2]) for n in range(4) for key in keys]
    pd.DataFrame(rows, columns=["Id", "Target"]).to_csv(folder / "train.csv", index=False)
    for dataset in (open_data(folder), open_data(folder, table=folder / "train.csv")):
        assert (dataset.labels["Target"].tolist(), dataset.warnings) == (list("abab"), ())


def test_a_table_that_tells_the_files_apart_offers_to_undo_the_guess(tmp_path):
    folder = write_fields(tmp_path / "data", "f{n}_c{c}.png")
    rows = [(f"f{n}_c{c}.png", kind) for n in range(4) for c, kind in enumerate("abc", 1)]
    pd.DataFrame(rows, columns=["file", "kind"]).to_csv(folder / "labels.csv", index=False)
    [undo] = next(notice.remedies for notice in open_data(folder).warnings if notice.code == "conflicting-rows")
    assert open_data(folder, **undo.options).labels["kind"].tolist() == list("abc") * 4


def test_a_table_has_a_column_for_each_channel(tmp_path):
    folder = write_fields(tmp_path / "data", "images/f{n}_w{c}.tif")
    files = {f"Image_FileName_{dye}": [f"f{n}_w{c}.tif" for n in range(4)] for c, dye in enumerate("XYZ", 1)}
    pd.DataFrame(files | {"compound": list("abab")}).to_csv(tmp_path / "plate.csv", index=False)
    dataset = open_data(folder, table=tmp_path / "plate.csv")
    assert dataset.labels[dataset.column(None)].tolist() == list("abab")


def test_a_model_joins_new_files_as_its_own_were(tmp_path):
    model = fitted_on_pixels(open_data(write_fields(tmp_path / "data", "{kind}/f{n}_c{c}.png")))
    new = write_fields(tmp_path / "new", "g{n}_c{c}.png", fields=2)  # too few for a guess
    shutil.copy(new / "g0_c1.png", new / "lone_c1.png")
    for given in (new, sorted(new.iterdir())):
        answers = model.predict(given).set_index("id")
        assert answers["prediction"][["g0.png", "g1.png"]].tolist() == ["a", "b"]
        assert answers["reason"]["lone.png"] == "it has no file for the channel c2, c3"
    assert model.predict(new / "g0_c1.png")["decision"].tolist() == ["unreadable"]
    with pytest.raises(UserError, match="reads the channels c1, c2, c3"):
        model.predict(open_data(new, channels="c2,c1,c3"))

    dataset = open_data(new, channels="c1,c2,c3")
    copies = sort_into(tmp_path / "sorted", dataset, model.predict(dataset), model.info).copies
    assert {name: (tmp_path / "sorted" / path).read_bytes() for name, path in copies.items()} == {
        path.name: path.read_bytes() for path in new.iterdir()
    }


def test_a_model_of_single_files_answers_for_each(tmp_path):
    folder = write_fields(tmp_path / "data")
    assert len(fitted_on_pixels(open_data(folder, no_guess="channels")).predict(folder)) == 12


def test_a_field_without_a_channel_is_listed(tmp_path):
    folder = write_fields(tmp_path / "data")
    (folder / "a/f0_w2.tif").unlink()
    (folder / "b/f1_w3.tif").write_bytes(b"")
    assert open_data(folder).skipped == (("a/f0.tif", "it has no file for the channel w2"), ("b/f1.tif", "empty file"))


def test_an_image_that_is_not_decoded_gets_a_row(tmp_path):
    model = fitted_on_pixels(open_data(write_fields(tmp_path / "data", "{kind}/{n}.png", "1")))
    new = tmp_path / "new"
    write_images(new, ["1.jpg", "preview.tif"])
    (new / "preview.tif").rename(new / "1.NEF")  # a RAW file is a TIFF whose first page is a preview
    (new / "2.cr3").write_bytes(b"raw")
    (new / "notes.txt").write_text("No image.")
    for given in (new, sorted(new.glob("?.*"))):
        answers = model.predict(given)
        assert len(answers) == 3
        assert answers["id"][answers["decision"] == "unreadable"].tolist() == ["1.NEF", "2.cr3"]
    assert model.predict(new / "2.cr3")["reason"][0].startswith("camera RAW")


@pytest.mark.parametrize("folder", ["", "train/"])
@pytest.mark.parametrize("names", [["actin", "er", "mito"], ["c1", "c2", "c3"]])
def test_what_may_be_classes_in_names_is_joined_only_when_asked(tmp_path, names, folder):
    dataset = open_data(write_fields(tmp_path / "data", folder + "{c}_{n}.png", names))
    [notice] = dataset.warnings
    assert (len(dataset), len(open_data(tmp_path / "data", **notice.remedies[0].options))) == (12, 4)
    if "er" in names:
        assert dataset.counts("label") == dict.fromkeys(names, 4)
    assert len(open_data(write_fields(tmp_path / "classed", "{kind}/{c}_{n}.png", names))) == 4


@pytest.mark.parametrize(("name", "warned"), [("{c}_{n}.png", False), ("{n}_{c}.png", True)])
def test_channels_without_any_classes_are_joined(tmp_path, name, warned):
    dataset = open_data(write_fields(tmp_path / "data", name, ["er", "mito"] if warned else ["dapi", "gfp"]))
    assert (len(dataset), bool(dataset.warnings)) == (4, warned)
