"""What the second release's commands add to the first's: docs/cli.md, and the pages that it links to."""

import json
import re
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.released.kit import ENCODER, PARTS, check, read_csv
from tests.released.second.kit import SAVED, write_boxes, write_deep, write_parts, write_vectors

READING = "--sheet --exclude --from-name --masks --no-guess --regions --intensity --bands --name-encoding"
FLAGS = {
    "app": READING,
    "inspect": READING,
    "encode": f"{READING} --overwrite",
    "assess": f"{READING} --table --file-column --where --device --seed --json --label --group --target --good"
    " --miss-rate --encoder --out --overwrite",
    "compare": f"{READING} --dirichlet --concentration --overwrite",
    "diagnose": f"{READING} --group",
    "train encoder": f"{READING} --plugin",
    "train hallucinator": READING,
    "train membership": READING,
    "fit": f"{READING} --group --overwrite",
    "predict": f"{READING} --heat-maps --overwrite",
    "export": "--json --out --encoder --overwrite",
    "report": f"{READING} --good --dirichlet --overwrite",
    "replay": "--overwrite",
}
RATE = {"value": "<number>", "ci95": "<pair>"}
PIXELS = ["--encoder", "pixels"]


@pytest.fixture
def parts(tmp_path):
    return write_parts(tmp_path / "parts", ok=6, dent=4, scratch=4)


@pytest.fixture
def repeats():
    """Three near copies of each of 24 objects, whose classes are hard to tell apart."""
    return write_vectors("repeats.npz", [8, 8, 8], shots=3, gap=0.15)


@pytest.mark.parametrize("command", FLAGS)
def test_help_lists_the_flags(command, fewshot):
    assert set(FLAGS[command].split()) <= set(re.findall(r"--[a-z-]+", fewshot(*command.split(), "--help", text=True)))


def test_inspect_masks_and_exclusions(tmp_path, fewshot):
    parts = write_parts(tmp_path / "parts", masks=True, ok=6, dent=4, scratch=4)
    answer = fewshot("inspect", parts)
    check(answer, {"images": 14, "masks": 8, "task": "label", "unlabelled": {"label": 0}, "skipped": []}, "inspect")
    assert answer["account"] and all(isinstance(line, str) for line in answer["account"])
    assert fewshot("inspect", parts, "--no-guess", "masks")["images"] == 22
    check(fewshot("inspect", parts, "--masks", "dent/*_mask.png"), {"images": 18, "masks": 4}, "masks")
    fewer = fewshot("inspect", parts, "--exclude", "SCRATCH", "--exclude", "00*")
    assert fewer["labels"]["label"] == {"dent": 3, "ok": 5}


def test_labels_from_names_and_splits(parts, fewshot):
    assert fewshot("inspect", parts, "--from-name", r"tray=(0[01])\.")["labels"]["tray"] == {"00": 3, "01": 3}
    Path("flat").mkdir()
    for file in parts.glob("*/*.png"):
        shutil.copy(file, f"flat/{file.parent.name}.{file.name}")
    assert fewshot("inspect", "flat")["labels"] == {"label": {"dent": 4, "ok": 6, "scratch": 4}}
    assert fewshot("inspect", "flat", "--no-guess", "names")["labels"] == {}
    write_parts(Path("split/train"), ok=2, dent=2)
    write_parts(Path("split/test"), seed=1, ok=1, dent=1)
    labels = fewshot("inspect", "split")["labels"]
    assert (labels["split"], labels["label"]) == ({"test": 2, "train": 4}, {"dent": 3, "ok": 3})
    assert "split" not in fewshot("inspect", "split", "--no-guess", "splits")["labels"]
    assert "shade" in fewshot("inspect", "split", "--no-guess", "shade", exits=2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("marks.tsv", "file\tlabel\nok/00.png\tleft\ndent/01.png\tright\n"),
        ("marks.txt", "ok/00.png left\ndent/01.png right\n"),
        ("marks.json", '{"ok/00.png": "left", "dent/01.png": "right"}'),
        ("marks.json", '{"left": ["ok/00.png"], "right": ["dent/01.png"]}'),
        ("marks.json", '[{"file": "ok/00.png", "label": "left"}, {"file": "dent/01.png", "label": "right"}]'),
        ("marks.jsonl", '{"file": "ok/00.png", "label": "left"}\n{"file": "dent/01.png", "label": "right"}\n'),
    ],
    ids=["tsv", "list", "files to classes", "classes to files", "objects", "lines"],
)
def test_label_files(name, content, parts, fewshot):
    Path(name).write_text(content)
    assert {"left": 1, "right": 1}.items() <= fewshot("inspect", parts, "--table", name)["labels"]["label"].items()


def test_a_workbooks_sheet(parts, fewshot):
    with pd.ExcelWriter("marks.xlsx") as book:
        for sheet, files in (("old", ["ok/00.png", "ok/01.png", "ok/02.png"]), ("new", ["ok/00.png", "ok/01.png"])):
            pd.DataFrame({"file": files, "age": sheet}).to_excel(book, sheet_name=sheet, index=False)
    assert fewshot("inspect", parts, "--table", "marks.xlsx")["labels"]["age"] == {"old": 3}
    assert fewshot("inspect", parts, "--table", "marks.xlsx", "--sheet", "new")["labels"]["age"] == {"new": 2}


def test_containers(parts, fewshot):
    files = sorted(parts.glob("*/*.png"))
    with tarfile.open("parts.tar.gz", "w:gz") as archive:
        archive.add(parts, "parts")
    images = [{"bytes": file.read_bytes(), "path": f"{row}.png"} for row, file in enumerate(files)]
    pd.DataFrame({"image": images, "label": [file.parent.name for file in files]}).to_parquet("parts.parquet")
    for data in ("parts.tar.gz", "parts.parquet"):
        assert fewshot("inspect", data)["labels"]["label"] == {"dent": 4, "ok": 6, "scratch": 4}
    assert fewshot("inspect", files[0])["images"] == 1


def test_name_encoding(parts, fewshot):
    with zipfile.ZipFile("old.zip", "w") as archive:
        archive.write(parts / "ok/00.png", "@@@@/0.png")
        archive.write(parts / "dent/00.png", "dent/0.png")
    Path("old.zip").write_bytes(Path("old.zip").read_bytes().replace(b"@@@@", "合格".encode("gbk")))
    assert fewshot("inspect", "old.zip", "--name-encoding", "gbk")["labels"]["label"] == {"dent": 1, "合格": 1}


def test_intensity_and_bands(parts, tmp_path, fewshot):
    def vectors(data, *flags):
        fewshot("encode", data, *PIXELS, *flags, "--out", "out.npz")
        with np.load("out.npz") as saved:
            return saved["embeddings"]

    deep = write_deep(tmp_path / "deep")
    assert vectors(deep, "--intensity", "0,4095").mean() > vectors(deep, "--intensity", "0,65535").mean()
    swapped = vectors(parts, "--bands", "3,2,1")
    for file in parts.glob("*/*.png"):
        Image.fromarray(np.asarray(Image.open(file))[..., ::-1]).save(file)
    np.testing.assert_allclose(swapped, vectors(parts), atol=1e-6)


def test_regions(tmp_path, fewshot):
    boxes = write_boxes(tmp_path / "boxes")
    labels = fewshot("inspect", boxes, "--regions")["labels"]
    assert (labels["label"], labels["image"]) == ({"dent": 3, "scratch": 3}, {"0.png": 2, "1.png": 2, "2.png": 2})
    fewshot("fit", boxes, "--regions", *PIXELS, "--out", "model.safetensors")
    fewshot("predict", "model.safetensors", boxes)
    box = {"id": "0.png#4_4_28_28", "image": "0.png", "xmin": "4", "ymin": "4", "xmax": "28", "ymax": "28"}
    assert any(box.items() <= row.items() for row in read_csv("predictions.csv"))


@pytest.mark.parametrize(("ending", "dim"), [("+layers", 832), ("+patches", 192), ("+48px", 64)])
def test_read_outs(ending, dim, parts, fewshot):
    assert fewshot("encode", parts, "--encoder", f"{ENCODER}{ending}")["dim"] == dim


def test_assess(fewshot):
    data = write_vectors("data.npz", [20, 12, 8], gap=0.3)
    answer = fewshot("assess", data, "--label", "label", "--target", 0.9, "--seed", 1, "--out", "model.safetensors")
    expected = {
        "accuracy": "<number>",
        "held_out_accuracy": "<number>",
        "ci95": "<pair>",
        "chance": 1 / 3,
        "majority": {"name": "a", "share": 0.5},
        "encoder": "stored",
        "method": "blend",
        "classes": {
            name: {"recall": "<number>", "ci95": "<pair>", "images": count, "objects": count}
            for name, count in zip("abc", (20, 12, 8), strict=True)
        },
        "suspects": "<list>",
        "leak": {"found": False, "evidence": [], "groups": []},
        "forecast": {"target": 0.9, "labels_needed": "<anything>", "more_labels": "<anything>"},
        "pass_fail": None,
    }
    check(answer, expected, "assess")
    assert answer["chance"] < answer["accuracy"] and answer["ci95"][0] <= answer["accuracy"] <= answer["ci95"][1]
    assert answer["forecast"]["verdict"] in ("reached", "reachable", "unlikely")
    check(answer["sentences"][0], {"role": "verdict", "text": "<text>"}, "sentences")
    check(answer["blend"][0], {"weight": "<number>"}, "blend")
    check(answer["confusions"][0], {"actual": "<text>", "predicted": "<text>", "ids": "<list>"}, "confusions")
    point = {"labels": "<number>", "accuracy": "<number>", "ci95": "<pair>", "extrapolated": True}
    check(answer["forecast"]["points"][-1], point, "points")

    assert Path(answer["model"]).samefile("model.safetensors")
    predicted = fewshot("predict", "model.safetensors", write_vectors("new.npz", [4, 4, 4], seed=1, gap=0.3))
    score = {"images": 12, "accuracy": "<number>", "calibration_error": "<number>", "may_be_repeats": False}
    check(predicted["score"], score, "score")
    for row in read_csv("predictions.csv"):
        assert sum(float(row[f"p_{name}"]) for name in "abc") == pytest.approx(1, abs=1e-3)
        assert row[f"p_{row['prediction']}"] == row["confidence"]


def test_assess_names_a_wrong_label(fewshot):
    with np.load(write_vectors("data.npz", [12, 12], gap=2)) as data:
        np.savez("wrong.npz", **{**data, "label": ["b", *data["label"][1:]]})
    assert "x0" in [suspect["id"] for suspect in fewshot("assess", "wrong.npz")["suspects"]]


def test_assess_chooses_among_encoders(photos, fewshot):
    shutil.copy(ENCODER, "own.safetensors")
    answer = fewshot("assess", photos, "--encoder", "pixels,own.safetensors", "--out", "model.safetensors")
    assert answer["encoder"] in ("pixels", "own.safetensors")
    Path("own.safetensors").rename("moved.safetensors")
    fewshot("predict", "model.safetensors", photos, exits=2)
    assert fewshot("predict", "model.safetensors", photos, "--encoder", "pixels,moved.safetensors")["images"] == 36


def test_assess_keeps_repeat_shots_apart(repeats, fewshot):
    answer = fewshot("assess", repeats)
    leak = answer["leak"]
    assert leak["found"] is True and leak["naive"] > leak["grouped"]
    assert "copies" in [evidence["kind"] for evidence in leak["evidence"]]
    assert sorted(map(sorted, leak["groups"]))[0] == ["x0", "x1", "x2"]
    for flags, objects in (([], 8), (["--group", "object"], 8), (["--group", "none"], 24)):
        check(fewshot("assess", repeats, *flags)["classes"]["a"], {"images": 24, "objects": objects}, str(flags))


def test_fit_and_diagnose_find_repeat_shots(repeats, fewshot):
    fit = ["fit", repeats, "--out", "model.safetensors"]
    check(fewshot(*fit), {"leak": {"found": True}, "calibration": {"grouped": True}}, "found")
    assert fewshot(*fit, "--group", "object")["calibration"]["grouped"] is True
    assert fewshot(*fit, "--group", "none")["calibration"]["grouped"] is False
    diagnosis = fewshot("diagnose", repeats, "--group", "repeats")
    check(diagnosis, {"leak": {"found": True}, "diagnostics": {"duplicates": {"verdict": "supported"}}}, "diagnose")


def test_pass_or_fail(fewshot):
    data = write_vectors("data.npz", [12, 8, 8])
    answer = fewshot("assess", data, "--good", "a", "--miss-rate", 0.2, "--out", "model.safetensors")["pass_fail"]
    check(answer, {"threshold": "<number>", "miss_rate": RATE, "false_alarm_rate": RATE, "auroc": RATE}, "pass_fail")
    assert np.shape(answer["roc"])[1] == 2

    predicted = fewshot("predict", "model.safetensors", write_vectors("new.npz", [5, 5, 5], seed=1))
    rows = read_csv("predictions.csv")
    assert predicted["verdicts"] == {name: [row["verdict"] for row in rows].count(name) for name in ("pass", "fail")}
    for row in rows:
        fails = float(row["defect_score"]) >= answer["threshold"]
        assert row["verdict"] == ("fail" if fails else "pass")
        assert row["defect_kind"] in (("b", "c") if fails else ("",))


def test_pass_or_fail_from_a_folder_without_labels(parts, fewshot):
    answer = fewshot("assess", parts / "ok", "--good", "fine", "--encoder", ENCODER, "--out", "model.safetensors")
    check(answer, {"accuracy": None, "ci95": None, "chance": None, "majority": None}, "good only")
    check(answer["pass_fail"], {"threshold": "<number>", "false_alarm_rate": RATE}, "pass_fail")
    assert fewshot("predict", "model.safetensors", parts, "--where", "label=dent")["verdicts"]["fail"] == 4


def test_heat_maps(tmp_path, fewshot):
    parts = write_parts(tmp_path / "parts", seed=1, ok=1, dent=1)
    predict = ["predict", SAVED / "pass-fail.safetensors", parts, "--encoder", f"{ENCODER}+patches", "--heat-maps"]
    fewshot(*predict, "heat")
    listed, rows = read_csv("heat/heat-maps.csv"), read_csv("predictions.csv")
    assert [(row["id"], row["evidence_for"]) for row in listed] == [(row["id"], row["prediction"]) for row in rows]
    for number, row in enumerate(listed, 1):
        assert re.fullmatch(rf"0*{number}-.+\.heat\.png", row["file"])
        assert Path("heat", row["file"]).read_bytes().startswith(b"\x89PNG")
    Path("heat/mine.txt").write_text("mine")
    fewshot(*predict, "heat", exits=2)
    fewshot(*predict, "heat", "--overwrite")
    assert Path("heat/mine.txt").read_text() == "mine"
    fewshot(*predict, parts / "heat", exits=2)


@pytest.mark.long
def test_export(parts, fewshot):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = SAVED / "pass-fail-pixels.safetensors"
    answer = fewshot("export", model, "--out", "model.onnx")
    outputs = ["probabilities", "defect_score"]
    expected = {"classes": ["dent", "ok"], "outputs": "<list>", "largest_difference": "<number>", "notes": "<list>"}
    check(answer, expected, "export")
    assert answer["outputs"][:2] == outputs
    session = onnxruntime.InferenceSession(answer["out"])
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    expected = {"format": "fewshot-onnx", "version": 2, "classes": ["dent", "ok"], "good": "ok", "notes": "<list>"}
    check(about, expected, "metadata")

    fewshot("predict", model, parts)
    for row in read_csv("predictions.csv"):
        probabilities, score = session.run(outputs, {"image": np.asarray(Image.open(parts / row["id"]))})
        assert probabilities.dtype == score.dtype == np.float32
        assert list(probabilities) == pytest.approx([float(row["p_dent"]), float(row["p_ok"])], abs=0.02)
        assert score.item() == pytest.approx(float(row["defect_score"]), abs=0.1)
        assert (row["verdict"] == "fail") == (float(row["defect_score"]) >= about["threshold"])


def test_compare_marks_transductive_methods_and_those_that_are_protonet(fewshot):
    transductive = ["pt-map", "laplacianshot", "tim", "alpha-tim"]
    methods = ",".join(["protonet", "nearest", "blend", *transductive])
    answer = fewshot("compare", PARTS, "--methods", methods, "--shots", 1, "--episodes", 5)
    results = {result["method"]: result for result in answer["results"]}
    assert [name for name, result in results.items() if result["transductive"]] == transductive
    assert {name: result["same_as"] for name, result in results.items() if result["same_as"]} == {"nearest": "protonet"}
    assert all(result["accuracy"] > 0.25 for result in results.values())
    every = {"ways": 9, "shots": [1], "queries": 15, "resample": "<anything>", "left_out": []}
    check(answer["about"], {"notes": "<list>", "all_classes": every}, "about")


def test_the_new_methods_take_their_options(parts, fewshot):
    methods = [
        "pt-map:power=0.7:strength=5:rate=0.1:steps=2",
        "laplacianshot:strength=0.5:neighbours=2:shift=0:steps=2",
        "tim:support_weight=0.2:confidence_weight=0.2:temperature=10:steps=2:rate=0.01",
        "alpha-tim:alpha=3:temperature=10:steps=2:rate=0.01",
        "patches:good=ok:marks=ignore:bank=64:strength=0.5",
        "blend:good=ok",
    ]
    flags = ["--encoder", f"{ENCODER}+patches", "--no-guess", "masks", "--shots", 2, "--queries", 2, "--episodes", 2]
    answer = fewshot("compare", parts, "--methods", ",".join(methods), *flags)
    assert ([result["method"] for result in answer["results"]], answer["skipped"]) == (methods, [])


@pytest.mark.parametrize(("flags", "concentration"), [(["--dirichlet"], 2), (["--concentration", 0.5], 0.5)])
def test_dirichlet(flags, concentration, fewshot):
    answer = fewshot("compare", PARTS, "--methods", "protonet", "--episodes", 5, "--queries", 4, *flags)
    assert answer["settings"]["dirichlet"] == concentration


@pytest.mark.long
def test_a_report_with_a_good_class_replays(fewshot):
    data = write_vectors("data.npz", [8, 8])
    flags = ["--good", "a", "--dirichlet", "--methods", "protonet", "--shots", 2, "--queries", 2, "--episodes", 5]
    answer = fewshot("report", data, *flags, "--out", "report")
    record = json.loads(Path(answer["record"]).read_text())
    check(record, {"format": "fewshot-record", "assessment": {"pass_fail": {"threshold": "<number>"}}}, "record")
    check(fewshot("replay", "report"), {"reproduced": True, "changes": []}, "replay")


@pytest.mark.parametrize(
    ("command", "out"),
    [
        (["encode", "data.npz"], "out.npz"),
        (["assess", "data.npz"], "out.safetensors"),
        (["fit", "data.npz"], "out.safetensors"),
        (["predict", SAVED / "auto-five-shots.safetensors", PARTS], "out.csv"),
    ],
    ids=["encode", "assess", "fit", "predict"],
)
def test_out_replaces_only_its_own_kind(command, out, fewshot):
    write_vectors("data.npz", [4, 4])
    Path(out).write_bytes(b"mine")
    assert "--overwrite" in fewshot(*command, "--out", out, exits=2)
    assert Path(out).read_bytes() == b"mine"
    fewshot(*command, "--out", out, "--overwrite")
    fewshot(*command, "--out", out)
    assert Path(out).read_bytes() != b"mine"


def test_an_input_is_never_replaced(fewshot):
    before = Path(write_vectors("data.npz", [4, 4])).read_bytes()
    fewshot("encode", "data.npz", "--out", "data.npz", "--overwrite", exits=2)
    assert Path("data.npz").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "item"),
    [
        (["assess", "nowhere"], "nowhere"),
        (["assess", PARTS, "--good", "shade"], "shade"),
        (["assess", PARTS, "--group", "shade"], "shade"),
        (["assess", PARTS, "--target", 95], "95"),
        (["assess", PARTS, "--good", "a", "--miss-rate", 7], "7"),
        (["inspect", PARTS, "--from-name", "shade"], "shade"),
        (["fit", PARTS, "--method", "tim", "--out", "model.safetensors"], "tim"),
        (["export", "absent.safetensors"], "absent.safetensors"),
        (["export", SAVED / "patches.safetensors"], "patches"),
    ],
)
def test_a_mistake_exits_2_and_names_the_item(arguments, item, fewshot):
    assert item in fewshot(*arguments, exits=2, text=True)
