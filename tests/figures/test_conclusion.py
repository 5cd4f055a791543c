"""The conclusion says what the differences say."""

import numpy as np
import pytest

from fsl_core import compare, open_data
from fsl_core.figures.conclusion import conclusion
from tests.helpers import blob_data, blobs, vector_data


@pytest.fixture(scope="module")
def drowned():
    """A strong nuisance direction, which a linear fit learns to ignore and a mean cannot."""
    vectors, labels = blobs(each=60, dim=8)
    vectors[:, 0] += 30 * np.random.default_rng(1).normal(size=len(vectors))
    return vector_data(vectors, label=labels)


def test_a_clear_winner_is_named_with_its_margin_whichever_comes_first(drowned):
    found = compare(drowned, methods="protonet,ridge:strength=0.001", episodes=100)
    margin = f"{100 * found.differences[0].difference:.1f} points"
    assert conclusion(found)[0].startswith("Use Ridge") and f"{margin} above ProtoNet" in conclusion(found)[0]
    (turned,) = conclusion(compare(drowned, methods="ridge:strength=0.001,protonet", episodes=100))
    assert turned.startswith("Use Ridge") and f"ProtoNet, is {margin} below" in turned


def test_a_tie_is_no_recommendation_and_a_transductive_method_is_set_apart():
    one, five = conclusion(compare(blob_data(gap=0.6), methods="protonet,subspace,pt-map", shots=[1, 5], episodes=30))
    assert one.startswith("At 1 shot: No comparable method is clearly better") and "seeing all the queries" in one
    assert five.startswith("At 5 shots: ") and "Use pt-map" not in five
    assert conclusion(compare(blob_data(), methods="protonet", episodes=5)) == []
    assert "Use" not in conclusion(compare(blob_data(gap=0.6), methods="protonet,pt-map", shots=1, episodes=30))[0]


def test_a_network_that_has_seen_the_classes_wins_nothing(trained):
    seen = open_data(trained["data"], no_guess="seen")
    found = compare(seen, methods="protonet", encoders=["pixels", trained["encoder"]], episodes=5)
    assert conclusion(found)[0].startswith("There is no fair winner")
