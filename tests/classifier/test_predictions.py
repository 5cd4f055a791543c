"""Every input gets a row, and an unknown image is told from every class."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from fsl_core import assess, embed, load_model, open_data
from fsl_core.base.errors import UserError
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.predictions import is_predictions, tally
from fsl_core.classifier.scoring.score import score_predictions
from fsl_core.data import limits
from tests.helpers import blobs, photo, settings, vector_data, write_photos

DAMAGED = ["cat/cat01.png", "dog/dog00.png"]


@pytest.fixture(scope="module")
def inspector(tmp_path_factory):
    """The file of a pass or fail model that passes cats."""
    folder = tmp_path_factory.mktemp("inspector")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(folder / "home"))
        photos = open_data(write_photos(folder / "photos", ("cat", "dog"), each=12))
        assess(photos, good="cat", encoders=["pixels"], group="none").model.save(folder / "model")
    return folder / "model"


@pytest.fixture
def new(tmp_path):
    folder = write_photos(tmp_path / "new", ("cat", "dog"), each=3)
    (folder / DAMAGED[0]).write_bytes((folder / DAMAGED[0]).read_bytes()[:200])
    (folder / DAMAGED[1]).write_bytes(b"")
    return folder


def test_the_command_gives_a_damaged_photo_a_row_that_fails(inspector, new, tmp_path, fewshot):
    (new / "notes.txt").write_text("no input")
    (new / "cat/cat00_mask.png").write_bytes(b"no input either")
    out, flags = tmp_path / "p.csv", ["--masks", "*_mask.png", "--heat-maps", tmp_path / "heat"]
    answer = fewshot("predict", inspector, new, "--out", out, *flags)
    table = pd.read_csv(out, keep_default_na=False).set_index("id")
    assert list(table.index) == [f"{name}/{name}0{number}.png" for name in ("cat", "dog") for number in range(3)]
    assert (
        table.loc[DAMAGED, ["decision", "verdict", "prediction"]].to_numpy().tolist()
        == [["unreadable", "fail", ""]] * 2
    )
    assert answer["skipped"] == [{"id": id_, "reason": table["reason"][id_]} for id_ in DAMAGED]
    assert all(table["reason"][DAMAGED])
    assert (answer["images"], answer["decisions"]) == (6, {"accept": 4, "review": 0, "unreadable": 2})
    assert answer["verdicts"] == {"pass": 2, "fail": 4}
    assert len(list((tmp_path / "heat").glob("*.png"))) == 4
    assert is_predictions(out)


def test_a_filter_applies_to_unreadable_photos(inspector, new):
    model = load_model(inspector)
    assert list(model.predict(open_data(new, where="label=dog"))["decision"]) == ["unreadable", "accept", "accept"]
    assert DAMAGED[1] not in list(model.predict(open_data(new, exclude="dog"))["id"])


def test_nothing_readable_still_gives_the_whole_table(inspector, new, tmp_path, fewshot):
    model = load_model(inspector)
    columns = list(model.predict(new, unknown=True))
    for file in new.glob("dog/*"):
        file.write_bytes(b"")
    table = model.predict(new / "dog", unknown=True)
    assert (list(table), list(table["verdict"])) == (columns, ["fail"] * 3)
    assert tally(table) == "3 inputs: 3 unreadable. 0 pass and 3 fail. An unreadable one counts as a fail."
    flags = ["--where", "label=dog", "--out", tmp_path / "p.csv", "--heat-maps", tmp_path / "heat"]
    answer = fewshot("predict", inspector, new, *flags)
    assert (answer["images"], answer["decisions"]["unreadable"], answer["score"]) == (3, 3, None)
    with pytest.raises(UserError, match="No image in dog can be read"):
        open_data(new / "dog")


@pytest.mark.parametrize("lost", [1, 4])
def test_photos_that_fail_while_they_are_encoded_keep_their_place(inspector, new, lost):
    data = open_data(new)
    for id_ in data.ids[:lost]:
        (new / id_).unlink()
    table = load_model(inspector).predict(data)
    assert list(table["id"]) == sorted([*data.ids, *DAMAGED])
    assert set(table["id"][table["decision"] == "unreadable"]) == {*data.ids[:lost], *DAMAGED}


def test_listed_files_keep_their_order(inspector, new):
    table = load_model(inspector).predict([new / "dog/dog02.png", new / DAMAGED[0], new / "cat/cat00.png"])
    assert list(table["decision"]) == ["accept", "unreadable", "accept"]
    assert list(table["prediction"]) == ["dog", "", "cat"]


def test_of_files_too_large_to_list_only_photos_are_inputs(inspector, new, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.write(new / "cat/cat00.png", "a.png")
        archive.writestr("b.png", bytes(20_000))
        archive.writestr("film.mp4", bytes(20_000))
    table = load_model(inspector).predict(tmp_path / "new.zip")
    assert table[["id", "decision"]].to_numpy().tolist() == [["a.png", "accept"], ["b.png", "unreadable"]]


def test_a_damaged_photo_and_a_bad_box_get_rows_among_boxes(inspector, tmp_path):
    (folder := tmp_path / "boxes").mkdir()
    (folder / "classes.txt").write_text("cat\n")
    for name in "abc":
        photo().save(folder / f"{name}.png")
        (folder / f"{name}.txt").write_text("0 0.5 0.5 0.5 0.5\n" + "0 0.5 0.5 0 0\n" * (name == "c"))
    (folder / "b.png").write_bytes(b"")
    table = load_model(inspector).predict(open_data(folder, regions=True))
    assert list(table["id"]) == ["a.png#6_6_18_18", "b.png", "c.png#6_6_18_18", "c.png#box2"]
    assert list(table["decision"]) == ["review", "unreadable"] * 2  # a crop is unlike the whole photos
    assert list(table["xmin"]) == [6, "", 6, ""]


def test_an_unknown_image_is_not_of_a_class_called_unknown():
    vectors, codes = blobs(each=20, gap=3)
    data = vector_data(vectors, label=np.array(["cat", "unknown", "unknown"])[codes])
    support = dict(list(data.classes_of("label").items())[:40:2])
    model = fit_model(embed(data), support, "auto", "label")[0]
    table = model.predict(data, unknown=True)
    assert table.loc[40:, ["prediction", "decision"]].drop_duplicates().to_numpy().tolist() == [
        ["unknown (no class)", "review"]
    ]
    assert set(table["decision"][table["prediction"] == "unknown"]) == {"accept"}
    assert score_predictions(model, table, data, None, settings())[0].classes["unknown"].recall <= 0.5


def test_an_unknown_image_shows_beside_its_verdict(inspector):
    model = load_model(inspector)
    table = model.predict([photo(0, kind) for kind in (0, 1, 7)], unknown=True)
    assert list(table["prediction"]) == ["cat", "dog", "unknown"]
    assert list(table["verdict"][:2]) == ["pass", "fail"] and table["verdict"][2] in ("pass", "fail")
    assert "1 unknown" in tally(table)
