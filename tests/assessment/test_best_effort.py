"""The best effort and descriptions, with the tiny encoders of tests/colours.py."""

from dataclasses import replace

import msgspec
import numpy as np
import openpyxl
import pytest

from fsl_core import UserError, assess, embed, load_model, open_data
from fsl_core.base.errors import Offline
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.classifier.model import Model
from fsl_core.data.tables.descriptions import read_descriptions
from fsl_core.encoders import names
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods import blend
from fsl_core.methods.episodes import Pool
from fsl_core.studies.assess.answer import HeldOutAnswer
from fsl_core.studies.assess.described import DescriptionTest
from fsl_core.studies.assess.effort import gain_of_best
from fsl_core.studies.assess.planning import checked_descriptions
from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.plan import TrialPlan
from tests.colours import painted, write_colours
from tests.helpers import blob_data, settings

pytestmark = pytest.mark.usefixtures("tiny_encoders")
COLOURS = ("red", "green", "blue")
CODES = dict(zip(("c1", "c2", "c3"), COLOURS, strict=True))
PLAIN = {"group": "none", "site": "none"}


def weights(answer, kind):
    return {part.name: part.weight for part in answer.blend if part.kind == kind}


def replace_siglip(monkeypatch, make):
    named = names._named
    monkeypatch.setattr(names, "_named", lambda name: make(named(name)) if name == "siglip2" else named(name))


def refuse(*_):
    raise Offline("There is no network.")


def test_good_names_are_used_and_misleading_ones_are_not(tmp_path):
    swapped = dict(zip(COLOURS, np.roll(COLOURS, 1), strict=True))
    folders = (write_colours(tmp_path / name, classes, each=5) for name, classes in [("a", COLOURS), ("b", swapped)])
    true, misled = (assess(open_data(folder), effort="best", **PLAIN) for folder in folders)
    assert weights(true, "words")["the classes' names"] > 0.3
    assert "the classes' names" in " ".join(sentence.text for sentence in true.sentences)
    assert weights(misled, "words")["the classes' names"] < 0.02
    assert true.settings.encoders == ("resnet18", "dinov2-small", "siglip2")


def test_names_that_say_nothing_are_not_encoded_and_standard_needs_no_siglip(tmp_path, monkeypatch):
    data = open_data(write_colours(tmp_path / "data", CODES, each=3))
    replace_siglip(monkeypatch, lambda encoder: replace(encoder, text_side=refuse))
    assert weights(assess(data, effort="best", **PLAIN), "words") == {"the labels alone": 1, "the classes' names": 0}
    replace_siglip(monkeypatch, refuse)
    assert assess(data, **PLAIN).settings.effort == "standard"
    with pytest.raises(Offline, match=r"needs siglip2.*--effort standard"):
        assess(data, effort="best")


def test_the_standard_effort_reads_no_names_whatever_its_encoder(tmp_path):
    answer = assess(open_data(write_colours(tmp_path / "data", each=3)), encoders="siglip2", **PLAIN)
    assert "names.texts" not in answer.model.tensors


@pytest.mark.parametrize(("mended", "said"), [(1, "are not shown"), (15, "helped"), (-15, "did harm")])
def test_descriptions_helped_only_beyond_chance(mended, said):
    codes, rows = np.arange(50) % 2, np.tile(np.arange(50), 3)
    answers = (np.where(np.arange(50) < wrong, 1 - codes, codes) for wrong in (20 - mended, 20))
    both = (HeldOut(rows, np.eye(2)[each[rows]], np.arange(150) // 10) for each in answers)
    test = DescriptionTest.of(TrialPlan.of_codes(codes), *both)
    assert test.difference.value == pytest.approx(mended / 50) == test.accuracy - test.without
    assert test.sentence.startswith(f"The descriptions {said}") and test.helped == (said == "helped")


def test_the_efforts_are_compared_on_objects():
    answer = assess(data := blob_data(), **PLAIN).value
    truth = data.classes_of(answer.settings.label)
    first = [id_ for id_, name in truth.items() if name == truth[data.ids[0]]]
    right = {id_: HeldOutAnswer(name, 1.0) for id_, name in truth.items()}
    standard = msgspec.structs.replace(answer, held_out=right | dict.fromkeys(first, HeldOutAnswer("other", 1.0)))
    for groups, verdict in (((), "better"), ((tuple(first),), "unclear")):
        gain = gain_of_best(
            data, standard, msgspec.structs.replace(answer, held_out=right, leak=Leak(groups=groups)), settings()
        )
        assert (gain.value, gain.verdict) == (pytest.approx(1 / len(answer.classes)), verdict)


def test_descriptions_are_tested_and_their_model_needs_no_text_side(tmp_path, monkeypatch, fewshot):
    folder = write_colours(tmp_path / "data", CODES, each=2, blur=0.15)
    (file := tmp_path / "words.csv").write_text("class,description\nC1,red\nc2,green\nc3,blue\n")
    flags = ["--group", "none", "--site", "none", "--out", tmp_path / "model"]
    answer = fewshot("assess", folder, "--descriptions", file, *flags)
    assert (answer["settings"]["effort"], answer["settings"]["descriptions"]) == ("best", CODES)
    plain = assess(open_data(folder), effort="best", **PLAIN)
    assert answer["descriptions"]["without"] == pytest.approx(plain.held_out_accuracy)
    assert answer["descriptions"]["accuracy"] == pytest.approx(answer["held_out_accuracy"])
    low, high = answer["descriptions"]["difference"]["ci95"]
    assert low < 0 < answer["descriptions"]["difference"]["value"] < high  # six objects cannot show more
    assert not answer["descriptions"]["helped"]
    described = load_model(tmp_path / "model").method
    assert (described.effort, described.descriptions) == ("best", CODES)

    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "elsewhere"))
    replace_siglip(monkeypatch, lambda encoder: replace(encoder, text_side=refuse))
    table = load_model(tmp_path / "model").predict([painted(colour, blur=0) for colour in COLOURS])
    assert table["prediction"].tolist() == list(CODES)


@pytest.mark.parametrize("idle", ["resnet18", "dinov2-small", "siglip2"])
def test_a_model_drops_an_encoder_without_weight_and_answers_the_same(tmp_path, monkeypatch, idle):
    monkeypatch.setattr(blend, "_ENCODER_PRIORS", {idle: -1e4})
    data = open_data(write_colours(tmp_path / "data", CODES if idle == "siglip2" else COLOURS, each=8))
    label = data.column(None)
    data = data.relabel({label: dict.fromkeys(data.ids[::2], "")})
    encoders = ("resnet18+layers", "dinov2-small+layers", "siglip2+layers", "dinov2-small+layers+turned")
    joined = Embeddings.join([embed(data, name) for name in encoders])
    plan = replace(TrialPlan.of_labels(data, label), unlabelled=tuple(data.ids[::2]))
    fit = fit_classifier(blend.Blend(effort="best"), joined, plan, [])
    Model.of(fit.predictor, fit.support, plan, "blend", label).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert not [encoder for encoder in model.info.encoders if encoder.name.startswith(idle)]
    expected = fit.predictor.outputs(Pool.of(joined)).logits.softmax(1)
    np.testing.assert_allclose(model.predict(data).filter(like="p_"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "most"}, "Choose standard or best"),
        ({"descriptions": {"pink": "pale"}}, "no class 'pink' to describe"),
        ({"descriptions": {"red": "very " * 70}}, "at most 300 characters"),
        ({"descriptions": {"red": "warm"}, "effort": "standard"}, "--effort best"),
        ({"descriptions": {"red": "warm"}, "effort": "standard", "encoders": "siglip2"}, "--effort best"),
        ({"descriptions": "nowhere.csv"}, "no file of descriptions"),
        ({"descriptions": ["red"]}, "descriptions"),
    ],
)
def test_a_wrong_request_is_named(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        assess(open_data(write_colours(tmp_path / "data", each=2)), **options)


def test_stored_vectors_have_no_best_effort():
    with pytest.raises(UserError, match="need the images themselves"):
        assess(blob_data(), effort="best")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'class,description\n01,"flat, brown"\nno,a bottle\n'),
        ("a.csv", "\ufeff01,flat, brown\r\n\r\nno,a bottle,\r\n"),
        ("a.csv", "\ufeffsep=;\r\nBreed;What it looks like;\r\n01;flat, brown;\r\nno;a bottle;\r\n;;\r\n"),
        ("a.txt", "01: flat, brown\nno: a bottle"),
        ("a.tsv", "01\tflat\n01\tbrown\nno\ta bottle"),
        ("a.json", '{\n\t"01": ["flat", "brown"],\n\t"no": "a bottle"\n}'),
        ("a.yaml", "01: flat, brown\nno: a bottle"),
    ],
)
def test_the_forms_of_a_file_of_descriptions(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_descriptions(tmp_path / name) == {"01": "flat, brown", "no": "a bottle"}


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", "just words"), ("a.json", "[1]"), ("a.json", '{"a": '), ("a.csv", "")]
)
def test_a_file_that_holds_no_descriptions_is_refused(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match="cannot be read as descriptions"):
        read_descriptions(tmp_path / name)


def test_a_workbook_describes_classes_as_a_person_writes_them(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Class", "Notes"), (1, "flat"), ("Maltese dog", "white"), (0, "empty"), ("02", None)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    described = checked_descriptions(["00", "01", "02", "n0208-Maltese_dog"], read_descriptions(tmp_path / "a.xlsx"))
    assert described == {"00": "empty", "01": "flat", "n0208-Maltese_dog": "white"}
    with pytest.raises(UserError, match="no class '1'"):
        checked_descriptions(["01", "001"], {"1": "flat"})
    with pytest.raises(UserError, match="under two names"):
        checked_descriptions(["01"], {"1": "flat", "01": "round"})
