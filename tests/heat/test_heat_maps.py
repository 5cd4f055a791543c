"""A class is the colour of a spot whose place is known."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import cdist

from fsl_core import embed, load_model, open_data
from fsl_core.base.device import Compute
from fsl_core.base.errors import Unavailable
from fsl_core.classifier.fitting import fit_model
from fsl_core.classifier.heat.heat_map import Source, model_heat
from fsl_core.encoders.embeddings import encoding
from fsl_core.encoders.embeddings.embed import Embeddings, chunk_rows, embedded_chunk
from fsl_core.methods import registry
from fsl_core.methods.binding import NeedsCheckpoint
from fsl_core.reports.heat_maps import file_name
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.explain import left_out_heat, query_heat
from fsl_core.studies.compare.single import run_episode
from tests.helpers import blob_data, random_encoder

COLOURS = {"blue": (20, 20, 235), "red": (235, 20, 20)}
PLACES = [(1, 1), (2, 2), (0, 2), (2, 1), (1, 2), (3, 0)]  # row and column, of 4 × 4; the last two are the queries'
WIDTH, HEIGHT = 96, 64


def spotted(seed, spots):
    pixels = np.random.default_rng(seed).normal((80, 170, 90), 3, (HEIGHT, WIDTH, 3))
    for (row, column), colour in spots.items():
        pixels[row * 16 : row * 16 + 16, column * 24 : column * 24 + 24] = colour
    return Image.fromarray(pixels.astype(np.uint8))


@pytest.fixture
def spots(tmp_path):
    for kind, (name, colour) in enumerate(COLOURS.items()):
        (tmp_path / "spots" / name).mkdir(parents=True)
        for number, place in enumerate(PLACES):
            spotted([kind, number], {place: colour}).save(tmp_path / "spots" / name / f"{number}.png")
    return tmp_path / "spots"


def episode(queries=range(4, 6)):
    def images(numbers):
        return {f"{name}/{number}.png": name for name in COLOURS for number in numbers}

    return Episode().adding("support", images(range(4))).adding("query", images(queries))


def hottest(evidence):
    """Its cell of 4 × 4."""
    at = np.unravel_index(evidence.argmax(), evidence.shape)
    return tuple(int((index + 0.5) * 4 / side) for index, side in zip(at, evidence.shape, strict=True))


def check_every_query(run, method, source):
    assert run.answers[method].accuracy == 1
    for query, (id_, name) in enumerate(run.episode.queries.items()):
        heat = query_heat(run, method, query)
        assert (heat.id, heat.subject, heat.source) == (id_, name, source)
        assert hottest(heat.evidence) == PLACES[int(id_[-5])], id_


@pytest.mark.parametrize("ending", ["", "+layers+patches"])
@pytest.mark.parametrize("arch", ["conv4", "test_vit"])
def test_the_gradient_finds_the_spot(spots, tmp_path, arch, ending):
    embeddings = embed(open_data(spots), random_encoder(tmp_path, arch, 128) + ending)
    check_every_query(run_episode(embeddings, episode(), ["auto"]), "auto", Source.GRADIENT)


@pytest.mark.parametrize("arch", ["conv4", "test_vit"])
def test_it_is_found_in_bfloat16_too(spots, tmp_path, monkeypatch, arch):
    monkeypatch.setattr(encoding, "pick_compute", lambda _: Compute(torch.device("cpu"), torch.bfloat16))
    embeddings = embed(open_data(spots), random_encoder(tmp_path, arch, 64) + "+layers+patches", device="cpu")
    heat = query_heat(run_episode(embeddings, episode(), ["auto"]), "auto", 2)
    assert (heat.source, hottest(heat.evidence)) == (Source.GRADIENT, PLACES[4])


def test_every_method_has_a_map(spots, tmp_path):
    embeddings = embed(open_data(spots), random_encoder(tmp_path, "conv4", 128) + "+patches")
    run = run_episode(embeddings, episode(), [name for name in registry.BUILT_IN if registry.marked(name) == name])
    assert all(isinstance(reason, NeedsCheckpoint) for reason in run.skipped.values())
    assert {method: hottest(query_heat(run, method, 2).evidence) for method in run.answers} == dict.fromkeys(
        run.answers, PLACES[4]
    )


def test_tfh_is_followed_through_its_feature_maps(spots, trained):
    method = f"tfh:checkpoint={trained['tfh']}:m=1"
    run = run_episode(embed(open_data(spots), f"{trained['encoder']}+layers"), episode(), [method])
    heat = query_heat(run, method, 2)
    assert (heat.source, heat.evidence.shape) == (Source.GRADIENT, (3, 3))


def test_a_function_without_a_gradient_is_probed_by_covering(spots, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))

    def means(support, labels, queries):
        return cdist(queries, [support[labels == way].mean(0) for way in range(2)])

    registry.register_method("means", means)
    run = run_episode(embed(open_data(spots), random_encoder(tmp_path, "conv4", 96)), episode([5]), ["means"])
    check_every_query(run, "means", Source.OCCLUSION)


def test_a_transductive_method_is_probed_among_its_other_queries(spots, tmp_path):
    run = run_episode(embed(open_data(spots), random_encoder(tmp_path, "conv4", 96)), episode(), ["tim:steps=2"])
    heat = query_heat(run, "tim:steps=2", 3)
    assert (heat.subject, heat.source, hottest(heat.evidence)) == ("red", Source.OCCLUSION, PLACES[5])


def test_the_map_follows_the_task_and_not_what_stands_out(tmp_path):
    """Every image has two spots, and each of two labellings is the colour of one of them."""
    left, right = COLOURS, {"black": (10, 10, 10), "white": (245, 245, 245)}
    rows = [(f"{a}-{b}-{n}.png", a, b) for a in left for b in right for n in range(2)]
    (tmp_path / "two").mkdir()
    for seed, (name, a, b) in enumerate(rows):
        spotted(seed, {(1, 0): left[a], (2, 3): right[b]}).save(tmp_path / "two" / name)
    pd.DataFrame(rows, columns=["file_name", "left", "right"]).to_csv(tmp_path / "two/metadata.csv", index=False)
    dataset = open_data(tmp_path / "two")
    both = [embed(dataset, random_encoder(tmp_path, arch, 128)) for arch in ("conv4", "test_vit")]
    for embeddings in (*both, Embeddings.join(both), embed(dataset, "pixels")):
        maps = [left_out_heat(embeddings, column, "red-white-0.png") for column in ("left", "right")]
        assert [(heat.subject, hottest(heat.evidence)) for heat in maps] == [("red", (1, 0)), ("white", (2, 3))]


def test_it_says_why_there_is_none(spots):
    with pytest.raises(Unavailable, match="stored vectors"):
        left_out_heat(embed(blob_data()), "label", "v0")
    with pytest.raises(Unavailable, match="two classes"):
        left_out_heat(embed(open_data(spots), "pixels"), None, "red/0.png")


@pytest.fixture
def model(spots, tmp_path):
    embeddings = embed(open_data(spots), random_encoder(tmp_path, "conv4", 128))
    fit_model(embeddings, episode().support, "ridge", "label")[0].save(tmp_path / "model")
    return tmp_path / "model"


def test_the_picture_is_yellow_on_the_spot_and_has_the_shape_of_the_image(spots, model):
    saved = load_model(model)
    heat = model_heat(saved, embed(open_data(spots), saved.info.encoder.name), 11)
    picture = np.asarray(Image.open(io.BytesIO(heat.png()))).astype(int)
    assert picture.shape == (299, 448, 3)
    assert hottest(picture[..., 1] - picture[..., 2]) == PLACES[5]


def test_predict_draws_a_map_for_each_row_and_replaces_only_its_own(spots, model, tmp_path, fewshot):
    folder = tmp_path / "maps"
    command = ("predict", model, spots, "--out", folder / "p.csv", "--heat-maps", folder)
    fewshot(*command)
    index, table = pd.read_csv(folder / "heat-maps.csv"), pd.read_csv(folder / "p.csv")
    assert index[["id", "evidence_for"]].to_numpy().tolist() == table[["id", "prediction"]].to_numpy().tolist()
    assert (
        Image.open(folder / index["file"][11]).text["Description"].startswith("red/5.png: Yellow speaks most for red")
    )
    (folder / "mine.png").write_text("kept")
    assert "mine.png" in fewshot(*command, fails=2)
    fewshot(*command, "--where", "label=red", "--overwrite")
    assert (len(list(folder.glob("*.heat.png"))), (folder / "mine.png").read_text()) == (6, "kept")


def test_predict_never_draws_into_the_data(spots, model, tmp_path, fewshot):
    before = sorted(spots.rglob("*"))
    (tmp_path / "link").symlink_to(spots)
    for folder in (spots, spots / "maps", tmp_path / "link" / "red"):
        command = ("predict", model, spots, "--out", tmp_path / "p.csv", "--heat-maps", folder, "--overwrite")
        assert "part of the data" in fewshot(*command, fails=2)
    assert sorted(spots.rglob("*")) == before


def test_file_names_neither_collide_nor_leave_the_folder():
    ids = ["a/b.png", "a_b.png", "A/B.png", "../../up.png", "/root", "C:\\x", "con", "猫" * 300, "a.jpg#1_2_3_4", ""]
    names = [file_name(number, len(ids), id_) for number, id_ in enumerate(ids, 1)]
    assert len({name.lower() for name in names}) == len(ids)
    assert not [name for name in names if set(name) & set("/\\:") or len(name.encode()) > 255]


def test_predicting_in_chunks_gives_the_same_table(spots, model, monkeypatch):
    saved, dataset = load_model(model), open_data(spots)
    whole = saved.predict(dataset, unknown=True)
    monkeypatch.setattr("fsl_core.encoders.embeddings.embed._CHUNK_ROWS", 5)
    pd.testing.assert_frame_equal(saved.predict(dataset, unknown=True), whole)


def test_a_chunk_of_unreadable_images_loses_only_those(spots, monkeypatch):
    monkeypatch.setattr("fsl_core.encoders.embeddings.embed._CHUNK_ROWS", 3)
    dataset, done = open_data(spots), []

    def ids():
        chunks = [
            embedded_chunk(
                dataset, rows, lambda part, told: embed(part, "pixels", progress=told), lambda _, n, __: done.append(n)
            )
            for rows in chunk_rows(dataset, torch.device("cpu"))
        ]
        kept = [id_ for chunk, _ in chunks if chunk is not None for id_ in chunk.dataset.ids]
        return kept, [id_ for _, lost in chunks for id_ in lost]

    for id_ in dataset.ids[:4]:
        (spots / id_).unlink()
    assert ids() == (list(dataset.ids[4:]), list(dataset.ids[:4]))
    assert (done == sorted(done), done[-1]) == (True, 12)
    dataset = dataset.take(np.arange(4))
    assert ids() == ([], list(dataset.ids))
