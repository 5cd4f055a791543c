"""The blend's fits against scikit-learn, which is fitted anew for whatever is left out."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from fsl_core.classifier.predictor import support_of
from fsl_core.methods.kernels import regress
from fsl_core.methods.pool import Pool
from tests.helpers import blobs

STRENGTH = 0.3


@pytest.mark.parametrize("shots", [1, 2])
def test_the_evidence_is_the_error_of_ridge_regressions_without_each_object(shots):
    vectors, labels = (values[4:] for values in blobs(each=8, dim=6))
    groups = np.arange(len(labels)) // shots
    support = support_of(Pool(torch.tensor(vectors)), labels)
    given = torch.tensor(groups)[None] if shots > 1 else None
    found = regress(support, support.joined.gram, [STRENGTH], linear=True, groups=given)

    scaled = (vectors - vectors.mean(0)) / np.sqrt(vectors.var(0).sum())
    targets, weights = np.eye(3)[labels] - 1 / 3, len(labels) / 3 / np.bincount(labels)[labels]
    error = 0
    for out in (groups == group for group in np.unique(groups)):
        model = Ridge(STRENGTH).fit(scaled[~out], targets[~out], weights[~out])
        error += (np.square(model.predict(scaled[out]) - targets[out]).sum(1) * weights[out]).sum()
    assert found.log_evidence.item() == pytest.approx(-len(labels) / shots * np.log(error), rel=1e-4)
