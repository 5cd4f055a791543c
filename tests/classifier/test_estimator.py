import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fsl_core import FewShotClassifier, UserError
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo, FrozenEncoder, Network, library_dir
from fsl_core.encoders.networks.hallucinators import Hallucinator
from fsl_core.encoders.networks.membership import Membership
from fsl_core.methods.method import Needs
from fsl_core.methods.registry import BUILT_IN
from tests.helpers import blobs, settings


def write_untrained_checkpoint(kind, dim):
    torch.manual_seed(dim)
    if kind == "vfh":
        network = Network(shape=(dim,), width=4, condition=2, feature_range=(-1.0, 1.0))
        tensors = Hallucinator(network).state_dict(prefix="hallucinator.")
    else:
        network = Network(dim=2, width=4)
        tensors = Membership(dim=2, width=4).state_dict(prefix="membership.")
    info = CheckpointInfo(kind, network=network, encoder=FrozenEncoder("stored", f"stored-{dim}", dim), samples={1: 1})
    Checkpoint.write(library_dir(settings()) / f"{dim}.safetensors", info, tensors)


@pytest.mark.long
@pytest.mark.parametrize(
    "name", [name for name, kind in BUILT_IN.items() if kind.needs == Needs.VECTORS and not kind.transductive]
)
def test_scikit_learns_own_checks(name):
    if kind := BUILT_IN[name].checkpoint_kind:
        for dim in (1, 2, 3, 4, 5, 10):  # those of the checks' data
            write_untrained_checkpoint(kind, dim)
    text = "logistic:strength=2" if name == "logistic" else name  # it converges in a tenth of the steps
    results = check_estimator(FewShotClassifier(text), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_a_grid_search_sets_the_methods_options():
    vectors, labels = blobs(each=12, gap=0.4)
    search = GridSearchCV(FewShotClassifier("fsn:combine=min"), {"method__dim": np.array([0, 2, 5])}, cv=3)
    expected = [
        cross_val_score(FewShotClassifier(f"fsn:combine=min:dim={dim}"), vectors, labels, cv=3).mean()
        for dim in (0, 2, 5)
    ]
    assert len(set(expected)) > 1
    assert list(search.fit(vectors, labels).cv_results_["mean_test_score"]) == pytest.approx(expected)
    assert search.best_estimator_.get_params()["method__dim"] == search.best_params_["method__dim"]


def test_options_are_parameters_inside_a_pipeline_too():
    pipeline = make_pipeline(StandardScaler(), FewShotClassifier("fsn:dim=3"))
    pipeline.set_params(fewshotclassifier__method="ridge", fewshotclassifier__method__strength=0.5)
    assert clone(pipeline)[-1].method == "ridge:strength=0.5"
    assert FewShotClassifier("fsn:dim=3").set_params(method__dim=None).method == "fsn"
    with pytest.raises(UserError, match="no option 'size'"):
        FewShotClassifier("fsn").set_params(method__size=1)


@pytest.mark.parametrize("method", ["auto", "ridge", "protonet"])
def test_the_limit_counts_real_images_and_not_padding(method):
    sizes = [900, *[10] * 6]
    labels = np.arange(7).repeat(sizes)
    vectors = 8 * np.eye(7)[labels] + np.random.default_rng(0).normal(size=(960, 7))
    assert FewShotClassifier(method).fit(vectors, labels).predict(8 * np.eye(7)).tolist() == list(range(7))
