import numpy as np
import pytest
from sklearn.linear_model import Ridge

from fsl_core import UserError, load_model
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.heat.heat_map import Source, model_heat
from fsl_core.data.annotations.marks import marks
from fsl_core.methods.patch_bank import PatchBank, marks_on_patches
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.single import run_episode
from tests.helpers import vector_data

METHOD = "patches:good=good"


def first(parts, rows, shots):
    return {parts.dataset.ids[row]: kind for kind, own in rows.items() for row in own[:shots]}


def episode(parts, rows, shots=3):
    queries = {parts.dataset.ids[row]: kind for kind, own in rows.items() for row in own[5:]}
    return Episode().adding("support", first(parts, rows, shots)).adding("query", queries)


def test_it_is_ridge_regression_on_the_marked_vectors_and_the_score(parts, rows):
    run = run_episode(parts, episode(parts, rows), [METHOD])
    support, queries = run.batch.support[0].ravel(), run.batch.queries[0]
    bank = PatchBank.fit(parts, rows["good"][:3])
    own, asked = bank.look(parts, support, support).scores.log(), bank.look(parts, queries)
    levels = [np.interp(scores, [own.min(), own.max()], [0, 2]) for scores in (own, asked.scores.log())]
    marked = bank.look(parts, support, support, marks=marks_on_patches(parts, support))
    known = np.column_stack([marked.vectors, levels[0]])
    reference = Ridge(0.1 * known.var(0).sum()).fit(known, np.eye(3).repeat(3, 0))
    expected = reference.predict(np.column_stack([asked.vectors, levels[1]]))
    np.testing.assert_allclose(-np.log(run.answers[METHOD].distances), expected, atol=2e-3)
    assert run.answers[METHOD].accuracy == 1


def test_marks_can_be_ignored_and_one_good_image_is_noted(parts, rows):
    methods = ["patches", "patches:marks=ignore", METHOD]
    plain, unmarked, good = run_episode(parts, episode(parts, rows, shots=1), methods).answers.values()
    assert not np.allclose(plain.distances, unmarked.distances)
    np.testing.assert_array_equal(good.distances, plain.distances)
    assert "lacks two different images of 'good'" in good.notices[0].text


def test_a_wrong_good_class_gets_the_right_ones(parts, rows):
    (reason,) = run_episode(parts, episode(parts, rows), ["patches:good=fine"]).skipped.values()
    assert "good, ink, rust" in str(reason)


def test_a_saved_model_answers_the_same_and_shows_the_defect(parts, rows, tmp_path):
    model = fit_model(parts, first(parts, rows, 3), METHOD, "label")[0]
    model.save(tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    table = loaded.predict_embedded(parts)
    assert table.equals(model.predict_embedded(parts))
    assert table["prediction"].tolist() == parts.dataset.labels["label"].tolist()
    row = rows["ink"][-1]
    heat, planted = model_heat(loaded, parts, row), marks(parts.dataset, np.array([row]), 8, 8)
    assert (heat.source, heat.subject) == (Source.PATCHES, "ink")
    assert np.abs(np.subtract(divmod(heat.evidence.argmax(), 8), divmod(planted.argmax(), 8))).max() <= 1
    with pytest.raises(UserError, match="needs images"):
        loaded.predict(vector_data(parts.vectors))


def test_the_command_names_the_encoder_to_use(photos, fewshot, tmp_path):
    fitting = ["fit", photos, "--encoder", "pixels", "--method", "patches", "--out", tmp_path / "model.safetensors"]
    assert "dinov2-small+patches" in fewshot(*fitting, fails=2)
