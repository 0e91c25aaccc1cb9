"""Results that depend neither on the parameters' units nor on a constant in the objective."""

import numpy as np
import pytest
import wolfepack as wp
from scipy import optimize
from unit_problems import problems

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:parameter")


def by_squares(problem):
    return wp.least_squares(lambda x: problem.residuals(x / problem.units), problem.start)


WAYS = {
    "lbfgs": lambda problem: wp.minimize(problem.with_gradient, problem.start),
    "bfgs": lambda problem: wp.minimize(problem.with_gradient, problem.start, method="BFGS"),
    "differences": lambda problem: wp.minimize(problem.value, problem.start),
    "squares": by_squares,
}


@pytest.mark.parametrize("way", WAYS)
def test_no_units_and_no_shift_give_a_false_success(way):
    reached = []
    for seed in range(5):
        for name, problem in problems(np.random.default_rng(seed)):
            if way != "squares" or problem.residuals:
                result = WAYS[way](problem)
                is_at_minimum = problem.gap_at(result.x) < 1e-8 + 1e-13 * abs(problem.shift)
                assert is_at_minimum or not result.success, (seed, name, result.message)
                reached.append(is_at_minimum and result.success)
    assert np.mean(reached) >= 0.95


@pytest.mark.parametrize("factor", [1, 1e-9])
def test_a_constant_does_not_loosen_a_tolerance(factor):
    def shifted(x):
        return factor * (optimize.rosen(x) - 2e6), factor * optimize.rosen_der(x)

    result = wp.minimize(shifted, [-1.2, 1], tol=1e-4)
    assert result.success
    np.testing.assert_allclose(result.x, [1, 1], atol=1e-3)


def test_a_given_tolerance_also_holds_absolutely():
    def steep(x):
        return 1e6 * (optimize.rosen(x) + 1), 1e6 * optimize.rosen_der(x)

    for call in ({"tol": 1e-2}, {"options": {"gtol": 1e-2}}):
        assert np.abs(wp.minimize(steep, [-1.2, 1, 0.5], **call).jac).max() <= 1e-2
    assert np.abs(wp.minimize(steep, [-1.2, 1, 0.5], gradient_tolerance=1e-2).jac).max() > 1e-2


@pytest.mark.parametrize("has_gradient", [True, False])
def test_a_start_far_from_a_wall(has_gradient):
    slope = (lambda x: 1 - 9 / x**2) if has_gradient else None
    result = wp.minimize(lambda x: x[0] + 9 / x[0], [1e8], jac=slope, bounds=[(1e-12, None)])
    assert result.success
    assert result.x == pytest.approx([3])
    assert result.njev < 150


def test_x_scale_gives_the_path_of_the_same_problem_in_those_units():
    units = np.array([2.0**-40, 2.0**50])

    def stretched(x):
        return optimize.rosen(x / units), optimize.rosen_der(x / units) / units

    plain = wp.minimize(optimize.rosen, [0, 0], jac=optimize.rosen_der, x_scale=1, maxiter=9)
    scaled = wp.minimize(stretched, [0, 0], x_scale=units, maxiter=9)
    np.testing.assert_array_equal(scaled.x, plain.x * units)


def test_a_block_of_many_parameters_in_other_units_is_not_left_at_its_start():
    units = np.repeat([1, 1e12], 100)
    wanted = np.random.default_rng(0).uniform(1, 2, 200)

    def bowl(x):
        gaps = x / units - wanted
        return np.cosh(gaps).sum(), np.sinh(gaps) / units

    result = wp.minimize(bowl, np.zeros(200))
    assert result.success
    np.testing.assert_allclose(result.x / units, wanted, atol=1e-3)


@pytest.mark.parametrize("bounds", [(0, 0), (0, None)])
def test_an_infinite_slope_that_a_bound_holds_back_is_ignored(bounds):
    def rooted(x):
        return (x[0] - 2) ** 2 + np.sqrt(x[1]), [2 * (x[0] - 2), 0.5 / np.sqrt(x[1])]

    result = wp.minimize(rooted, [0, 0], bounds=[(None, None), bounds])
    assert result.success
    np.testing.assert_allclose(result.x, [2, 0])


@pytest.mark.parametrize("way", ["gradient", "differences", "squares"])
def test_a_run_that_is_resumed_after_every_pass_gives_the_same_bytes(way):
    problem = dict(problems(np.random.default_rng(1)))["decay"]
    solve, function = {
        "gradient": (wp.minimize, problem.with_gradient),
        "differences": (wp.minimize, problem.value),
        "squares": (wp.least_squares, lambda x: problem.residuals(x / problem.units)),
    }[way]
    whole = solve(function, problem.start)
    for limit in range(1, 1000):
        last = solve(function, problem.start, out="run", resume=True, max_evaluations=limit)
        if last.stop_reason != "max_evaluations":
            break
    assert (last.parameters_hash, last.nfev) == (whole.parameters_hash, whole.nfev)
