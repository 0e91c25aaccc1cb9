"""Families of fits, each written twice: as a user has it, and in centred coordinates of size 1.

A family draws its data in the user's units. The centred twin takes that same rounded data back in
long double, so the two have one minimum. Gradients take complex parameters, for exact Hessians.
"""

from dataclasses import dataclass
from math import comb

import numpy as np

LONG = np.longdouble


@dataclass
class Model:
    """The user's parameters p are q = matrix @ (p - origin) in the twin."""

    truth: np.ndarray
    matrix: np.ndarray
    origin: np.ndarray
    # The twin's half chi-square or negative log-likelihood, and its gradient.
    value: object
    gradient: object
    # The user's function of p and its derivative: a curve of (x, p), or else a likelihood.
    function: object
    derivative: object
    # For each parameter: "l" if the curve is linear in it, "c" for a peak's centre, whose width is
    # the next, "+" if it is above 0 by its nature, and "-" for any other.
    roles: str
    # "convex"; "single" if there is no other stationary point and no plateau; or "many".
    shape: str
    points: int
    lower: np.ndarray = None
    upper: np.ndarray = None
    # Only for a curve. The twin's residuals are in standard deviations, and `sigma` in y's unit.
    x: np.ndarray = None
    y: np.ndarray = None
    sigma: float = None
    residuals: object = None
    jacobian: object = None
    is_exact: bool = False


class Draw:
    """Random numbers, and units up to `decades` either side of 1."""

    def __init__(self, random, decades):
        self.random, self.decades = random, decades
        self.points = int(random.integers(30, 61))

    def chance(self, share):
        return self.random.random() < share

    def power(self, low, high, size=None):
        return 10 ** self.random.uniform(low, high, size)

    def unit(self, degree=1):
        return self.power(-self.decades / degree, self.decades / degree)

    def offset(self, decades):
        """In spans of the data. Julian dates over 100 days are 25,000."""
        return self.power(0, decades) if self.chance(0.3) else 0.0

    def signed(self, size=None):
        return self.random.choice([-1, 1], size) * self.power(-0.5, 0.5, size)

    def places(self):
        """From 0 to 1, evenly or with some scatter."""
        scatter = self.random.uniform(0, 1, self.points) if self.chance(0.5) else 0
        return (np.arange(self.points) + scatter) / self.points


def centred(values, middle, unit):
    return ((np.asarray(values, LONG) - middle) / unit).astype(float)


def powers_matrix(degree, middle, unit):
    """From the coefficients of powers of x to those of powers of (x - middle) / unit."""
    matrix = np.zeros((degree + 1, degree + 1), LONG)
    for k in range(degree + 1):
        for j in range(k + 1):
            matrix[j, k] = comb(k, j) * LONG(middle) ** (k - j) * LONG(unit) ** j
    return matrix


def curve_model(draw, formula, x, u, truth, matrix, origin, roles, shape, base=None, noise=-4):
    """`formula` is a curve and its Jacobian, `matrix` is for y's unit of 1, and `base` is the index
    of the curve's constant. One curve in twelve has no noise, and so a minimum of 0."""
    curve, slopes = formula
    unit, is_exact = draw.unit(), draw.chance(1 / 12)
    level = 0.0 if base is None else unit * draw.offset(6)
    sigma = 1e-4 if is_exact else draw.power(noise, -1.3)
    y = level + unit * (curve(u, truth) + (not is_exact) * sigma * draw.random.normal(size=u.size))
    v = centred(y, level, unit)
    matrix = np.asarray(matrix, LONG) / [LONG(unit) if role == "l" else 1 for role in roles]
    origin = np.array(origin, float)
    if base is not None:
        origin[base] = level

    def residuals(q):
        return (curve(u, q) - v) / sigma

    def jacobian(q):
        return slopes(u, q) / sigma

    def value(q):
        return np.sum(residuals(q) ** 2) / 2

    def gradient(q):
        return residuals(q) @ jacobian(q)

    return Model(
        *(np.array(truth, float), matrix, origin, value, gradient, curve, slopes, roles, shape),
        points=u.size,
        x=x,
        y=y,
        sigma=sigma * unit,
        residuals=residuals,
        jacobian=jacobian,
        is_exact=is_exact,
    )


def columns(*parts):
    return np.array(parts).T


def regressor(draw, degree):
    """An x that may be far from 0, its twin from -1 to 1, and the matrix for their powers."""
    unit, offset = draw.unit(degree), draw.offset(6 / degree)
    x, middle = unit * (offset + draw.places()), unit * (offset + 0.5)
    return x, centred(x, middle, unit / 2), powers_matrix(degree, middle, unit / 2)


def polynomial(draw, degree):
    x, u, matrix = regressor(draw, degree)
    size = degree + 1

    def slopes(x, p):
        return np.vander(x, size, increasing=True)

    formula = (lambda x, p: slopes(x, p) @ p, slopes)
    truth = draw.signed(size)
    return curve_model(draw, formula, x, u, truth, matrix, [0] * size, "l" * size, "convex", 0)


def times(draw):
    unit = draw.unit()
    x = unit * draw.places()
    return x, centred(x, 0, unit), unit


def exponential(draw):
    """A decay or a growth, by its rate."""
    x, u, unit = times(draw)
    formula = (
        lambda x, p: p[0] * np.exp(-p[1] * x),
        lambda x, p: columns(np.exp(-p[1] * x), -p[0] * x * np.exp(-p[1] * x)),
    )
    truth = [draw.signed(), draw.random.uniform(1, 8) * (1 if draw.chance(0.75) else -0.4)]
    return curve_model(draw, formula, x, u, truth, np.diag([1, unit]), [0, 0], "l-", "many")


def lifetime(draw):
    """A decay to a base, by its lifetime."""
    x, u, unit = times(draw)

    def slopes(x, p):
        fall = np.exp(-x / p[1])
        return columns(fall, p[0] * fall * x / p[1] ** 2, np.ones_like(x))

    formula = (lambda x, p: p[0] * np.exp(-x / p[1]) + p[2], slopes)
    truth, matrix = [draw.signed(), draw.random.uniform(0.1, 0.5), draw.signed()], [1, 1 / unit, 1]
    return curve_model(draw, formula, x, u, truth, np.diag(matrix), [0] * 3, "l+l", "many", 2)


def two_decays(draw):
    x, u, unit = times(draw)

    def slopes(x, p):
        slow, fast = np.exp(-p[1] * x), np.exp(-p[3] * x)
        return columns(slow, -p[0] * x * slow, fast, -p[2] * x * fast)

    formula = (lambda x, p: p[0] * np.exp(-p[1] * x) + p[2] * np.exp(-p[3] * x), slopes)
    rate = draw.random.uniform(1, 3)
    truth = [draw.power(-0.3, 0.3), rate, draw.power(-0.3, 0.3), rate * draw.random.uniform(4, 8)]
    return curve_model(draw, formula, x, u, truth, np.diag([1, unit] * 2), [0] * 4, "l+l+", "many")


def peaks(draw, profile, slope, count):
    """Each has a height, a centre and a width. The last parameter is their base."""
    unit, offset = draw.unit(), draw.offset(6)
    x = unit * (offset + draw.places())

    def curve(x, p):
        return p[-1] + sum(a * profile((x - m) / w) for a, m, w in np.reshape(p[:-1], (-1, 3)))

    def slopes(x, p):
        parts = []
        for a, m, w in np.reshape(p[:-1], (-1, 3)):
            z = (x - m) / w
            parts += [profile(z), -a * slope(z) / w, -a * slope(z) * z / w]
        return columns(*parts, np.ones_like(x))

    truth = []
    for i in range(count):
        centre, width = draw.random.uniform([0.3, 0.06], [0.7, 0.16])
        truth += [draw.signed(), (i + centre) / count, width / count]
    return curve_model(
        *(draw, (curve, slopes), x, centred(x, unit * offset, unit), [*truth, draw.signed()]),
        matrix=np.diag([1, 1 / LONG(unit), 1 / LONG(unit)] * count + [1]),
        origin=[0, unit * offset, 0] * count + [0],
        roles="lc+" * count + "l",
        shape="many",
        base=-1,
    )


def gaussian(draw, count=1):
    return peaks(draw, lambda z: np.exp(-z * z / 2), lambda z: -z * np.exp(-z * z / 2), count)


def lorentzian(draw):
    return peaks(draw, lambda z: 1 / (1 + z * z), lambda z: -2 * z / (1 + z * z) ** 2, 1)


def likelihood_model(make, data, twin, truth, matrix, origin, roles, shape, **bounds):
    """`make(data)` gives a negative log-likelihood and its gradient."""
    arrays = (np.array(truth, float), np.asarray(matrix, LONG), np.array(origin, float))
    return Model(*arrays, *make(twin), *make(data), roles, shape, len(data), **bounds)


def normal(draw):
    unit = draw.unit()
    middle = unit * draw.offset(6)
    data = middle + unit * draw.random.normal(draw.signed(), 1, draw.points)
    twin = centred(data, middle, unit)

    def make(x):
        def gradient(p):
            z = (x - p[0]) / p[1]
            return np.array([-z.sum(), x.size - z @ z]) / p[1]

        return lambda p: np.sum(((x - p[0]) / p[1]) ** 2) / 2 + x.size * np.log(p[1]), gradient

    truth, matrix = [twin.mean(), twin.std()], np.eye(2, dtype=LONG) / unit
    return likelihood_model(make, data, twin, truth, matrix, [middle, 0], "-+", "single")


def weibull(draw):
    unit, form = draw.unit(), draw.power(-0.2, 0.7)
    data = unit * draw.random.weibull(form, draw.points)

    def make(x):
        def value(p):
            z = x / p[0]
            return np.sum(z ** p[1] - p[1] * np.log(z) + np.log(x) - np.log(p[1]))

        def gradient(p):
            z = x / p[0]
            excess = z ** p[1] - 1
            return np.array([-p[1] / p[0] * excess.sum(), excess @ np.log(z) - x.size / p[1]])

        return value, gradient

    twin, matrix = centred(data, 0, unit), np.diag([1 / unit, 1])
    return likelihood_model(make, data, twin, [1, form], matrix, [0, 0], "++", "single")


def regression(draw, cumulant, mean, sample, intercept):
    """A generalised linear model of one or two regressors."""
    count = int(draw.random.integers(1, 3))
    matrix = np.eye(count + 1, dtype=LONG)
    design, twin = np.ones((2, draw.points, count + 1))
    for j in range(1, count + 1):
        x, u, own = regressor(draw, 1)
        order = draw.random.permutation(draw.points)
        design[:, j], twin[:, j], matrix[0, j], matrix[j, j] = x[order], u[order], *own[:, 1]
    truth = np.array([intercept, *0.6 * draw.signed(count)])
    y = sample(mean(twin @ truth))

    def make(x):
        return lambda p: np.sum(cumulant(x @ p) - y * (x @ p)), lambda p: (mean(x @ p) - y) @ x

    roles = "-" * truth.size
    return likelihood_model(make, design, twin, truth, matrix, 0 * truth, roles, "convex")


def poisson(draw):
    return regression(draw, np.exp, np.exp, draw.random.poisson, draw.random.uniform(0.5, 8))


def logistic(draw):
    return regression(
        draw,
        lambda z: np.logaddexp(0, z),
        lambda z: (1 + np.tanh(z / 2)) / 2,
        lambda share: draw.random.binomial(1, share),
        draw.random.uniform(-1, 1),
    )


def failure_rate(draw):
    """The rate of Weibull lives of a known shape, at whose bound the likelihood is 0."""
    unit, form = draw.unit(), int(draw.random.integers(1, 4))
    data = unit * draw.random.weibull(form, draw.points)

    def make(x):
        return (
            lambda p: np.sum((p[0] * x) ** form) - form * x.size * np.log(p[0]),
            lambda p: form * (np.sum((p[0] * x) ** form) - x.size) / p,
        )

    twin, bounds = centred(data, 0, unit), {"lower": np.zeros(1), "upper": np.full(1, np.inf)}
    return likelihood_model(make, data, twin, [1], [[unit]], [0], "+", "convex", **bounds)


def efficiency(draw):
    """A binomial probability, as near as 1e-8 to 0 or to 1."""
    trials, is_high = np.round(draw.power(1, 8)), draw.chance(0.5)
    rare = draw.random.binomial(int(trials), 1 / trials, draw.points).sum()
    common = draw.points * trials - rare
    passed, failed = (common, rare) if is_high else (rare, common)
    return Model(
        truth=np.ones(1),
        matrix=np.array([[-trials if is_high else trials]], LONG),
        origin=np.array([float(is_high)]),
        value=lambda q: -rare * np.log(q[0]) - common * np.log1p(-q[0] / trials),
        gradient=lambda q: common / (trials - q) - rare / q,
        function=lambda p: -passed * np.log(p[0]) - failed * np.log1p(-p[0]),
        derivative=lambda p: failed / (1 - p) - passed / p,
        roles="+",
        shape="convex",
        points=draw.points,
        lower=np.zeros(1),
        upper=np.ones(1),
    )


def signal(draw):
    """Counts of a weak or absent signal over a background. Neither rate may be negative."""
    u, units = draw.places(), np.array([draw.unit(), draw.unit()])
    twin = draw.power(0.5, 3) * columns(np.exp(-(((u - 0.5) / 0.1) ** 2)), np.ones_like(u))
    truth = np.array([draw.chance(0.4) * twin.max() ** -0.5, 1])
    counts = draw.random.poisson(twin @ truth)

    def make(x):
        return (
            lambda p: np.sum(x @ p - counts * np.log(x @ p)),
            lambda p: (1 - counts / (x @ p)) @ x,
        )

    bounds = {"lower": np.zeros(2), "upper": np.full(2, np.inf)}
    return likelihood_model(
        make, twin * units, twin, truth, np.diag(units), [0, 0], "++", "convex", **bounds
    )


def mixture(draw):
    """The activities of three known decays, of which one is absent. None may be negative."""
    x, u, _ = times(draw)
    shapes = np.exp(-np.outer(u, [0.5, 4, 20]))
    formula = (lambda x, p: shapes @ p, lambda x, p: shapes)
    truth = draw.random.permutation([0, *draw.power(-0.5, 0.5, 2)])
    model = curve_model(draw, formula, x, u, truth, np.eye(3), [0] * 3, "lll", "convex")
    model.lower, model.upper = np.zeros(3), np.full(3, np.inf)
    return model


def capped_rate(draw):
    """An exponential whose rate has a bound within about three errors of its best value."""
    model = exponential(draw)
    slopes = model.jacobian(model.truth)
    error = np.sqrt(np.linalg.inv(slopes.T @ slopes)[1, 1])
    model.lower, model.upper = np.full(2, -np.inf), np.full(2, np.inf)
    side = model.lower if draw.chance(0.5) else model.upper
    side[1] = (model.truth[1] + error * draw.random.normal()) / model.matrix[1, 1]
    return model


# Five groups, which are drawn equally often.
FAMILIES = {
    "polynomial": {
        "line": lambda draw: polynomial(draw, 1),
        "quadratic": lambda draw: polynomial(draw, 2),
        "cubic": lambda draw: polynomial(draw, 3),
        "quartic": lambda draw: polynomial(draw, 4),
    },
    "exponential": {"exponential": exponential, "lifetime": lifetime, "two_decays": two_decays},
    "peak": {
        "gaussian": gaussian,
        "lorentzian": lorentzian,
        "two_peaks": lambda draw: gaussian(draw, 2),
    },
    "likelihood": {"normal": normal, "weibull": weibull, "poisson": poisson, "logistic": logistic},
    "bounded": {
        "failure_rate": failure_rate,
        "efficiency": efficiency,
        "signal": signal,
        "mixture": mixture,
        "capped_rate": capped_rate,
    },
}
