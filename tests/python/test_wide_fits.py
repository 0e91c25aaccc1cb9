"""Least squares with enough parameters for the factorisations in blocks."""

import numpy as np
import pytest
import wolfepack as wp
from scipy import optimize

SIZE, COUNT = 140, 600


def problem(condition):
    """Its columns also differ in scale by 1e40."""
    random = np.random.default_rng(0)
    left, _, right = np.linalg.svd(random.normal(size=(COUNT, SIZE)), full_matrices=False)
    design = left * np.geomspace(1, 1 / condition, SIZE) @ right
    heights = design @ random.normal(size=SIZE) + random.normal(0, 0.1 / condition, COUNT)
    return design, heights, 10.0 ** random.uniform(-20, 20, SIZE)


@pytest.mark.parametrize("condition", [10, 1e3, 1e7])
def test_a_linear_fit_and_its_covariance_keep_their_digits(condition):
    design, heights, units = problem(condition)
    fit = wp.least_squares(
        lambda x: design @ (x / units) - heights,
        units,
        lambda _: design / units,
        absolute_errors=True,
    )
    inverse = np.linalg.pinv(design)
    covariance = inverse @ inverse.T
    assert fit.success
    np.testing.assert_allclose(fit.x / units, inverse @ heights, atol=1e-6)
    np.testing.assert_allclose(
        fit.covariance / np.outer(units, units), covariance, atol=1e-8 * covariance.max()
    )


@pytest.mark.parametrize("has_jacobian", [True, False])
def test_a_robust_fit_within_bounds_ends_where_scipys_does(has_jacobian):
    design, heights, _ = problem(10)
    call = {
        "fun": lambda x: design @ x - heights,
        "x0": np.zeros(SIZE),
        "bounds": (-1, 1),
        "loss": "soft_l1",
        "f_scale": 0.05,
    }
    theirs = optimize.least_squares(jac=lambda _: design, gtol=1e-12, ftol=1e-12, **call)
    with pytest.warns(optimize.OptimizeWarning, match="at a bound"):
        ours = wp.least_squares(jac=(lambda _: design) if has_jacobian else "2-point", **call)
    assert ours.success
    assert ours.cost == pytest.approx(theirs.cost, rel=1e-8)
