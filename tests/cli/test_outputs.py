"""No command harms a user's file."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from fsl_core import open_data
from fsl_core.specs.episode import EPISODE, Episode
from tests.helpers import blobs

PIXELS = ("--encoder", "pixels")
QUICK = ("--methods", "protonet", "--episodes", 3)


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("fsl_core.reports.report._drawn", lambda charts, _: {f"figures/{n}.png": b"1" for n in charts})


@pytest.fixture
def model(photos, tmp_path, fewshot):
    fewshot("fit", photos, *PIXELS, "--out", tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def commands(photos, model):
    return {
        "fit": ("fit", photos, *PIXELS),
        "encode": ("encode", photos, *PIXELS),
        "predict": ("predict", model, photos),
    }


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "home" not in path.parts}


@pytest.mark.parametrize("verb", ["fit", "encode", "predict"])
def test_only_an_output_of_the_same_kind_is_replaced_unasked(commands, tmp_path, fewshot, verb):
    out = tmp_path / "out"
    for other, command in commands.items():
        out.unlink(missing_ok=True)
        fewshot(*command, "--out", out)
        fewshot(*commands[verb], "--out", out, fails=0 if other == verb else 2)
    for own in ("file_name,label\na.png,cat\n", "id,prediction,confidence,nearest_support,checked by me\n"):
        out.write_text(own)
        assert "--overwrite" in fewshot(*commands[verb], "--out", out, fails=2)
        assert out.read_text() == own
    fewshot(*commands[verb], "--out", out, "--overwrite")
    assert out.read_bytes() != own.encode()


def test_predictions_may_lie_among_the_photos_under_any_harmless_name(commands, photos, fewshot):
    for _ in range(2):
        assert fewshot(*commands["predict"], "--out", photos / "classified.csv")["images"] == 36


@pytest.mark.parametrize("verb", ["fit", "encode", "predict"])
def test_an_input_is_never_replaced(commands, photos, tmp_path, fewshot, verb):
    for table in (photos / "metadata.csv", tmp_path / "table.csv"):
        table.write_text("file,size\ncat00.png,big\n")
    os.link(tmp_path / "table.csv", tmp_path / "linked.csv")
    (photos / "cat" / "link.png").symlink_to(shutil.copy(photos / "cat/cat00.png", tmp_path / "far.png"))
    before = contents(tmp_path)
    for out in ("photos/metadata.csv", "photos/dog/metadata.csv", "photos/cat/cat01.png", "linked.csv", "far.png"):
        fewshot(*commands[verb], "--table", tmp_path / "table.csv", "--out", tmp_path / out, "--overwrite", fails=2)
    assert contents(tmp_path) == before


def test_weights_and_checkpoints_that_are_read_are_never_replaced(trained, model, photos, tmp_path, fewshot):
    weights, vfh = (shutil.copy(trained[kind], tmp_path) for kind in ("encoder", "vfh"))
    (mine := tmp_path / "mine.pt").write_bytes(b"my weights")
    before = contents(tmp_path)
    for arguments in (
        ("train", "membership", trained["data"], "--encoder", f"{mine}:arch=conv4", "--out", mine),
        ("train", "encoder", trained["data"], "--method", "distillation", "--teacher", weights, "--out", weights),
        ("fit", photos, "--encoder", weights, "--method", f"vfh:checkpoint={vfh}", "--out", vfh),
        ("predict", model, photos, "--out", model),
    ):
        assert "which this command reads" in fewshot(*arguments, "--overwrite", fails=2)
    assert "--overwrite" in fewshot("train", "encoder", trained["data"], "--out", mine, fails=2)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["record.json", "report.html", "notes.txt"])
def test_a_folder_with_a_users_file_is_refused(photos, tmp_path, fewshot, name):
    (out := tmp_path / "out").mkdir()
    (out / name).write_text('{"mine": 1}')
    assert "--overwrite" in fewshot("compare", photos, *PIXELS, *QUICK, "--out", out, fails=2)
    assert contents(out) == {out / name: b'{"mine": 1}'}
    fewshot("compare", photos, *PIXELS, *QUICK, "--out", out, "--overwrite")
    assert json.loads((out / "record.json").read_text())["format"] == "fewshot-record"
    assert (out / name).is_file()


def test_a_report_replaces_an_earlier_one_whole_and_nothing_else(photos, tmp_path, fewshot):
    command = ("compare", photos, *PIXELS, *QUICK, "--out", out := tmp_path / "out")
    fewshot(*command, "--shots", "1,2")
    (out / "figures/mine.png").write_text("mine")
    fewshot(*command)
    assert ((out / "figures/shots.png").exists(), (out / "figures/mine.png").read_text()) == (False, "mine")
    (out / "tables/results.tex").write_text("my wording")
    before = contents(out)
    assert "tables/results.tex" in fewshot(*command, fails=2)
    assert "which this command reads" in fewshot("replay", out, "--out", out, "--overwrite", fails=2)
    assert contents(out) == before


def test_a_report_in_the_data_folder_is_no_class(photos, fewshot, monkeypatch):
    image = (photos / "cat/cat00.png").read_bytes()
    monkeypatch.setattr("fsl_core.reports.report._drawn", lambda charts, _: {f"figures/{n}.png": image for n in charts})
    before = open_data(photos).summary()["labels"]
    fewshot("compare", photos, *PIXELS, *QUICK, "--out", photos / "report")
    assert open_data(photos).summary()["labels"] == before


def damage(path):
    content = bytearray(Path(path).read_bytes())
    content[-2100:-100] = bytes(2000)
    Path(path).write_bytes(content)
    return path


def test_a_damaged_model_or_checkpoint_exits_2(model, photos, trained, tmp_path, fewshot):
    renamed = tmp_path / "renamed"
    seen = ("--no-guess", "seen")  # the photos are among those that it was trained on
    renamed.write_bytes(model.read_bytes().replace(b'\\"eel\\"', b'\\"elk\\"'))
    encoder, tfh = (damage(shutil.copy(trained[kind], tmp_path)) for kind in ("encoder", "tfh"))
    for arguments in (
        ("predict", renamed, photos, "--out", tmp_path / "p.csv"),
        ("predict", damage(model), photos, "--out", tmp_path / "p.csv"),
        ("encode", photos, "--encoder", encoder),
        ("compare", photos, "--encoder", trained["encoder"], "--methods", f"tfh:checkpoint={tfh}", *seen),
    ):
        assert "does not match its checksum" in fewshot(*arguments, fails=2)


def test_a_replay_takes_the_recorded_checkpoint_and_not_the_newest(tmp_path, home, fewshot):
    vectors, labels = blobs(classes=8, each=12, gap=0.4)
    np.savez(data := tmp_path / "v.npz", embeddings=vectors, label=labels)
    train = ("train", "hallucinator", data, "--vector", "--set", "steps=2", "--set", "width=4", "--seed")
    recorded = Path(fewshot(*train, 0)["checkpoint"])
    first = fewshot(
        "compare", data, "--methods", "protonet,vfh,fsn-learned", "--episodes", 9, "--out", tmp_path / "out"
    )
    newer = Path(fewshot(*train, 1)["checkpoint"])
    recorded = recorded.rename(recorded.with_name("renamed.safetensors"))
    again = fewshot("replay", tmp_path / "out")
    assert ([row["loss"] for row in again["results"]], again["changes"]) == (
        [row["loss"] for row in first["results"]],
        [],
    )
    shutil.copy(newer, recorded)
    assert "is gone, or has been replaced" in fewshot("replay", tmp_path / "out", fails=1)["changes"][-1]


def test_one_missing_photo_leaves_the_rest_of_an_episode(photos, tmp_path, fewshot):
    support = {"cat/cat00.png": "cat", "cat/gone.png": "cat", "dog/dog00.png": "dog"}
    EPISODE.save(path := tmp_path / "e.json", Episode(("cat", "dog"), support, {"cat/cat01.png": "cat"}))
    answer = fewshot("compare", photos, *PIXELS, "--episode", path, "--methods", "protonet")
    assert (answer["results"][0]["accuracy"], "cat/gone.png" in answer["about"]["notes"][0]) == (1, True)
    assert fewshot("fit", photos, *PIXELS, "--episode", path, "--out", tmp_path / "m")["classes"] == ["cat", "dog"]
