"""Small problems with known minima, and the same in other units."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize

RANDOM = np.random.default_rng(0)
TIMES = np.linspace(0, 4, 40)
TENTHS = np.arange(1, 11) / 10
INPUTS = RANDOM.normal(size=(60, 6))
SIGNS = np.sign(INPUTS @ RANDOM.normal(size=6) + RANDOM.normal(size=60))
MIXING = np.eye(8) + RANDOM.normal(size=(8, 8)) / 3
COUNTS = RANDOM.poisson(30 * np.exp(-TIMES) + 4)
NOISE = RANDOM.normal(size=40)


def decay(p):
    return p[0] * np.exp(-p[1] * TIMES) + p[2]


def peak(p):
    return p[0] * np.exp(-(((TIMES - p[1]) / p[2]) ** 2) / 2) + p[3]


def low_pass(p):
    return p[0] / np.sqrt(1 + (10 ** (TIMES - 2) * p[0] * p[1]) ** 2)


def rosenbrock(p):
    return np.r_[10 * (p[1:] - p[:-1] ** 2), 1 - p[:-1]]


def wood(p):
    a, b, c, d = p
    valleys = [10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c]
    return np.array([*valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5])


def powell(p):
    a, b, c, d = p
    return np.array([a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2])


def box(p):
    known = np.exp(-TENTHS) - np.exp(-10 * TENTHS)
    return np.exp(-TENTHS * p[0]) - np.exp(-TENTHS * p[1]) - p[2] * known


SQUARES = {
    "rosenbrock": (rosenbrock, [-1.2, 1]),
    "rosenbrock_10": (rosenbrock, [0.5, -0.3] * 5),
    "beale": (lambda p: [1.5, 2.25, 2.625] - p[0] * (1 - p[1] ** np.arange(1, 4)), [1, 0.8]),
    "wood": (wood, [-3, -1, -3, -1]),
    "powell": (powell, [3, -1, 0, 1]),
    "box": (box, [0, 10, 20]),
    "decay": (lambda p: (decay(p) - decay([5, 1.5, 0.5])) / 0.1 + NOISE, [2, 0.5, 0]),
    "peak": (lambda p: (peak(p) - peak([3, 2.1, 0.3, 1])) / 0.1 + NOISE, [2, 1.9, 0.5, 0.5]),
    "low_pass": (lambda p: (low_pass(p) / low_pass([2, 0.7]) - 1) / 0.03 + NOISE, [1.5, 0.3]),
    "linear": (lambda p: MIXING @ (p - np.arange(1, 9)), [0] * 8),
}
OTHERS = {
    "logistic": (lambda p: np.log(1 + np.exp(-SIGNS * (INPUTS @ p))).sum() + p @ p / 2, [0] * 6),
    "poisson": (lambda p: (decay(p) - COUNTS * np.log(decay(p))).sum(), [10, 0.5, 2]),
}


@dataclass
class Problem:
    """The function of x / units, plus a shift. Complex steps make its gradient exact."""

    function: object
    own_start: np.ndarray
    units: np.ndarray
    shift: float = 0
    residuals: object = None

    @property
    def start(self):
        return self.own_start * self.units

    def value(self, x):
        return self.function(x / self.units) + self.shift

    def with_gradient(self, x):
        p = x / self.units
        slopes = [self.function(p + 1e-30j * step).imag / 1e-30 for step in np.eye(p.size)]
        return self.value(x), slopes / self.units

    def gap_at(self, x):
        """How much lower SciPy gets from there, in the units for which it is made."""
        plain = Problem(self.function, self.own_start, np.ones(x.size))
        p = x / self.units
        found = optimize.minimize(plain.with_gradient, p, jac=True, method="BFGS", tol=1e-10)
        return plain.value(p) - found.fun


def problems(random=None):
    """With `random`, in units from 1e-20 to 1e20, and half of them with a shift of up to 1e7."""
    for name, (given, start) in (SQUARES | OTHERS).items():
        residuals = given if name in SQUARES else None
        function = (lambda p, r=residuals: (r(p) ** 2).sum()) if residuals else given
        problem = Problem(function, np.array(start, float), np.ones(len(start)), 0, residuals)
        if random:
            problem.units = 10.0 ** random.integers(-20, 21, len(start))
            problem.shift = random.choice([-1, 0, 0, 1]) * 10.0 ** random.integers(0, 8)
        yield name, problem
