"""docs/cli.md, and the checkpoint's fields in checkpoints/README.md."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from fsl_core import load_model
from tests.released.kit import (
    BIASED,
    ENCODER,
    PARTS,
    SAVED,
    check,
    pinned,
    python,
    read_csv,
    write_photos,
    write_table,
)

DATA = "--table --file-column --where --device --seed"
SHAPE = "--methods --ways --shots --queries --episodes --group"
TRAIN = f"{DATA} --json --label --recipe --set --out --overwrite --estimate"
FLAGS = {
    "app": f"{DATA} --encoder --plugin --port --no-browser --host --data-root",
    "inspect": f"{DATA} --json --encoder",
    "encode": f"{DATA} --json --encoder --out",
    "compare": f"{DATA} {SHAPE} --json --encoder --label --plugin --leave-one-out --episode --resample"
    " --sweep --pool --out",
    "diagnose": f"{DATA} --json --encoder --label --against",
    "train encoder": f"{TRAIN} --arch --method --pretrained --teacher",
    "train hallucinator": f"{TRAIN} --encoder --vector",
    "train membership": f"{TRAIN} --encoder",
    "fit": f"{DATA} --json --encoder --label --plugin --out --method --episode",
    "predict": f"{DATA} --json --encoder --plugin --out --unknown",
    "report": f"{DATA} {SHAPE} --json --encoder --label --plugin --out --against",
    "replay": "--json --device --plugin --data --table --out",
    "cache": "--json --clear",
}
TWO = ["--methods", "protonet,nearest", "--episodes", 30]
COMPARISONS = {
    "defaults": [],
    "shape": [*TWO, "--label", "label", "--ways", 3, "--shots", "1,4", "--queries", 6, "--seed", 5, "--device", "cpu"],
    "two ways": [*TWO, "--ways", 2],
    "group": [*TWO, "--group", "site"],
    "leave-one-out": ["--methods", "protonet,nearest", "--leave-one-out"],
    "few images": ["--methods", "protonet,nearest", "--where", "role=support"],
    "images": [*TWO, "--resample", "images"],
    "groups": [*TWO, "--resample", "groups", "--group", "site"],
    "classes": [*TWO, "--resample", "classes"],
    "sweep": ["--methods", "protonet", "--sweep", "fsn:dim=1,2,4", "--episodes", 30],
    "base mean": ["--methods", "simpleshot,simpleshot:centre=support", "--where", "split=test", "--episodes", 30],
}
BRIEF = ["--set", "steps=2", "--set", "validations=1", "--set", "validation_episodes=5", "--device", "cpu"]
SMALL = ["--set", "width=4", "--set", "condition=4"]


def check_files(name, folder):
    """Every file that the release writes is there, and every CSV has the columns that it had."""
    released = json.loads((PARTS.parent / "files.json").read_text())[name]
    starts = {".png": b"\x89PNG", ".pdf": b"%PDF"}
    for file, columns in released.items():
        content = (folder / file).read_bytes()
        assert content and content.startswith(starts.get(Path(file).suffix, b"")), file
        if columns:
            assert set(columns) <= read_csv(folder / file)[0].keys(), file


def check_checkpoint(name, answer, prefixes):
    pinned(name, answer)
    with safe_open(answer["checkpoint"], "np") as file:
        about = json.loads(file.metadata()["fewshot"])
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    assert about["format"] == "fewshot-checkpoint" and about["version"] >= 1
    pinned(name, about | {"checkpoint": ""})
    assert prefixes <= {key.partition(".")[0] for key in tensors}
    assert 0 <= answer["metrics"]["validation_accuracy"] <= 1
    return tensors


@pytest.fixture
def eight(tmp_path):
    return write_photos(tmp_path / "eight", classes="abcdefgh", each=10)


@pytest.mark.parametrize("command", FLAGS)
def test_help_lists_the_flags(command, fewshot):
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[a-z-]+", fewshot(*command.split(), "--help", text=True)))


def test_as_a_module():
    assert python("-m", "fsl_core.cli", "cache", "--json")["bytes"] == 0


def test_inspect(photos, tmp_path, fewshot):
    flags = ["--table", write_table(tmp_path / "table.csv", photos), "--file-column", "file"]
    narrowed = fewshot(
        "inspect", photos, *flags, "--where", "light=day", "--where", "label=cat", "--where", "label=dog"
    )
    assert (narrowed["images"], narrowed["labels"]["label"]) == (12, {"cat": 6, "dog": 6})
    (photos / "cat" / "empty.png").touch()
    (photos / "metadata.csv").write_text("file_name,light\ncat/01.png,day\ndog/01.png,Day\n")
    answer = fewshot("inspect", photos, "--encoder", "pixels", "--device", "cpu", "--seed", 1)
    pinned("inspect", answer)
    assert answer["warnings"] and all(isinstance(warning, str) for warning in answer["warnings"])
    assert "cat" in fewshot("inspect", photos, text=True)


def test_encode_and_cache(photos, home, fewshot):
    (photos / "cat" / "empty.png").touch()
    pinned("encode", fewshot("encode", photos, "--encoder", "pixels", "--out", "out.npz"))
    assert fewshot("encode", photos, "--encoder", "pixels", "--out", "out.npz")["encoded"] == 0
    with np.load("out.npz") as saved:
        assert (saved["id"][12], saved["label"][12]) == ("dog/00.png", "dog")
        assert saved["format_version"] >= 1
        pinned("pixels", saved["embeddings"][::12, ::97])
    assert fewshot("inspect", "out.npz")["labels"] == {"label": {"cat": 12, "dog": 12, "eel": 12}}

    cache = fewshot("cache")
    assert (Path(cache["cache"]), Path(cache["work"])) == (home / "cache", home / "work")
    assert cache["bytes"] == sum(cache["parts"].values()) >= cache["parts"]["embeddings"] > 0
    (home / "work").mkdir(exist_ok=True)
    kept = shutil.copy("out.npz", home / "work")
    assert fewshot("cache", "--clear")["bytes"] == 0
    assert Path(kept).exists()
    assert fewshot("encode", photos, "--encoder", "pixels")["encoded"] == 36


@pytest.mark.parametrize("case", COMPARISONS)
def test_compare(case, fewshot):
    answer = fewshot("compare", PARTS, *COMPARISONS[case])
    pinned(f"command.{case}", answer)
    for result in answer["results"]:
        assert result["ci95_data"][0] <= result["accuracy"] <= result["ci95_data"][1]
    for difference in answer["differences"]:
        low, high = difference["ci_data"]
        assert low <= difference["difference"] <= high
        assert difference["verdict"] == ("better" if low > 0 else "worse" if high < 0 else "no clear difference")


def test_compare_encoders(photos, fewshot):
    shutil.copy(ENCODER, "seed0.safetensors")
    flags = ["--encoder", "pixels,seed0.safetensors", "--methods", "protonet", "--episodes", 30]
    pinned("encoders", fewshot("compare", photos, *flags))


@pytest.mark.long
def test_compare_writes_a_folder_that_replays(tmp_path, fewshot):
    shutil.copy(PARTS, "parts.npz")
    fewshot("compare", "parts.npz", *TWO, "--seed", 1, "--out", "run")
    answer = fewshot("compare", "parts.npz", *TWO, "--out", "run")
    check_files("compare", tmp_path / "run")
    record = json.loads(Path("run/record.json").read_text())
    assert record["format"] == "fewshot-record"

    again = fewshot("replay", "run", "--device", "cpu")
    assert (again["reproduced"], again["changes"]) == (True, [])
    check(again, {key: answer[key] for key in ("results", "differences", "skipped", "settings")}, "replay")
    Path("parts.npz").rename("moved.npz")
    fewshot("replay", "run/record.json", exits=2)
    assert fewshot("replay", "run/record.json", "--data", "moved.npz", "--out", "again")["reproduced"] is True
    check_files("compare", tmp_path / "again")

    with np.load("moved.npz") as parts:
        np.savez("other.npz", **{**parts, "embeddings": parts["embeddings"] * ([1] + [0.01] * 7)})
    changed = fewshot("replay", "run", "--data", "other.npz", exits=1)
    assert changed["reproduced"] is False
    assert changed["changes"] and all(isinstance(change, str) for change in changed["changes"])


@pytest.mark.slow
def test_report(tmp_path, fewshot):
    """It goes over an earlier run's folder, and takes its labels from a table that then moves."""
    with np.load(BIASED) as biased:
        np.save("biased.npy", biased["embeddings"])
        rows = [f"{state},{camera}\n" for state, camera in zip(biased["state"], biased["camera"], strict=True)]
    Path("labels.csv").write_text("".join(["state,camera\n", *rows]))
    flags = ["biased.npy", "--table", "labels.csv", "--label", "state", *TWO, "--out", "report"]
    flags += ["--ways", 2, "--shots", 3, "--queries", 5, "--group", "none", "--seed", 2]
    compared = fewshot("compare", *flags)
    answer = fewshot("report", *flags, "--against", "camera")
    assert Path(answer["report"]).resolve() == (tmp_path / "report" / "report.html").resolve()
    assert Path(answer["record"]).resolve() == (tmp_path / "report" / "record.json").resolve()
    check_files("report", tmp_path / "report")
    assert not re.search(r"""<(script|img|link)[^>]*(src|href)=["']?http""", Path(answer["report"]).read_text("utf-8"))
    Path("labels.csv").rename("moved.csv")
    again = fewshot("replay", answer["record"], "--table", "moved.csv")
    assert again["reproduced"] is True
    check(again["results"], compared["results"], "report")


def test_diagnose_images_without_a_second_labelling(photos, fewshot):
    answer = fewshot("diagnose", photos, "--encoder", "pixels")
    check(answer, {"summary": {"cause": "<text>", "text": "<text>"}, "notes": "<list>"}, "diagnose")
    for name in "independence missing-features local-only bias dimension subspaces duplicates labels".split():  # noqa: SIM905
        assert answer["diagnostics"][name]["verdict"] in ("supported", "refuted", "inconclusive")


def test_fit_and_predict(fewshot):
    support = ["--where", "role=support", "--where", "split=test"]
    fewshot("fit", PARTS, "--label", "site", "--method", "ridge", "--out", "model.safetensors")
    answer = fewshot("fit", PARTS, *support, "--method", "auto", "--out", "model.safetensors")
    assert Path(answer["model"]).samefile("model.safetensors")
    pinned("fit", answer)
    pinned("predict", fewshot("predict", "model.safetensors", PARTS, "--where", "split=test"))
    rows = read_csv("predictions.csv")
    assert {"id", "prediction", "confidence", "nearest_support"} <= rows[0].keys()
    pinned("predict.csv", [[r["id"], r["prediction"], float(r["confidence"]), r["nearest_support"]] for r in rows[::4]])

    for _ in range(2):
        unknown = fewshot("predict", SAVED / "models" / "auto.safetensors", PARTS, "--unknown", "--out", "all.csv")
    pinned("unknown", [row["prediction"] for row in read_csv("all.csv")])
    assert (unknown["images"], sum(unknown["predictions"].values())) == (180, 180)
    assert unknown["predictions"]["unknown"] > 0
    assert fewshot("predict", "model.safetensors", PARTS, *support)["score"] is None


def test_fit_on_images_and_move_the_encoder(photos, tmp_path, fewshot):
    shutil.copy(ENCODER, "first.safetensors")
    table = ["--table", write_table(tmp_path / "table.csv", photos), "--file-column", "file"]
    flags = ["--where", "light=day", "--label", "label", "--method", "fsn:dim=2", "--encoder", "first.safetensors"]
    fewshot("fit", photos, *table, *flags, "--out", "model.safetensors")
    assert load_model("model.safetensors").classes == ["cat", "dog", "eel"]
    Path("first.safetensors").rename("second.safetensors")
    pinned("predict.images", fewshot("predict", "model.safetensors", photos, *table, "--encoder", "second.safetensors"))
    fewshot("predict", "model.safetensors", photos, "--encoder", "pixels", exits=2)


def test_train_encoder_with_two_seeds_and_pool(eight, fewshot):
    flags = ["train", "encoder", eight, *BRIEF, "--set", "ways=3", "--out", "conv4.safetensors"]
    answer = fewshot(*flags)
    assert Path(answer["checkpoint"]).samefile("conv4.safetensors")
    check_checkpoint("train.encoder", answer, {"backbone"})
    assert fewshot("encode", eight, "--encoder", "conv4.safetensors")["dim"] == 64
    assert "--overwrite" in fewshot(*flags, "--seed", 1, exits=2)
    shutil.copy("conv4.safetensors", "seed0.safetensors")
    other = fewshot(*flags, "--seed", 1, "--overwrite")
    assert (other["settings"]["seed"], other["classes"]) == (1, answer["classes"])
    assert other["run"] != answer["run"]

    seeds = ["--encoder", "seed0.safetensors,conv4.safetensors"]
    compared = fewshot("compare", eight, *seeds, "--methods", "protonet", "--episodes", 10, "--pool")
    mean = sum(result["accuracy"] for result in compared["results"]) / 2
    pooled = {"method": "protonet", "shots": "<number>", "trainings": 2, "accuracy": mean, "ci95_trainings": "<pair>"}
    check(compared["pooled"], [pooled], "pooled")


def test_train_teacher_and_student(eight, fewshot):
    flags = ["train", "encoder", eight, *BRIEF, "--arch", "conv4", "--label", "label", "--set", "batch=8"]
    teacher = fewshot(*flags, "--method", "cross-entropy", "--out", "teacher.safetensors")
    check_checkpoint("train.teacher", teacher, {"backbone", "head"})
    student = fewshot(
        *flags, "--method", "distillation", "--teacher", "teacher.safetensors", "--out", "student.safetensors"
    )
    check_checkpoint("train.student", student, {"backbone", "head"})


def test_train_hallucinator(eight, fewshot):
    flags = ["--encoder", ENCODER]
    answer = fewshot("train", "hallucinator", eight, *flags, *BRIEF, *SMALL, "--out", "tfh.safetensors")
    tensors = check_checkpoint("train.tfh", answer, {"hallucinator"})
    assert {tensor.dtype for key, tensor in tensors.items() if key.endswith("weight")} == {np.dtype("float16")}
    compared = fewshot("compare", eight, *flags, "--methods", "tfh:checkpoint=tfh.safetensors", "--episodes", 3)
    assert (len(compared["results"]), compared["skipped"]) == (1, [])


@pytest.mark.parametrize(
    ("command", "method", "prefix"),
    [
        (["hallucinator", "--vector", *SMALL], "vfh", "hallucinator"),
        (["membership", "--set", "shots=5"], "fsn-learned", "membership"),
    ],
    ids=["vfh", "membership"],
)
def test_train_into_the_apps_list(command, method, prefix, home, fewshot):
    answer = fewshot("train", *command, PARTS, *BRIEF)
    check_checkpoint(f"train.{method}", answer, {prefix})
    assert Path(answer["checkpoint"]).parent == home / "work" / "checkpoints"
    assert fewshot("compare", PARTS, "--methods", method, "--episodes", 3)["results"][0]["method"] == method


@pytest.mark.parametrize("recipe", [[], ["--recipe", "paper"]], ids=["quick", "paper"])
def test_estimate_trains_nothing(recipe, fewshot):
    answer = fewshot(
        "train", "membership", PARTS, *recipe, "--set", "queries=5", "--estimate", "--out", "m.safetensors"
    )
    pinned(" ".join(["estimate", *recipe]), answer)
    assert answer["estimated_seconds"] > 0
    assert not Path("m.safetensors").exists()


@pytest.mark.parametrize(
    ("arguments", "item"),
    [
        (["inspect", "nowhere"], "nowhere"),
        (["inspect", PARTS, "--shade"], "--shade"),
        (["encode", PARTS, "--device", "abacus"], "abacus"),
        (["compare", PARTS, "--methods", "guess"], "guess"),
        (["compare", PARTS, "--group", "shade"], "shade"),
        (["compare", PARTS, "--resample", "moons"], "moons"),
        (["compare", PARTS, "--episode", "absent.json"], "absent.json"),
        (["diagnose", PARTS, "--label", "shade"], "shade"),
        (["train", "membership", PARTS, "--set", "shade=1"], "shade"),
        (["train", "membership", PARTS, "--recipe", "stew"], "stew"),
        (["fit", PARTS], "--out"),
        (["predict", "absent.safetensors", PARTS], "absent.safetensors"),
        (["report", PARTS], "--out"),
        (["replay", "absent.json"], "absent.json"),
        (["app", "nowhere", "--no-browser"], "nowhere"),
    ],
)
def test_a_mistake_exits_2_and_names_the_item(arguments, item, fewshot):
    assert item in fewshot(*arguments, exits=2, text=True)
