"""A method that reduces to ProtoNet, or is transductive, says so wherever its figure is."""

from dataclasses import replace

import numpy as np
import pytest

from fsl_core import compare, embed, open_data
from fsl_core.figures import screen, tables
from fsl_core.figures.comparison_charts import comparison_charts
from fsl_core.figures.explorer_charts import episode_chart
from fsl_core.figures.export import export_chart
from fsl_core.figures.remarks import remarks
from fsl_core.methods.binding import bind
from fsl_core.methods.episodes import Pool
from fsl_core.methods.registry import parse_method
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.compare.running import run_method
from fsl_core.studies.compare.single import run_episode
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blob_data

SHAPES = ["nearest", "subspace", "simplex", "fsn", "fsn:dim=0", "fsn:dim=0:combine=min", "fsn-learned"]
LINEAR = ["ridge", "logistic", "simpleshot"]
ALWAYS = ["subspace:dim=0", "tfh:m=0", "vfh:m=0", "tfh-ft:m=0"]
NEVER = ["auto", "tfh:m=3", "pt-map:steps=0"]


@pytest.mark.parametrize(
    ("support", "reduced"),
    [
        ("one shot", SHAPES),
        ("two ways of one shot", SHAPES + LINEAR),
        ("copies of one shot", SHAPES),
        ("one class has one shot", ["subspace"]),
        ("one episode has more shots", []),
        ("three shots", []),
    ],
)
def test_the_claim_is_made_exactly_where_the_answers_are_protonets(
    trained, lasting_home, monkeypatch, support, reduced
):
    monkeypatch.setenv("FEWSHOT_HOME", str(lasting_home))
    embeddings = embed(open_data(trained["data"]), trained["encoder"], device="cpu")
    # Queries of every class, so that most belong to no way and methods that differ at all disagree on some.
    drawn = sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "label"), ways=4, shots=3, queries=1, episodes=12, seed=0
    )
    rows = drawn.support.copy()
    if support == "one class has one shot":
        rows[:, 0, 1:] = -1
    elif support == "one episode has more shots":
        rows[:-8, :, 1:] = -1
    elif support == "copies of one shot":
        rows[..., 1:] = rows[..., :1]
    elif support != "three shots":
        rows = rows[:, : 2 if "two" in support else 4, :1]
    queries = np.tile(np.arange(len(embeddings.vectors)), (len(rows), 1))
    episodes = replace(drawn, support=rows, queries=queries, truth=np.zeros_like(queries))

    def outcome(text):
        method = parse_method(text)
        if method.checkpoint_kind:
            method = replace(method, checkpoint=trained[method.checkpoint_kind])
        return run_method(bind(method, embeddings), Pool.of(embeddings), episodes)

    protonet = outcome("protonet")
    outcomes = {text: outcome(text) for text in [*SHAPES, *LINEAR, *ALWAYS, *NEVER]}
    claimed = [text for text, own in outcomes.items() if own.is_protonet]
    agreeing = [text for text, own in outcomes.items() if np.array_equal(own.predictions, protonet.predictions)]
    assert claimed == [*reduced, *ALWAYS] == agreeing
    assert not protonet.is_protonet


def test_pooled_maps_that_are_not_the_vectors_make_no_claim(trained, lasting_home, monkeypatch):
    monkeypatch.setenv("FEWSHOT_HOME", str(lasting_home))
    embeddings = embed(open_data(trained["data"]), trained["encoder"], device="cpu")
    monkeypatch.setitem(vars(embeddings.encoder), "vector_is_map_mean", False)
    episode = sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "label"), ways=2, shots=2, queries=1, episodes=1, seed=0
    )[0]
    run = run_episode(embeddings, episode, [f"{kind}:m=0:checkpoint={trained[kind]}" for kind in ("tfh", "vfh")])
    assert [answer.same_as for answer in run.answers.values()] == [None, "protonet"]


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    path = tmp_path_factory.mktemp("marks") / "results.npz"
    long_name = "laplacianshot:strength=0.5:neighbours=2:steps=3"
    compare(blob_data(gap=0.4), methods=["protonet", "subspace", long_name], shots=[1, 3], episodes=4).save(path)
    return Comparison.load(path)


def test_json_and_tables_carry_the_marks(comparison):
    body = comparison.to_dict()
    assert [row["same_as"] for row in body["results"]] == [None, "protonet", None, None, None, None]
    assert [row["transductive"] for row in body["results"]] == [False, False, True] * 2
    assert [(row["same_as"], row["transductive"]) for row in body["differences"][:2]] == [
        ("protonet", False),
        (None, True),
    ]
    for table in (tables.intervals_table(comparison), tables.differences_table(comparison)):
        assert [row[-1] for row in table.rows if row[-1]] == ["same as ProtoNet", "transductive", "transductive"]
        for kind in ("tex", "md"):
            text = table.export(kind).decode()
            assert (text.count("same as ProtoNet"), text.count("transductive")) == (1, 2)
        assert {"transductive", "same_as"} <= set(table.export("csv").decode().splitlines()[0].split(","))
    assert [row[-1] for row in tables.results_table(comparison).rows] == [
        "",
        "1-shot: same as ProtoNet",
        "transductive",
    ]
    assert "reduces to ProtoNet" in " ".join(tables.results_table(comparison).frame()["notes"])
    assert any(line.text.startswith("Subspace (1-shot): With these shots") for line in remarks(comparison))


def test_a_long_name_does_not_cut_the_mark_from_a_chart(comparison):
    charts = comparison_charts(comparison, {})
    for name in ("accuracy", "differences", "shots"):
        assert "(transductive)" in screen.figure(charts[name]).to_json()
        assert b"transductive" in export_chart(charts[name], "csv")
    assert b"(transductive)" in export_chart(charts["shots"], "svg")
    assert "(same as ProtoNet)" in screen.figure(charts["accuracy"]).to_json()
    assert "The same as ProtoNet: Subspace at 1." in charts["shots"].caption


def test_one_episode_is_marked_too(comparison):
    run = run_episode(embed(blob_data()), comparison.results[0].episodes[0], ["protonet", "fsn", "pt-map"])
    assert [bar.mark for bar in episode_chart(run).bars] == ["", "same as ProtoNet", "transductive"]
    assert "flatters" in run.answers["pt-map"].notices[-1].text
