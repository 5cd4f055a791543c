"""Classes are clearly different marks, and each has the same one everywhere."""

from itertools import combinations

import numpy as np
import pytest

from fsl_core import open_data
from fsl_core.base.settings import Settings
from fsl_core.classifier.model import load_model
from fsl_core.figures.assessment_charts import RECALL, evaluation_charts
from fsl_core.figures.palette import BAD, COLOURS, GOOD, GREY, class_styles, style, styles_of
from fsl_core.specs.request import EvaluationSpec
from fsl_core.studies.evaluate.run import run_evaluation
from tests.helpers import fitted_on_pixels, photo

# Machado, Oliveira and Fernandes (2009) at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protan": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deutan": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.011820, 0.042940, 0.968881]],
    "tritan": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.303900]],
}
# Ottosson's Oklab, in which a distance of about 0.02 is just noticeable.
TO_CONES = [[0.412221, 0.536333, 0.051446], [0.211903, 0.680700, 0.107397], [0.088302, 0.281719, 0.629979]]
TO_OKLAB = [[0.210454, 0.793618, -0.004072], [1.977998, -2.428592, 0.450594], [0.025904, 0.782772, -0.808676]]


def linear(colour):
    channels = np.array(list(bytes.fromhex(colour[1:]))) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def distance(first, second, vision):
    one, other = (TO_OKLAB @ np.cbrt(TO_CONES @ (VISION[vision] @ linear(c)).clip(0, 1)) for c in (first, second))
    return np.linalg.norm(one - other)


def contrast(first, second):
    darker, lighter = sorted(linear(colour) @ [0.2126, 0.7152, 0.0722] + 0.05 for colour in (first, second))
    return lighter / darker


@pytest.mark.parametrize("vision", VISION)
def test_any_two_colours_differ_clearly(vision):
    pairs = [*combinations([*COLOURS, GREY], 2), (GOOD.colour, BAD.colour)]
    assert min(distance(*pair, vision) for pair in pairs) > (0.12 if vision == "normal" else 0.075)


def test_ten_colours_show_on_the_light_and_the_dark_page():
    assert min(contrast(colour, "#FFFFFF") for colour in COLOURS[:10]) > 2
    assert min(contrast(colour, "#0E1117") for colour in COLOURS[:10]) > 3


def test_good_and_defect_look_like_pass_and_fail_and_no_other_class_does():
    styles = styles_of(["Defect", "MT_Free", *"abcdefgh"])
    assert (styles["MT_Free"], styles["Defect"]) == (GOOD, BAD)
    others = {styles[name] for name in "abcdefgh"}
    assert others == {style(number) for number in range(10)} - {style(2), style(5)}


def test_a_classifier_of_some_classes_keeps_their_colours(photos, tmp_path):
    styles = class_styles(open_data(photos), "label")
    fitted_on_pixels(open_data(photos, where=["label=dog", "label=eel"])).save(path := tmp_path / "model")
    for kind, name in ((1, "dog"), (2, "eel")):
        (tmp_path / "new" / name).mkdir(parents=True)
        for number in range(4):
            photo(100 + number, kind, noise=90).save(tmp_path / "new" / name / f"{number}.png")
    spec = EvaluationSpec(str(path), group="none")
    result = run_evaluation(open_data(tmp_path / "new"), spec, load_model(path), None, Settings.from_environment())
    bars = evaluation_charts(result)[RECALL].bars
    assert {bar.name: bar.colour for bar in bars} == {name: styles[name].colour for name in ("dog", "eel")}
