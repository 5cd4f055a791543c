"""Exported files, run by onnxruntime alone, against `predict` on the same image files."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tifffile
from PIL import Image

from fsl_core import UserError, assess, embed, load_model, open_data
from fsl_core.base.progress import silent
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.onnx import export, wrapping
from fsl_core.classifier.onnx.sample import may_replace
from fsl_core.data.reading import PixelReading
from fsl_core.methods.blend import Blend
from fsl_core.specs.request import ExportSpec
from tests.colours import COLOURS, painted, write_colours
from tests.deployment.samples import check_sample
from tests.helpers import blob_data, photo, settings, write_photos

SIZES = [(24, 24), (90, 31), (17, 60), (200, 150)]


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


def exported(model, folder, **options):
    model.save(folder / "model")
    return export.run_export(ExportSpec(str(folder / "model"), **options), settings(), silent)


def fitted(data, encoder, method):
    return fit_model(embed(data, encoder), data.classes_of("label"), method, "label")[0]


def check_agreement(model, folder, also=(), **options):
    """Export the model, and run its sample on new photos of several sizes. Returns the file and `predict`'s table."""
    content = exported(model, folder, **options).content
    images = [*(photo(99, kind, size, noise=60) for kind in range(3) for size in SIZES), *also]
    (folder / "new").mkdir()
    for number, image in enumerate(images):
        image.save(folder / f"new/{number:02d}.{'jpg' if number % 2 else 'png'}")
    table = check_sample(model, content, folder / "new", **options)
    session = onnxruntime.InferenceSession(content)
    if len(model.classes) > 1:  # as a program for version 1 of the format runs it
        assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes
        found = session.run(None, {"image": np.asarray(images[0])})[0]
        np.testing.assert_allclose(found, table.loc[0, [f"p_{name}" for name in model.classes]].tolist(), atol=0.01)
    return content, table


@pytest.mark.long
@pytest.mark.parametrize("method", ["protonet", "subspace", "simplex", "fsn", "fsn:dim=2:combine=min", "auto"])
def test_each_method_answers_as_its_model_does(method, tmp_path):
    data = open_data(write_photos(tmp_path / "photos", each=6, noise=60))
    data = data.take(np.arange(1, 18) if method == "fsn" else np.arange(18))  # with unequal shots, too
    model = fitted(data, "pixels", method)
    check_agreement(model, tmp_path, also=[data.images.image(0)], precision=0)


@pytest.mark.long
def test_hallucinated_prototypes(trained, tmp_path):
    data = open_data(trained["data"]).take(np.array([0, 14, 28]))
    model = fitted(data, trained["encoder"], f"tfh:m=5:checkpoint={trained['tfh']}")
    check_agreement(model, tmp_path)


@pytest.mark.long
def test_an_assessment_with_two_encoders_layers_patches_and_unlabelled_images(trained, tmp_path):
    data = open_data(write_photos(tmp_path / "photos", noise=60))
    data = data.relabel({"label": dict.fromkeys(data.ids[::2], "")})
    model = assess(data, good="cat", group="none", encoders=["pixels", trained["encoder"] + "+layers"]).model
    content, table = check_agreement(model, tmp_path, precision=0.5, unknown=True)
    assert set(table["verdict"]) == {"pass", "fail"}
    stored = {own.key: json.loads(own.value) for own in onnx.load_from_string(content).metadata_props}
    assert (stored["good"], stored["threshold"]) == ("cat", model.info.defects.threshold)
    assert b"fsl_core" not in content and str(tmp_path).encode() not in content


@pytest.mark.long
def test_the_best_effort_with_names_and_a_turned_view(tiny_encoders, tmp_path, monkeypatch):
    monkeypatch.setattr(Blend, "_encoder_subsets", lambda _: [(1, 2)])
    answer = assess(
        open_data(write_colours(tmp_path / "photos")), encoders="resnet18+32px", group="none", effort="best"
    )
    assert answer.runs == ("resnet18+layers+32px", "siglip2+layers", "resnet18+layers+32px+turned")
    model = answer.model
    assert model.tensors["names.strengths"].item() > 0.1
    check_agreement(model, tmp_path, also=[painted(colour, 99) for colour in COLOURS])


@pytest.mark.long
def test_good_images_alone(tmp_path):
    data = open_data(write_photos(tmp_path / "ok", ["ok"]))
    model = assess(data, good="ok", group="none", encoders="pixels").model
    content, table = check_agreement(model, tmp_path, also=[data.images.image(0)], precision=0)
    assert set(table["prediction"]) == {"ok", "defect"}
    session = onnxruntime.InferenceSession(content)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    probabilities = session.run(None, {"image": np.asarray(photo(99, 2))})[0]
    assert classes[probabilities.argmax()] == "defect"  # what the program for version 1 prints


@pytest.mark.long
def test_strangers_and_a_new_source(tmp_path):
    model = fitted(open_data(write_photos(tmp_path / "photos")), "pixels", "auto")
    content = exported(model, tmp_path, unknown=True).content
    for name in ("same", "tinted"):
        (tmp_path / name).mkdir()
    for number in range(30):
        image = photo(1000 + number, number % 3)
        image.save(tmp_path / f"same/{number}.png")
        Image.blend(image, Image.new("RGB", image.size, "red"), 0.05).save(tmp_path / f"tinted/{number}.png")
    photo(0, 7).save(tmp_path / "same/stranger.png")
    (tmp_path / "same/broken.png").write_bytes(b"no image")
    same = check_sample(model, content, tmp_path / "same", unknown=True).set_index("id")
    assert set(same["decision"]) == {"accept", "review", "unreadable"}
    assert same.loc["stranger.png", ["prediction", "unlike"]].tolist() == ["unknown", True]
    tinted = check_sample(model, content, tmp_path / "tinted", unknown=True)
    assert "the batch is from a new source" in set(tinted["reason"])


def shape(number):
    """A disc for an even number, and else a bar, as booleans [32, 32]."""
    rows, columns = np.mgrid[-16:16, -16:16] + number % 3
    return abs(rows) < 3 + number / 8 if number % 2 else rows**2 + columns**2 < 60 + 3 * number


def grainy(number, bands):
    noise = np.random.default_rng(number).integers(0, 300, (32, 32, bands))
    return (500 + noise + shape(number)[..., None] * np.linspace(2500, 500, bands)).astype(np.uint16)


WRITERS = {
    "transparent.png": lambda path, n: Image.fromarray(np.uint8(shape(n)[..., None] * [0, 0, 0, 255])).save(path),
    "16-bit.png": lambda path, n: Image.fromarray(grainy(n, 1)[..., 0]).save(path),
    "13 bands.tif": lambda path, n: tifffile.imwrite(path, grainy(n, 13), photometric="minisblack", planarconfig=1),
}


@pytest.mark.long
@pytest.mark.parametrize("kind", WRITERS)
def test_the_sample_reads_images_as_its_model_does(kind, tmp_path):
    for number in range(18):
        folder = tmp_path / ("new" if number >= 12 else f"data/{'bar' if number % 2 else 'disc'}")
        folder.mkdir(parents=True, exist_ok=True)
        WRITERS[kind](folder / f"{number} {kind}", number)
    model = fitted(open_data(tmp_path / "data"), "pixels", "protonet")
    table = check_sample(model, exported(model, tmp_path, precision=0).content, tmp_path / "new", precision=0)
    assert table["prediction"].tolist() == ["disc", "bar"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["blend", "tfh"])
def test_the_pretrained_encoders(method, pretrained, photos, tmp_path):
    pretrained("resnet18"), pretrained("dinov2-small")
    data = open_data(photos)
    model = assess(data, good="cat").model if method == "blend" else fitted(data, "dinov2-small", method)
    check_agreement(model, tmp_path)


@pytest.mark.long
def test_a_file_that_disagrees_is_not_written(photos, tmp_path, monkeypatch, fewshot):
    reading = wrapping._reading
    monkeypatch.setattr(wrapping, "_reading", lambda _, sizes: reading(PixelReading((0, 200), None, True), sizes))
    fitted(open_data(photos), "pixels", "auto").save(tmp_path / "model")
    assert "not give the model's own" in fewshot("export", tmp_path / "model", "--out", tmp_path / "m.onnx", fails=2)
    assert not (tmp_path / "m.onnx").exists()


def test_what_cannot_be_exported_is_refused_by_name(photos, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="method logistic cannot"):
        exported(fitted(open_data(photos), "pixels", "logistic"), tmp_path)
    with pytest.raises(UserError, match="stored vectors"):
        exported(fitted(blob_data(), None, "protonet"), tmp_path)
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install .*onnx onnxscript onnxruntime$"):
        exported(fitted(open_data(photos), "pixels", "protonet"), tmp_path)


@pytest.mark.long
def test_the_command_and_the_manuals_lines(photos, fewshot, monkeypatch):
    monkeypatch.chdir(photos.parent)
    fewshot("fit", photos, "--encoder", "pixels", "--out", "model.safetensors")
    assert "which this command reads" in fewshot("export", "model.safetensors", "--out", "model.safetensors", fails=2)
    Path("other.onnx").write_text("mine")
    assert "--overwrite" in fewshot("export", "model.safetensors", "--out", "other.onnx", fails=2)
    assert fewshot("export", "model.safetensors")["sample"] == "classify_model.py"
    manual = (Path(__file__).parents[2] / "docs/deploy.md").read_text(encoding="utf-8")
    assert re.findall(r"```python\n(.*?)```", manual, re.DOTALL) == [Path("classify_model.py").read_text()]
    assert may_replace(Path("classify_model.py"), "model.onnx")

    photo(50, 1, (80, 60)).save("part.jpg")
    code = Path("classify_model.py").read_text() + "assert 'torch' not in sys.modules\n"
    Path("classify_model.py").write_text(code)
    fewshot("export", "model.safetensors")  # it replaces its own file, and leaves an edited program
    assert Path("classify_model.py").read_text() == code
    row = json.loads(subprocess.check_output([sys.executable, "classify_model.py", "part.jpg"]))
    expected = load_model("model.safetensors").predict("part.jpg").iloc[0]
    assert (row["prediction"], row["confidence"]) == ("dog", pytest.approx(expected["confidence"], abs=0.01))
