"""One huge vector must not decide everything."""

import numpy as np
import pytest

from fsl_core import FewShotClassifier, open_data
from tests.helpers import blobs


def with_one_scaled(factor):
    vectors, labels = blobs(each=20)
    vectors[7] *= factor
    return vectors, labels


@pytest.mark.parametrize(
    ("factor", "kept", "named"), [(5, 60, False), (0, 60, False), (-300, 60, True), (1e12, 59, True)]
)
def test_a_large_vector_is_named_and_a_ruinous_one_is_left_out(tmp_path, factor, kept, named):
    vectors, labels = with_one_scaled(factor)
    np.savez(tmp_path / "v.npz", embeddings=1e-9 * vectors, label=labels, id=[f"v{row}" for row in range(60)])
    dataset = open_data(tmp_path / "v.npz")
    assert (len(dataset), any("'v7'" in warning.text for warning in dataset.warnings)) == (kept, named)
    assert [id_ for id_, _ in dataset.skipped] == ([] if kept == 60 else ["v7"])


def test_the_estimator_names_it_and_learns_from_the_others():
    vectors, labels = with_one_scaled(1e12)
    with pytest.warns(UserWarning, match="'row 7'"):
        classifier = FewShotClassifier("ridge").fit(vectors, labels)
    assert classifier.score(*blobs(each=20)) == 1
