"""The conclusion and the paper's table say what the paired tests say."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fsl_core import compare, open_data
from fsl_core.figures.conclusion import conclusion, conclusions, is_fair
from fsl_core.figures.tables import results_table
from fsl_core.figures.text import Bold, Italic
from fsl_core.studies.compare.results import Comparison
from tests.helpers import blob_data, blobs, vector_data

RIDGE = "ridge:strength=0.001"


@pytest.fixture(scope="module")
def drowned():
    """A strong nuisance direction, which a linear fit learns to ignore and a mean cannot."""
    vectors, labels = blobs(each=60, dim=8)
    vectors[:, 0] += 30 * np.random.default_rng(1).normal(size=len(vectors))
    return vector_data(vectors, label=labels)


@pytest.mark.parametrize("methods", [["protonet", RIDGE], [RIDGE, "protonet"]])
def test_a_clear_winner_is_named_with_its_margin_whichever_comes_first(drowned, methods):
    found = compare(drowned, methods=methods, episodes=100)
    (said,), (difference,) = conclusions(found), found.differences
    low, high = sorted(abs(100 * end) for end in difference.ci_data)
    assert said.is_clear and said.headline.startswith("Ridge (strength=0.001) is the best")
    margin = f"{100 * abs(difference.difference):.1f} points above ProtoNet"
    assert f"{margin}, the runner-up (95%: +{low:.1f} to +{high:.1f})" in str(said)


def test_two_methods_far_above_the_baseline_are_tested_against_each_other_as_one_of_all_pairs(drowned, tmp_path):
    compare(drowned, methods=["protonet", "nearest", RIDGE, "ridge:strength=0.0012"], episodes=100).save(tmp_path / "c")
    found = Comparison.load(tmp_path / "c")
    best, second = sorted(found.results, key=lambda result: -result.accuracy)[:2]
    (lead,) = [lead for lead in found.leads if (lead.method, lead.against) == (best.method, second.method)]
    paired = stats.ttest_rel(best.right.mean(1), second.right.mean(1))
    assert lead.ci_episodes == pytest.approx(tuple(paired.confidence_interval(1 - 0.05 / math.comb(4, 2))))
    (said,) = conclusions(found)
    assert found.differences[-1].verdict == "better" and not said.is_clear
    assert said.headline.startswith("No clear winner") and "above ProtoNet" in str(said)
    looks = {row[0]: type(row[1]) for row in results_table(found).rows}
    assert [looks[found.title_of(result.method)] for result in (best, second, found.results[0])] == [Bold, Italic, str]


def test_a_tie_is_no_win_and_a_transductive_method_is_set_apart_even_if_it_is_first():
    found = compare(blob_data(gap=0.6), methods="pt-map,protonet,subspace", shots=[1, 5], episodes=30)
    one, five = conclusion(found)
    assert one.startswith("At 1 shot: ProtoNet reaches") and "very same answers" in one
    assert five.startswith("At 5 shots: ") and "seeing all the queries" in five
    assert not [said for said in conclusions(found) if "PT-MAP" in said.headline]
    assert {type(cell) for cell in results_table(found).rows[0]} == {str}
    assert conclusion(compare(blob_data(), methods="protonet", episodes=5)) == []
    (perfect,) = conclusions(compare(blob_data(gap=50), methods="protonet,ridge", episodes=5))
    assert (perfect.headline, perfect.is_clear) == ("No clear winner: 2 methods tie at 100.0%.", False)


def test_a_network_that_has_seen_the_classes_wins_nothing(trained):
    seen = open_data(trained["data"], no_guess="seen")
    found = compare(seen, methods="protonet", encoders=["pixels", trained["encoder"]], episodes=5)
    assert conclusion(found)[0].startswith("There is no fair winner")
    assert b"textbf" not in results_table(found).export("tex")


def test_a_network_that_has_seen_the_classes_and_still_loses_spoils_no_verdict(trained):
    seen = open_data(trained["data"], no_guess="seen")
    found = compare(seen, methods="protonet", encoders=["pixels", trained["encoder"]], episodes=5)
    clean, flattered = found.results
    assert not is_fair([replace(clean, accuracy=0.8), replace(flattered, accuracy=0.9)])
    assert is_fair([replace(clean, accuracy=0.9), replace(flattered, accuracy=0.8)])
