"""Episodes with all classes, with Dirichlet queries, and with no group."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta, kstest, ttest_1samp

from fsl_core import UserError, compare
from fsl_core.figures import tables
from fsl_core.figures.comparison_charts import comparison_charts
from fsl_core.studies.compare.compare import run_comparison
from fsl_core.validation.episodes.sampling import apportioned
from tests.helpers import blob_data, blobs, settings, vector_data


def unequal_classes(sizes):
    vectors, labels = blobs(classes=len(sizes), each=max(sizes), gap=0.4)
    keep = np.concatenate([np.arange(max(sizes)) < size for size in sizes])
    return vectors[keep], labels[keep]


def test_the_offered_flags_run_on_every_class_that_can_take_part(tmp_path, fewshot):
    vectors, labels = unequal_classes([30] * 6 + [12, 5])
    np.savez(data := tmp_path / "data.npz", embeddings=vectors, label=labels)
    quick = ["compare", data, "--methods", "protonet", "--episodes", 20]
    few = fewshot(*quick)
    assert few["about"]["notes"][1] == (
        "An episode has only 5 of the 8 classes, which is easier than telling them all apart. Too few images for 5 "
        "shots and a query: 7 (5). Use 7 classes (--ways 7 --shots 5 --queries 7)."
    )
    assert few["about"]["all_classes"] == {"ways": 7, "shots": [5], "queries": 7, "resample": None, "left_out": ["7"]}
    most = fewshot(*quick, "--ways", 7, "--shots", 5, "--queries", 7)
    assert (most["about"]["all_classes"], "only 7 of the 8" in most["about"]["notes"][1]) == (None, True)
    assert most["results"][0]["accuracy"] < few["results"][0]["accuracy"]


def test_every_export_says_that_classes_are_missing():
    few = compare(blob_data(classes=7), methods="protonet,ridge", shots=[1, 2], episodes=3)
    made = [tables.results_table(few), tables.differences_table(few)]
    texts = [table.export(kind).decode() for table in made for kind in tables.TABLE_FORMATS]
    texts += [chart.caption for chart in comparison_charts(few, {}).values()]
    assert [text for text in texts if "only 5 of the 7 classes" not in text] == []
    for whole in ({"ways": 7}, {"leave_one_out": True}):
        comparison = compare(blob_data(classes=7), methods="protonet", episodes=3, **whole)
        assert (comparison.about.notes, tables.caveats(comparison)) == ((), "")


def test_the_offer_respects_groups_and_the_unit_that_is_resampled():
    vectors, labels = blobs(classes=8, each=24)
    clips = np.arange(len(labels)) // 8
    clips[labels == 6] = 100 + (np.arange(24) < 4)  # 20 and 4: the support must take the larger
    clips[labels == 7] = 200
    dataset, asked = vector_data(vectors, label=labels, clip=clips), {"methods": "protonet", "group": "clip"}
    offer = compare(dataset, **asked, episodes=5, resample="classes").about.all_classes
    assert (str(offer.remedy), offer.left_out) == (
        "Use 7 classes (--ways 7 --shots 5 --queries 4 --resample groups).",
        ("7",),
    )
    (result,) = compare(dataset, **asked, episodes=30, ways=7, shots=5, queries=4, resample="groups").results
    assert len(result.recall()) == 7


def test_all_classes_past_the_limit_are_not_offered():
    about = compare(blob_data(classes=1001, each=6, dim=2), methods="protonet", shots=5, episodes=2, group="none").about
    assert (about.all_classes, "5,005 support images are past the limit" in about.notes[0]) == (None, True)


def test_dirichlet_shares_have_their_distribution_and_all_else_stays():
    dataset, shape = blob_data(classes=6, each=130, dim=8, gap=0.6), {"ways": 4, "shots": 2, "queries": 30}
    even, uneven = (compare(dataset, methods="protonet", episodes=400, **shape, dirichlet=on) for on in (False, True))
    (result,), episodes = uneven.results, uneven.results[0].episodes
    assert (even.spec.dirichlet, uneven.spec.dirichlet) == (None, 2)
    np.testing.assert_array_equal(episodes.support, even.results[0].episodes.support)
    shares = np.concatenate([(episodes.truth == way).mean(1) for way in range(4)])
    assert kstest(shares, beta(2, 6).cdf).statistic < 0.04
    codes, vectors, accuracies = dataset.codes("label")[1], dataset.items.vectors, []
    for classes, support, queries in zip(episodes.classes, episodes.support, episodes.queries, strict=True):
        assert len({*support.ravel(), *queries}) == 4 * 32
        nearest = np.linalg.norm(vectors[queries, None] - vectors[support].mean(1), axis=-1).argmin(1)
        accuracies.append((classes[nearest] == codes[queries]).mean())
    assert result.accuracy == pytest.approx(np.mean(accuracies))
    assert result.ci95_episodes == pytest.approx(ttest_1samp(accuracies, 0).confidence_interval())
    assert "Dirichlet(2)" in tables.describe(uneven)


def test_dirichlet_queries_keep_groups_apart_and_say_when_classes_run_out():
    vectors, labels = blobs(each=24)
    sites = np.arange(len(labels)) % 6
    comparison = compare(
        vector_data(vectors, label=labels, site=sites), methods="protonet", group="site", queries=8, dirichlet=0.5
    )
    episodes = comparison.results[0].episodes
    assert not any({*sites[s.ravel()]} & {*sites[q]} for s, q in zip(episodes.support, episodes.queries, strict=True))
    assert "too few images for its Dirichlet share" in comparison.about.notes[0]


def test_a_share_that_does_not_fit_goes_to_the_others_in_proportion():
    shares = np.array([0.7, 0.2, 0.1, 0.0])
    assert apportioned(shares, 20, np.array([30, 30, 30, 30])).tolist() == [14, 4, 2, 0]
    assert apportioned(shares, 20, np.array([5, 30, 30, 30])).tolist() == [5, 10, 5, 0]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"dirichlet": 0}, "from 0.01 to 1000"),
        ({"dirichlet": float("nan")}, "from 0.01 to 1000"),
        ({"dirichlet": True, "leave_one_out": True}, "no Dirichlet shares"),
    ],
)
def test_impossible_dirichlet_queries_are_refused(asked, message):
    with pytest.raises(UserError, match=message):
        compare(blob_data(), **asked)


def test_a_dirichlet_record_replays_and_its_verdicts_are_compared(tmp_path, fewshot, monkeypatch):
    monkeypatch.setattr("fsl_core.reports.report._drawn", lambda charts, _: {f"figures/{n}.png": b"" for n in charts})
    vectors, labels = blobs(gap=0.3)
    np.savez(data := tmp_path / "data.npz", embeddings=vectors, label=labels)
    flags = ["--methods", "protonet,pt-map:steps=2", "--episodes", 10, "--concentration", 0.5]
    first = fewshot("compare", data, *flags, "--out", tmp_path / "run")
    again = fewshot("replay", tmp_path / "run")
    assert (again["results"], again["settings"]["dirichlet"], again["changes"]) == (first["results"], 0.5, [])
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert ("<td>transductive</td>" in page, "Dirichlet(0.5)" in page) == (True, True)

    record = json.loads((path := tmp_path / "run/record.json").read_text())
    record["comparison"]["differences"][0]["verdict"] = "better"
    path.write_text(json.dumps(record))
    assert "was 'better' against ProtoNet" in fewshot("replay", path, fails=1)["changes"][0]


def test_none_declines_the_default_group_for_good():
    vectors, labels = blobs()
    dataset = replace(vector_data(vectors, label=labels, image=np.arange(120) % 8), group="image")
    quick = {"methods": "protonet", "episodes": 3}
    assert compare(dataset, **quick).spec.group == "image"
    declined = compare(dataset, **quick, group="none")
    assert (declined.spec.resample, declined.results[0].accuracy_ungrouped) == ("images", None)
    assert run_comparison(dataset, declined.spec, settings()).to_dict() == declined.to_dict()
    assert compare(blob_data(), **quick, group="none").spec.group == ""
    assert (
        compare(vector_data(vectors, label=labels, none=np.arange(120) % 8), **quick, group="none").spec.group == "none"
    )
