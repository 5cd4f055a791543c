import subprocess
import sys

import numpy as np
import pytest

from fsl_core import embed, open_data
from fsl_core.specs.episode import EPISODE
from fsl_core.studies.compare.single import run_episode
from fsl_core.validation.episodes.building import random_episode
from fsl_core.validation.plan import TrialPlan
from tests.helpers import blobs


def test_help_imports_nothing_heavy():
    code = "import sys, fsl_core.cli; print({'torch', 'numpy', 'streamlit'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_inspect_encode_compare(photos, tmp_path, fewshot):
    (photos / "cat" / "bad.png").touch()
    summary = fewshot("inspect", photos)
    assert (summary["images"], summary["labels"]) == (36, {"label": {"cat": 12, "dog": 12, "eel": 12}})
    assert summary["skipped"] == [{"id": "cat/bad.png", "reason": "empty file"}]
    assert fewshot("encode", photos, "--encoder", "pixels", "--out", tmp_path / "v.npz")["encoded"] == 36
    assert {"id", "embeddings", "label"} <= set(np.load(tmp_path / "v.npz"))
    flags = ["--methods", "protonet,fsn:dim=2:combine=min,tfh", "--shots", "1,3", "--episodes", 30]
    images, vectors = (
        fewshot("compare", photos, "--encoder", "pixels", *flags),
        fewshot("compare", tmp_path / "v.npz", *flags),
    )
    assert [(r["method"], r["shots"]) for r in images["results"]] == [
        (m, k) for k in (1, 3) for m in ("protonet", "fsn:dim=2:combine=min")
    ]
    assert [r["loss"] for r in images["results"]] == [r["loss"] for r in vectors["results"]]
    assert (images["about"]["encoded"], images["skipped"][0]["method"]) == (0, "tfh")
    assert "no clear difference" in fewshot("compare", photos, "--encoder", "pixels", *flags, text=True)


def test_an_episode_file_gives_the_apps_numbers(tmp_path, fewshot):
    vectors, labels = blobs(gap=0.3)
    np.savez(tmp_path / "v.npz", embeddings=vectors, label=labels)
    embeddings = embed(open_data(tmp_path / "v.npz"))
    episode = random_episode(TrialPlan.of_labels(embeddings.dataset, "label"), 3, 4, 9, 0)
    episode = episode.without([next(iter(episode.support))]).adding("query", {next(iter(episode.queries)): ""})
    (tmp_path / "e.json").write_text(EPISODE.dumps(episode))
    results = fewshot("compare", tmp_path / "v.npz", "--episode", tmp_path / "e.json", "--methods", "fsn,simplex")[
        "results"
    ]
    for result, answer in zip(
        results, run_episode(embeddings, episode, ["fsn", "simplex"]).answers.values(), strict=True
    ):
        assert (result["accuracy"], *result["ci95_episodes"]) == pytest.approx((answer.accuracy, *answer.interval))


@pytest.mark.long
def test_a_plugin_and_a_sweep_replay_from_their_record(photos, tmp_path, fewshot, monkeypatch):
    from fsl_core.methods import registry

    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    (tmp_path / "mine.py").write_text(
        "import fsl_core\nprint('noise')\nfsl_core.register_method('dot', lambda s, y, q: -q @ s[::2].T)"
    )
    flags = ["--encoder", "pixels", "--shots", 2, "--episodes", 9, "--methods", "dot", "--sweep", "subspace:dim=0,1"]
    answer = fewshot("compare", photos, *flags, "--plugin", tmp_path / "mine.py", "--out", tmp_path / "out")
    assert [r["method"] for r in answer["results"]] == ["dot", "subspace:dim=0", "subspace:dim=1"]
    assert fewshot("replay", tmp_path / "out", "--out", tmp_path / "again")["results"] == answer["results"]
    for file in ("tables/results.tex", "figures/differences.pdf", "figures/differences.svg"):
        assert (tmp_path / "again" / file).read_bytes() == (tmp_path / "out" / file).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--label", "colour"], "no labelling 'colour'. Choose one of: label"),
        (["compare", "--shots", "12"], "cat (12), dog (12), eel (12)"),
        (["compare", "--shots", "a"], "whole numbers"),
        (["compare", "--ways", "0"], "at least 2 ways"),
        (["compare", "--episodes", "0"], "at least 1"),
        (["compare", "--where", "label"], "COLUMN=VALUE"),
        (["compare", "--device", "tpu"], "no device 'tpu'"),
        (["compare", "--episode", "gone.json"], "no episode file"),
        (["diagnose", "--against", "label"], "both the task and"),
        (["inspect", "--table", "gone.csv"], "no table at"),
        (["train", "encoder"], "two classes to learn from"),
        (["app", "--host", "0.0.0.0"], "--data-root"),
    ],
)
def test_a_mistake_exits_2_with_a_sentence(photos, fewshot, arguments, message):
    assert message in fewshot(*arguments, photos, fails=2, text=True)


def test_another_address_warns_and_confines(photos, capsys, monkeypatch):
    from fsl_app import server
    from fsl_core.cli import main

    served = []
    monkeypatch.setattr(
        server, "serve", lambda launch, **options: served.append((options["host"], launch.settings.data_root))
    )
    for flags in ([], ["--host", "0.0.0.0", "--data-root", str(photos)]):
        with pytest.raises(SystemExit):
            main(["app", *flags])
    assert served == [("127.0.0.1", None), ("0.0.0.0", photos.resolve())]
    assert capsys.readouterr().err.count("not encrypted") == 1
