import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from fsl_core.geometry.ridge import solve_ridge


@pytest.mark.parametrize("grouped", [False, True])
def test_left_out_residuals_are_those_of_scikit_learn_fitted_again(grouped):
    generator = np.random.default_rng(0)
    vectors, targets = generator.normal(size=(2, 14, 5)), generator.normal(size=(2, 14, 3))
    penalties, kernel = generator.uniform(0.1, 1, (2, 14)), vectors @ vectors.mT
    groups = generator.integers(-2, 4, (2, 14)) if grouped else np.tile(np.arange(14), (2, 1))
    solution = solve_ridge(*map(torch.from_numpy, (kernel, penalties, targets)))
    residuals = solution.left_out_residuals(groups if grouped else None)
    for system, point in np.ndindex(2, 14):
        kept = groups[system] != groups[system, point]
        reference = KernelRidge(alpha=1).fit(vectors[system, kept], targets[system, kept], 1 / penalties[system, kept])
        expected = targets[system, point] - reference.predict(vectors[system, [point]])[0]
        np.testing.assert_allclose(residuals[system, point], expected, atol=1e-9)
