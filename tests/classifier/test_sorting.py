"""Sorting copies every input once, and harms no file."""

import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pathvalidate import is_valid_filename
from PIL import Image

from fsl_core import UserError, evaluate, load_model, open_data
from fsl_core.classifier.sorting import folder_names, sort_into, sort_into_zip
from tests.helpers import photo

AWKWARD = ["..", ".", "../up", "/root", "a\\b", "C:", "CON", "nul ", "Review", "unreadable", "Cat", "cat", "cat."]


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "fewshot-sorted.json")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def model(photos, tmp_path, fewshot):
    fewshot("fit", photos, "--encoder", "pixels", "--method", "protonet", "--out", tmp_path / "model")
    return load_model(tmp_path / "model")


@pytest.fixture
def batch(tmp_path):
    """Three cats whose names clash, a dog, and a damaged file."""
    for seed, (name, kind) in enumerate([("a/1.png", 0), ("b/1.png", 0), ("a_1.PNG", 0), ("a/2.png", 1)]):
        (tmp_path / "batch" / name).parent.mkdir(parents=True, exist_ok=True)
        photo(100 + seed, kind).save(tmp_path / "batch" / name)
    (tmp_path / "batch" / "bad.png").write_bytes(b"no image")
    return tmp_path / "batch"


def accepted(model, data):
    table = model.predict(data)
    return table.assign(decision=table["decision"].replace("review", "accept"))


@pytest.mark.long
@given(st.lists(st.sampled_from(AWKWARD) | st.text(min_size=1, max_size=300), unique=True))
def test_every_class_gets_a_folder_of_its_own_on_every_system(classes):
    names = list(folder_names(classes).values())
    assert len({name.casefold() for name in [*names, "review", "unreadable"]}) == len(classes) + 2
    assert all(is_valid_filename(name) and name[0] != "." and len(Path(name).parts) == 1 for name in names)


@pytest.mark.parametrize("packed", [False, True])
def test_each_input_is_copied_once_byte_for_byte(model, batch, tmp_path, packed):
    before, out = files(batch), tmp_path / "out"
    (out / "dog").mkdir(parents=True)
    (out / "dog" / "2.PNG").write_bytes(b"mine")
    data = open_data(shutil.make_archive(tmp_path / "packed", "zip", batch) if packed else batch)
    table = accepted(model, data)
    first = sort_into(out, data, table, model.info)
    assert first.counts == {"cat": 3, "dog": 1, "unreadable": 1} and first.copies["a/2.png"] == "dog/2 (2).png"
    expected = {first.copies[name]: content for name, content in before.items()} | {"dog/2.PNG": b"mine"}
    assert files(out) == expected and len({name.casefold() for name in expected}) == 6
    (out / first.copies["b/1.png"]).unlink()
    assert sort_into(out, data, table, model.info).already_there == 4
    assert files(out) == expected and files(batch) == before
    sort_into_zip(tmp_path / "sorted.zip", data, table, model.info)
    assert len(zipfile.ZipFile(tmp_path / "sorted.zip").namelist()) == 5 + 1  # with the manifest


def test_a_second_run_never_puts_an_image_into_two_classes(model, batch, tmp_path):
    data = open_data(batch)
    table = accepted(model, data)
    sort_into(tmp_path / "out", data, table, model.info)
    before = files(tmp_path / "out")
    with pytest.raises(UserError, match="3 images of these in another class"):
        sort_into(tmp_path / "out", data, table.replace({"prediction": {"cat": "eel"}}), model.info)
    assert files(tmp_path / "out") == before


def test_classes_cannot_leave_the_folder_or_mix_with_the_review(model, photos, tmp_path):
    data = open_data(photos)
    table = model.predict(data)[: len(AWKWARD) + 1]
    table = table.assign(prediction=[*AWKWARD, "cat"], decision=["accept"] * len(AWKWARD) + ["review"])
    result = sort_into(tmp_path / "deep" / "out", data, table, model.info)
    assert list(result.counts.values()) == [1] * len(table)
    assert set(files(tmp_path / "deep")) == {f"out/{path}" for path in result.copies.values()}


def test_links_are_not_followed_and_the_data_is_not_written_into(model, batch, tmp_path):
    before, out = files(batch), tmp_path / "out"
    (tmp_path / "alias").symlink_to(batch)
    (out / "dog").mkdir(parents=True)
    (out / "cat").symlink_to(tmp_path)
    for target in (batch, batch / "sorted", tmp_path / "alias" / "sorted", out, tmp_path / "model"):
        with pytest.raises(UserError):
            model.predict(batch, sort_into=target)
    (out / "cat").unlink()
    (out / "dog" / "2.png").symlink_to(tmp_path / "dangling.png")
    sort_into(out, open_data(batch), accepted(model, batch), model.info)
    assert not (tmp_path / "dangling.png").exists() and files(batch) == before


def test_boxes_are_cut_out_and_images_in_memory_get_names(model, tmp_path):
    (tmp_path / "scene").mkdir()
    photo(size=(100, 100)).save(tmp_path / "scene" / "a.png")
    (tmp_path / "scene" / "a.txt").write_text("0 0.3 0.3 0.2 0.2\n1 0.7 0.7 0.4 0.4\n")
    model.predict(open_data(tmp_path / "scene", regions=True), sort_into=tmp_path / "boxes")
    assert sorted(Image.open(path).width for path in (tmp_path / "boxes").glob("*/*.png")) == [24, 48]
    model.predict([photo(50), photo(51)], sort_into=tmp_path / "held")
    assert sorted(path.name for path in (tmp_path / "held").glob("*/*")) == ["0.png", "1.png"]


def test_the_command_says_where_each_copy_is(model, batch, tmp_path, fewshot):
    out = tmp_path / "out"
    answer = fewshot("predict", tmp_path / "model", batch, "--out", tmp_path / "p.csv", "--sort-into", out)
    assert {name: files(out)[path] for name, path in answer["sorted"]["copies"].items()} == files(batch)


def test_sorted_folders_are_guesses_until_a_person_moves_a_file(model, batch, tmp_path):
    out, data = tmp_path / "out", open_data(batch)
    table = accepted(model, data)
    table.loc[table["id"] == "b/1.png", "decision"] = "review"
    sort_into(out, data, table, model.info)
    assert open_data(out).counts("label") == {"cat": 2, "dog": 1}
    with pytest.raises(UserError, match="a model guessed"):
        evaluate(model, out)
    (out / "review/1.png").rename(out / "dog/mine.png")
    assert open_data(out).guessed("label").tolist() == [True, True, True, False]
    with pytest.raises(UserError, match="checking only some"):
        evaluate(model, out)
    assert evaluate(model, open_data(out, no_guess="sources")).images == 4


@pytest.mark.parametrize("way", ["zip", "renamed", "zipped by hand", "inside another"])
def test_the_guesses_go_wherever_the_folder_goes(model, batch, tmp_path, way):
    data, out = open_data(batch), tmp_path / "outer" / "out"
    table = accepted(model, data)
    table.loc[table["id"] == "b/1.png", "decision"] = "review"
    sort_into(out, data, table, model.info, checked=["a/2.png"])
    (out / "cat/1.png").rename(out / "cat/renamed.png")
    sort_into_zip(tmp_path / "s.zip", data, table, model.info, checked=["a/2.png"])
    moved = {
        "zip": lambda: tmp_path / "s.zip",
        "renamed": lambda: out.rename(tmp_path / "other"),
        "zipped by hand": lambda: shutil.make_archive(tmp_path / "mine", "zip", out.parent),
        "inside another": lambda: out.parent,
    }[way]()
    opened = open_data(moved)
    assert opened.counts("label") == {"cat": 2, "dog": 1} and opened.guessed("label").sum() == 2
    assert not any("fewshot-sorted" in notice.text for notice in opened.notices)
