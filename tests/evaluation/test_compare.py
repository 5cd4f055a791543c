import numpy as np
import pytest
from scipy.stats import binomtest, ttest_1samp

from fsl_core import FewShotClassifier, UserError, compare, register_method
from fsl_core.methods import registry
from fsl_core.studies.compare.results import Comparison
from fsl_core.validation.intervals import wilson
from tests.helpers import blob_data, blobs, vector_data


def test_results_are_the_classifiers_on_the_same_episodes():
    dataset = blob_data(gap=0.3)
    comparison = compare(dataset, methods="protonet,fsn:dim=2", shots=[1, 4], episodes=12)
    assert [(r.method, r.shots) for r in comparison.results] == [
        ("protonet", 1),
        ("fsn:dim=2", 1),
        ("protonet", 4),
        ("fsn:dim=2", 4),
    ]
    first, result = comparison.results[2:]
    assert first.episodes is result.episodes
    accuracies, losses = [], []
    for support, queries, truth in zip(
        result.episodes.support, result.episodes.queries, result.episodes.truth, strict=True
    ):
        distances = (
            FewShotClassifier("fsn:dim=2")
            .fit(dataset.items.vectors[support.ravel()], np.arange(3).repeat(4))
            .distances(dataset.items.vectors[queries])
        )
        accuracies.append((distances.argmin(1) == truth).mean())
        losses.append(distances[np.arange(len(truth)), truth] + np.log(np.exp(-distances).sum(1)))
    assert (result.accuracy, result.loss) == pytest.approx((np.mean(accuracies), np.mean(losses)))
    assert result.ci95_episodes == pytest.approx(ttest_1samp(accuracies, 0).confidence_interval())
    gains = np.array(accuracies) - first.right.mean(1)
    assert comparison.differences[1].ci_episodes == pytest.approx(
        ttest_1samp(gains, 0).confidence_interval(1 - 0.05 / 2)
    )
    assert comparison.differences[0].verdict == "no clear difference"
    assert result.worst_first()[0] == (np.argmin(accuracies), pytest.approx(min(accuracies)))
    counts = result.confusion(["0", "1", "2"])
    assert list(result.recall().values()) == pytest.approx(counts.diagonal() / counts.sum(1))
    assert sum(result.images_in("0", "2").values()) == counts[0, 2] > 0


def test_wilson_agrees_with_scipy():
    assert wilson(0.9, 30) == pytest.approx(binomtest(27, 30).proportion_ci(method="wilson"))


def test_ten_images_a_class_get_leave_one_out():
    comparison = compare(blob_data(classes=6, each=10, gap=0.5), methods="protonet")
    (result,) = comparison.results
    assert (comparison.spec.leave_one_out, result.shots, result.right.size) == (True, 9, 60)
    assert result.ci95_data[0] < result.accuracy - 0.05


@pytest.mark.parametrize("group", ["clip", "duplicates"])
def test_grouping_takes_away_what_copies_add(group):
    vectors, labels = blobs(classes=2, each=20, gap=0)
    dataset = vector_data(vectors.repeat(4, 0), label=labels.repeat(4), clip=np.arange(40).repeat(4))
    (result,) = compare(dataset, methods="nearest", group=group, episodes=100).results
    assert result.accuracy < 0.58 < 0.63 < result.accuracy_ungrouped


def test_short_classes_are_left_out_with_a_note():
    vectors, labels = blobs()
    comparison = compare(vector_data(vectors[:83], label=labels[:83]), ways=2, methods="protonet", episodes=5)
    assert comparison.about.notes[0] == "Left out, with fewer than 25 images: 2 (3)."


def test_a_comparison_reopens_whole(tmp_path):
    comparison = compare(blob_data(), methods="protonet,ridge,tfh", shots=[1, 2], episodes=5)
    comparison.save(tmp_path / "r.npz")
    again = Comparison.load(tmp_path / "r.npz")
    assert again.to_dict() == comparison.to_dict()
    assert again.results[3].episodes[4] == comparison.results[3].episodes[4]


def test_a_users_own_method_joins_in(monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    register_method(
        "mine", lambda s, y, q: np.stack([np.linalg.norm(q - s[y == c].mean(0), axis=1) for c in np.unique(y)], 1)
    )
    results = {r.method: r for r in compare(blob_data(gap=0.3), episodes=5).results}
    np.testing.assert_array_equal(results["mine"].predictions, results["protonet"].predictions)
    register_method("wrong", lambda s, y, q: q)
    with pytest.raises(UserError, match="must return finite distances"):
        compare(blob_data(), methods="wrong")
    with pytest.raises(UserError, match="built-in"):
        register_method("fsn", print)
