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
from onnx import TensorProto, helper
from PIL import Image

from fsl_core import UserError, assess, embed, load_model, open_data
from fsl_core.base.progress import silent
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.onnx import export, graph
from fsl_core.data.pixels.scientific import Raster
from fsl_core.data.reading import PixelReading
from fsl_core.specs.request import ExportSpec
from tests.helpers import blob_data, photo, settings, write_photos

SIZES = [(24, 24), (90, 31), (17, 60), (200, 150)]


@pytest.fixture(autouse=True)
def exact(monkeypatch):
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


def exported(model, folder):
    model.save(folder / "model")
    return export.run_export(ExportSpec(str(folder / "model")), settings(), silent)


def fitted(data, encoder, method):
    return fit_model(embed(data, encoder), data.classes_of("label"), method, "label")[0]


def check_agreement(model, content, also=()):
    images = [*(photo(99, kind, size, noise=60) for kind in range(3) for size in SIZES), *also]
    session, table = onnxruntime.InferenceSession(content), model.predict(images)
    answers = [session.run(None, {"image": np.asarray(image)}) for image in images]
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == model.classes
    if len(classes) > 1:
        np.testing.assert_allclose([own[0] for own in answers], table[[f"p_{name}" for name in classes]], atol=0.01)
    if "defect_score" in table:
        np.testing.assert_allclose([own[1] for own in answers], table["defect_score"], atol=0.05, rtol=0.02)
    assert [own.name for own in session.get_outputs()] == ["probabilities", *{"defect_score"} & set(table)]


@pytest.mark.parametrize("method", ["protonet", "subspace", "simplex", "fsn", "fsn:dim=2:combine=min", "auto"])
def test_each_method_answers_as_its_model_does(method, tmp_path):
    data = open_data(write_photos(tmp_path / "photos", each=6, noise=60))
    data = data.take(np.arange(1, 18) if method == "fsn" else np.arange(18))  # with unequal shots, too
    model = fitted(data, "pixels", method)
    check_agreement(model, exported(model, tmp_path).content, also=[data.images.image(0)])


def test_hallucinated_prototypes(trained, tmp_path):
    data = open_data(trained["data"]).take(np.array([0, 14, 28]))
    model = fitted(data, trained["encoder"], f"tfh:m=5:checkpoint={trained['tfh']}")
    check_agreement(model, exported(model, tmp_path).content)


def test_an_assessment_with_two_encoders_layers_patches_and_unlabelled_images(trained, tmp_path):
    data = open_data(write_photos(tmp_path / "photos", noise=60))
    data = data.relabel({"label": dict.fromkeys(data.ids[::2], "")})
    model = assess(data, good="cat", group="none", encoders=["pixels", trained["encoder"] + "+layers"]).model
    content = exported(model, tmp_path).content
    check_agreement(model, content)
    stored = {own.key: json.loads(own.value) for own in onnx.load_from_string(content).metadata_props}
    assert (stored["good"], stored["threshold"]) == ("cat", model.info.defects.threshold)
    assert b"fsl_core" not in content and str(tmp_path).encode() not in content


def test_good_images_alone(tmp_path):
    model = assess(open_data(write_photos(tmp_path / "ok", ["ok"])), good="ok", group="none", encoders="pixels").model
    check_agreement(model, exported(model, tmp_path).content)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["blend", "tfh"])
def test_the_pretrained_encoders(method, pretrained, photos, tmp_path):
    pretrained("resnet18"), pretrained("dinov2-small")
    data = open_data(photos)
    model = assess(data, good="cat").model if method == "blend" else fitted(data, "dinov2-small", method)
    check_agreement(model, exported(model, tmp_path).content)


@pytest.mark.parametrize(
    "how",
    [
        PixelReading(),
        PixelReading((10, 90), None, True),
        PixelReading(None, (3, 1), True),
        PixelReading(None, (2,), True),
    ],
)
def test_images_are_read_and_resized_as_pillow_does(how):
    resized = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [1, 32, 32, 3])
    out = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    front = helper.make_graph([helper.make_node("Identity", ["pixels"], ["out"])], "front", [resized], [out])
    graph.prepend_reading(front, how, [32])
    file = helper.make_model(front, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    session = onnxruntime.InferenceSession(file.SerializeToString())
    for shape in [(1, 1), (32, 32), (32, 50), (7, 400), (333, 32), (480, 640)]:
        image = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
        wanted = np.asarray(Raster(image).picture(how).resize((32, 32), Image.Resampling.BICUBIC))
        errors = np.abs(session.run(None, {"image": image})[0][0] - wanted)
        assert errors.max() <= 1 and errors.mean() < 0.02, shape


def test_a_file_that_disagrees_is_not_written(photos, tmp_path, monkeypatch, fewshot):
    monkeypatch.setitem(graph._PILLOWS_BICUBIC, "cubic_coeff_a", -3.0)
    fitted(open_data(photos), "pixels", "auto").save(tmp_path / "model")
    assert "not give the model's own" in fewshot("export", tmp_path / "model", "--out", tmp_path / "m.onnx", fails=2)
    assert not (tmp_path / "m.onnx").exists()


def test_what_cannot_be_exported_is_refused_by_name(photos, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="method logistic cannot"):
        exported(fitted(open_data(photos), "pixels", "logistic"), tmp_path)
    with pytest.raises(UserError, match="stored vectors"):
        exported(fitted(blob_data(), None, "protonet"), tmp_path)
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=re.escape("fewshot-explorer[onnx]")):
        exported(fitted(open_data(photos), "pixels", "protonet"), tmp_path)


def test_a_model_of_deep_images_says_how_to_scale_them(tmp_path):
    images = np.random.default_rng(0).integers(0, 4000, (8, 20, 20), np.uint16)
    model = fitted(open_data(images, labels=list("ab") * 4), "pixels", "protonet")
    assert "0 is black and 4095 is white" in exported(model, tmp_path).notes[0]


def test_the_command_and_the_manuals_lines(photos, fewshot, monkeypatch):
    monkeypatch.chdir(photos.parent)
    fewshot("fit", photos, "--encoder", "pixels", "--out", "model.safetensors")
    assert "which this command reads" in fewshot("export", "model.safetensors", "--out", "model.safetensors", fails=2)
    Path("other.onnx").write_text("mine")
    assert "--overwrite" in fewshot("export", "model.safetensors", "--out", "other.onnx", fails=2)
    for _ in range(2):  # it replaces its own file
        assert fewshot("export", "model.safetensors")["outputs"] == ["probabilities"]
    photo(50, 1, (80, 60)).save("part.jpg")
    manual = (Path(__file__).parents[2] / "docs/deploy.md").read_text(encoding="utf-8")
    (lines,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    code = f"{lines}\nimport sys; assert 'torch' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    expected = load_model("model.safetensors").predict("part.jpg").iloc[0]
    assert (printed[0], float(printed[1])) == ("dog", pytest.approx(expected["confidence"], abs=0.01))
