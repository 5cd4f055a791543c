import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeClassifier

from fsl_core.validation.probe import _balanced_ridge
from tests.helpers import blobs


@pytest.mark.parametrize("dim", [8, 200])
def test_the_probe_is_scikit_learns_balanced_ridge(dim):
    vectors, labels = blobs(classes=4, dim=dim, gap=0.2)
    known = np.r_[0:30, 40:45, 80:95, 120:128]
    expected = RidgeClassifier(alpha=0.1, class_weight="balanced").fit(vectors[known], labels[known]).predict(vectors)
    assert 0.3 < (expected == labels).mean() < 1
    assert list(_balanced_ridge(torch.tensor(vectors[known]), labels[known], torch.tensor(vectors))) == list(expected)
