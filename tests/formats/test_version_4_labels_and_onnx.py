"""Version 3 of the labels and version 2 of the ONNX file, which came with the fourth set of formats."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fsl_core import load_model, open_data
from fsl_core.workspace.identities import labels_path
from fsl_core.workspace.labels import LabelEdits
from tests.helpers import settings
from tests.released.second.kit import write_parts

HERE = Path(__file__).parent


def test_labels_with_a_rename_a_merge_and_an_undone_rename():
    (path := labels_path("example", settings())).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "v4/labels.json", path)
    edits = LabelEdits(open_data(HERE / "v2/vectors.npz"), "example", "0000000000aa", settings())
    assert edits.labelled_data().counts("label") == {"0": 11, "one": 25} | dict.fromkeys("34567", 12)
    edits.redo()
    assert edits.labelled_data().counts("label")["zero"] == 11


def test_an_export_answers_as_the_model_that_it_was_made_from(tmp_path):
    session = pytest.importorskip("onnxruntime").InferenceSession(HERE / "v4/model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["version"]) == 2
    image = write_parts(tmp_path / "parts", ok=8, dent=8, scratch=8) / "dent/07.png"
    prediction, confidence = session.run(["prediction", "confidence"], {"image": np.asarray(Image.open(image))})
    expected = load_model(HERE / "v3-more/work/models/parts-label.safetensors").predict(image).iloc[0]
    assert (prediction, confidence) == (expected["prediction"], pytest.approx(expected["confidence"], abs=0.01))
