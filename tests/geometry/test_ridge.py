import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from fsl_core.geometry.ridge import solve_linear_ridge, solve_ridge, solve_ridge_on_classes

SOLVERS = {
    "kernel": lambda vectors, penalties, targets, _: solve_ridge(vectors @ vectors.mT, penalties, targets),
    "linear": lambda vectors, penalties, targets, _: solve_linear_ridge(vectors, penalties, targets),
    "classes": lambda vectors, penalties, _, classes: solve_ridge_on_classes(
        vectors @ vectors.mT, penalties, classes, 3
    ),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dim", [5, 20])
@pytest.mark.parametrize("grouping", ["none", "single", "random"])
def test_duals_and_left_out_residuals_are_those_of_scikit_learn_fitted_again(solver, dim, grouping):
    generator = np.random.default_rng(0)
    vectors, classes = generator.normal(size=(2, 14, dim)), generator.integers(-1, 3, (2, 14))
    penalties, targets = generator.uniform(0.1, 1, (2, 14)), (np.eye(3)[classes] - 1 / 3) * (classes >= 0)[..., None]
    groups = generator.integers(-2, 4, (2, 14)) if grouping == "random" else np.tile(np.arange(14), (2, 1))
    solution = SOLVERS[solver](*map(torch.from_numpy, (vectors, penalties, targets, classes)))
    residuals = solution.left_out_residuals(None if grouping == "none" else groups)

    def fitted(system, kept):
        return KernelRidge(alpha=1).fit(vectors[system, kept], targets[system, kept], 1 / penalties[system, kept])

    np.testing.assert_allclose(solution.dual[1], fitted(1, slice(None)).dual_coef_, atol=1e-9)
    for system, point in np.ndindex(2, 14):
        reference = fitted(system, groups[system] != groups[system, point])
        expected = targets[system, point] - reference.predict(vectors[system, [point]])[0]
        np.testing.assert_allclose(residuals[system, point], expected, atol=1e-9)
