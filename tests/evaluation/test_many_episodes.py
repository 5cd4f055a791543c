"""Episodes that run in blocks give what they give all at once, and every number has a limit."""

from unittest import mock

import numpy as np
import pytest

from fsl_core import FewShotClassifier, UserError, assess, compare, diagnose, embed, plot_subspaces, train_membership
from fsl_core.classifier import fitting
from fsl_core.geometry import ridge
from fsl_core.methods.auto import Auto
from fsl_core.methods.regressions import Regressions
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare import running
from fsl_core.training.recipes import recipe_for
from fsl_core.validation import intervals
from tests.helpers import blob_data, blobs, vector_data


@pytest.mark.parametrize("group", [None, "site"])
def test_blocks_change_no_figure(group, monkeypatch):
    vectors, labels = blobs(gap=0.3)
    data = vector_data(vectors, label=labels, site=np.arange(120) % 20)

    def figures():
        found = compare(data, methods="protonet,ridge", episodes=50, group=group)
        (_, ridge), (gain,) = found.results, found.differences
        return ridge.accuracy, ridge.loss, *ridge.ci95_data, *gain.ci_data

    whole = figures()
    monkeypatch.setattr(running, "_IMAGES_AT_ONCE", 500)
    monkeypatch.setattr(intervals, "_BLOCK", 200)
    monkeypatch.setattr(intervals, "_MOST_KEPT", 0)
    monkeypatch.setattr(intervals, "_all_differ", lambda _: False)
    assert figures() == pytest.approx(whole, rel=1e-9)


def test_a_large_support_is_fitted_and_calibrated_as_without_the_shortcuts(monkeypatch):
    vectors, labels = blobs(each=180, gap=0.3)
    assert len(labels) > max(fitting._LARGE_SUPPORT, ridge._COLUMNS)
    weigh = Regressions.weighted_by_error
    with mock.patch.object(Regressions, "weighted_by_error", autospec=True, side_effect=weigh) as weighed:
        quick = FewShotClassifier("auto").fit(vectors, labels)
    assert weighed.call_count == 1
    monkeypatch.setattr(Auto, "settled", lambda method, _: method)
    monkeypatch.setattr(ridge._FactoredInverse, "diagonal", lambda self: self.whole.diagonal(dim1=1, dim2=2))
    plain, queries = FewShotClassifier("auto").fit(vectors, labels), blobs(gap=0.3)[0]
    np.testing.assert_allclose(quick.distances(queries), plain.distances(queries), rtol=1e-6)
    np.testing.assert_allclose(quick.predict_proba(queries), plain.predict_proba(queries), atol=0.02)


HUGE = [10**12, 10**30, float("inf"), float("nan"), -1]
CALLS = {
    "ways": lambda data, n: compare(data, ways=n),
    "shots": lambda data, n: compare(data, shots=n),
    "queries": lambda data, n: compare(data, queries=n),
    "episodes": lambda data, n: compare(data, episodes=n),
    "dirichlet": lambda data, n: compare(data, dirichlet=n),
    "option": lambda data, n: compare(data, methods=f"fsn:max_simplices={n}"),
    "target": lambda data, n: assess(data, target=n),
    "miss_rate": lambda data, n: assess(data, miss_rate=n),
    "compare's seed": lambda data, n: compare(data, seed=n, episodes=2, methods="protonet"),
    "assess's seed": lambda data, n: assess(data, seed=n),
    "diagnose's seed": lambda data, n: diagnose(data, seed=n),
    "a training's seed": lambda data, n: train_membership(data, seed=n, settings={"steps": 1}),
    "dim": lambda data, n: plot_subspaces(embed(data), dim=n),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_huge_number_is_refused_or_does_no_harm(name):
    refusals = 0
    for number in HUGE:
        try:
            CALLS[name](blob_data(classes=4, each=12, dim=8), number)
        except UserError:
            refusals += 1
    assert refusals >= 3


def test_the_limit_counts_the_episodes_of_all_shots():
    with pytest.raises(UserError, match="past the limit of 500,000,000"):
        compare(blob_data(), shots=range(1, 11), episodes=1_000_000)


@pytest.mark.parametrize("network", ["encoder", "tfh", "membership"])
def test_every_training_setting_has_a_limit(network):
    spec = {"network": network, "out": "", "method": "cross-entropy", "preset": "paper"}
    recipe, _ = recipe_for(TrainingSpec(**spec))
    for name in recipe.used():
        for number in ("1" + "0" * 40, float("inf")):
            with pytest.raises(UserError, match=f"The setting {name} is"):
                recipe_for(TrainingSpec(**spec, changes={name: number}))
