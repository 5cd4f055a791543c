"""Results, charts and training as a notebook meets them."""

import pickle

import matplotlib.figure
import numpy as np
import pandas as pd
import plotly.graph_objects
import pytest
import torch
from PIL import Image

import fsl_core
from fsl_core import UserError, assess, compare, diagnose, embed, open_data, plot_energy, plot_map, plot_subspaces
from tests.helpers import HOSTILE, blobs, photo


@pytest.fixture
def data():
    vectors, codes = blobs(each=24, gap=0.5)
    return open_data(vectors, labels={"label": np.array(HOSTILE)[codes], "site": np.arange(72) % 2})


@pytest.mark.parametrize("function", [compare, diagnose, assess])
def test_a_result_shows_itself(function, data):
    result = function(data, **({"episodes": 20} if function is compare else {}))
    assert 40 < len(repr(result)) < 900
    html = result._repr_html_()
    assert "<table>" in html and "<img" not in html and "Data: the array." in html
    assert r"\toprule" in result.to_latex()
    assert isinstance(result.plot().matplotlib(), matplotlib.figure.Figure)
    with pytest.raises(UserError, match="no chart 'pie'"):
        result.plot("pie")


def test_frames_hold_the_results_own_figures(data):
    comparison, diagnosis, answer = compare(data, shots=[1, 5], episodes=20), diagnose(data), assess(data)
    frame = comparison.to_frame()
    assert list(frame[["method", "shots", "accuracy", "ci95_data_low"]].itertuples(index=False)) == [
        (own.method, own.shots, own.accuracy, own.ci95_data[0]) for own in comparison.results
    ]
    verdicts = diagnosis.to_frame().set_index("diagnostic")["verdict"]
    assert dict(verdicts) == {name: own.verdict for name, own in diagnosis.diagnostics.items()}
    assert answer.to_frame()["recall"].mean() == pytest.approx(answer.accuracy)
    assert pickle.loads(pickle.dumps(diagnosis)) == diagnosis
    assert max(len(repr(own)) for own in (data, embed(data), answer.model)) < 400


@pytest.mark.long
def test_charts(data, tmp_path):
    embeddings = embed(data)
    charts = plot_map(embeddings, ["label", "site"], kind="pca"), plot_energy(embeddings)
    for chart in (*charts, plot_subspaces(embeddings, "label", "site")):
        assert isinstance(chart.plotly(), plotly.graph_objects.Figure)
        chart.matplotlib().savefig(tmp_path / "own.png")  # outside our settings, a name's $ must still be text
        assert chart._repr_png_()[0].startswith(b"\x89PNG")
        chart.save(tmp_path / "chart.PDF")
        assert (tmp_path / "chart.PDF").read_bytes().startswith(b"%PDF")
    assert sorted(charts[0].to_frame()["id"], key=int) == list(data.ids)
    own = embeddings.vectors[data.labels["label"] == HOSTILE[0]]
    energies = np.linalg.svd(own - own.mean(0), compute_uv=False) ** 2
    drawn = charts[1].to_frame().query("series == @HOSTILE[0]")["Cumulative energy"]
    np.testing.assert_allclose(drawn, energies.cumsum() / energies.sum(), atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: plot_map(data), "what embed gives"),
        (lambda data: plot_map(embed(data), kind="tsne"), "tsne"),
        (lambda data: plot_map(embed(data), np.zeros(72)), "by its name"),
        (lambda data: plot_energy(embed(data.take(np.arange(5)))), "class of 10"),
        (lambda data: plot_subspaces(embed(data), dim=40), "Lower dim"),
        (lambda data: plot_energy(embed(data)).save("a.bmp"), "png, svg"),
        (lambda data: embed(np.ones((3, 3))), "what open_data gives"),
        (lambda data: compare("photos"), "what open_data gives"),
        (lambda data: diagnose(None), "what open_data gives"),
        (lambda data: fsl_core.train_encoder([photo()]), "what open_data gives"),
        (lambda data: compare(data, methods=[len]), "register_method"),
        (lambda data: compare(data, encoders=torch.nn.Flatten()), r"embed\(data, module\)"),
        (lambda data: compare(data, shots="many"), "shots"),
        (lambda data: fsl_core.load_model(3), "path of a saved"),
        (lambda data: assess(data).model.predict(np.ones((2, 5))), "32 numbers"),
        (lambda data: assess(data).model.predict(photo()), "not images"),
    ],
)
def test_a_wrong_argument_says_what_was_expected(call, message, data):
    with pytest.raises(UserError, match=message):
        call(data)


def test_a_model_answers_the_same_however_it_is_given_an_image(photos, tmp_path):
    model, picture = assess(open_data(photos), encoders="pixels").model, photo(40, 1, (50, 30))
    picture.save(path := tmp_path / "new.png")
    array = np.asarray(picture)
    tensor = torch.tensor(array).permute(2, 0, 1) / 255
    tables = [
        model.predict(given) for given in (path, str(path), [path], picture, array, array[None], tensor, [tensor])
    ]
    assert {(len(own), own["prediction"][0], own["confidence"][0]) for own in tables} == {
        (1, "dog", tables[0]["confidence"][0])
    }
    grey = picture.convert("L")
    assert model.predict(np.asarray(grey))["confidence"][0] == model.predict(grey)["confidence"][0]
    assert list(model.predict([photo(50, kind) for kind in (2, 0, 1)])["prediction"]) == ["eel", "cat", "dog"]


def test_images_in_memory_are_never_stretched_dropped_or_taken_for_vectors(photos):
    model, dark = assess(open_data(photos), encoders="pixels").model, np.asarray(photo(40, 1)) // 8
    with pytest.warns(UserWarning, match="no intensity range"):
        assert model.predict(dark + 0.01)["confidence"][0] == model.predict(dark)["confidence"][0]
    with pytest.warns(UserWarning, match="no intensity range"):
        assert model.predict(np.asarray(photo(40, 2)) / 150)["prediction"][0] == "eel"
    with pytest.raises(UserError, match=r"give \[array\]"):
        model.predict(np.ones((40, 100)))
    with pytest.raises(UserError, match="cannot be classified: 1 "):
        model.predict([dark, b"nonsense"])


def test_the_columns_of_a_frame_are_matched_by_name(tmp_path):
    vectors, codes = blobs(each=6, dim=3)
    frame = pd.DataFrame(vectors, columns=list("abc")).assign(label=codes)
    assess(open_data(frame)).model.save(tmp_path / "model")
    model = fsl_core.load_model(tmp_path / "model")
    expected = model.predict(vectors)["p_0"]
    assert model.predict(frame[["c", "b", "a"]].assign(weight=0.5))["p_0"].equals(expected)
    for one in (frame.iloc[0, ::-1], vectors[0].tolist(), pd.Series(vectors[0])):
        assert model.predict(one)["p_0"].item() == pytest.approx(expected[0])
    with pytest.raises(UserError, match="lacks: b"):
        model.predict(frame.rename(columns={"b": "x"}))
    with pytest.raises(UserError, match="in that order"):
        model.predict(open_data(frame[["c", "b", "a"]]))


def test_a_dark_measurement_is_read_in_the_models_range(tmp_path):
    levels = np.repeat([0.5, 3000], 4)[:, None, None] + np.random.default_rng(0).random((8, 12, 12)) / 4
    model = assess(open_data(levels, labels=["dark"] * 4 + ["bright"] * 4), encoders="pixels", group="none").model
    Image.fromarray(levels[0].astype(np.float32)).save(tmp_path / "dark.tif")
    with pytest.warns(UserWarning, match="read as the model's were"):
        from_file = model.predict(tmp_path / "dark.tif")
    assert model.predict(levels[0])["p_dark"][0] == from_file["p_dark"][0] > 0.5


def test_training_gives_checkpoints_that_serve_as_paths(trained):
    data, quick = open_data(trained["data"]), {"steps": 4, "validations": 2, "validation_episodes": 5}
    stages = set()
    encoder = fsl_core.train_encoder(data, settings=quick | {"ways": 3}, progress=lambda stage, *_: stages.add(stage))
    assert stages and list(encoder.to_frame().dropna()["step"]) == [2, 4]
    assert encoder.plot("accuracy").to_frame()["Accuracy"].max() == encoder.validation_accuracy
    hallucinator = fsl_core.train_hallucinator(data, encoder=encoder, settings=quick | {"width": 4, "condition": 4})
    fsl_core.train_membership(embed(data, encoder), settings=quick | {"shots": 6, "queries": 3})
    comparison = compare(data, encoders=encoder, methods="tfh,fsn-learned", episodes=2)
    assert len(comparison.results) == 2 and hallucinator.path.name in comparison.about.checkpoints.values()
    with pytest.raises(UserError, match="exists"):
        fsl_core.train_encoder(data, settings=quick | {"ways": 3})
