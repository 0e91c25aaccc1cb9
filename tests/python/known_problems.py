"""Seeded fits with known answers. Nothing here uses wolfepack.

A seed fixes the family, the way to fit it, whether derivatives are given, and the kinds of units
and of start. The rest is drawn again until the problem is well posed and its start is fair.

Units are "plain" (within 100 of 1), "data" (x and y in any units, which the parameters follow) or
"each" (every parameter in a unit of its own besides). All lie between 1e-20 and 1e20.

Starts are "ones" or "zeros" whatever the units, the answer off by factors of up to "10" or "100",
or off by up to 10 with random "signs". A problem with one stationary point takes any start at
which it is finite. Exponentials and peaks have other minima, and plateaus where the curve is flat
in float64, so a user must guess their rates, widths and centres. Ones and zeros are then for the
heights and bases only, with the rest off by up to 3; a centre is within a width; and a start is
kept only if two of SciPy's local methods reach the answer from it in the centred coordinates.
"""

import itertools

import numpy as np
from known_families import FAMILIES, LONG, Draw
from scipy import optimize

WAYS = ("L-BFGS-B", "BFGS", "least_squares", "curve_fit")
STARTS = {"ones": 0.3, "zeros": 0.15, "10": 0.2, "100": 0.2, "signs": 0.15}
UNITS = {"plain": 0.15, "data": 0.5, "each": 0.35}
DECADES = 20
# Objectives are compared in the twin's unit, in which one standard error costs 1/2.
# Rounding of this size still leaves the minimum known to a hundredth of an error.
MOST_NOISE = 1e-5
# Of the Jacobian with columns of length 1. A line against Julian dates has 2e5.
MOST_CONDITION = 1e7
# In errors. Nearer than this, a right answer could be either on the bound or off it.
LEAST_MARGIN = 0.05
# The square of an objective or a slope at the start is then finite too.
LARGEST = 1e150


def hessian(model, q):
    """By the complex step, which has no cancellation."""
    steps = 1e-30 * np.where(q == 0, 1, np.abs(q))
    rows = np.array([model.gradient(q + 1j * step).imag for step in np.diag(steps)])
    rows /= steps[:, None]
    return (rows + rows.T) / 2


class Problem:
    """The user's problem in p, which is the model's parameters over `units`, and its twin in q."""

    def __init__(self, model, draw, way, has_own_units):
        self.model, self.way, size = model, way, model.truth.size
        self.is_squares = way in WAYS[2:]
        natural = np.abs(np.diag(model.matrix)).astype(float)
        self.units = draw.power(-DECADES, DECADES, size) / natural if has_own_units else 1.0
        self.units = self.units * np.ones(size)
        self.is_in_range = np.all(np.abs(np.log10(natural * self.units)) <= DECADES)
        lower, upper = np.full(size, -np.inf), np.full(size, np.inf)
        if model.lower is not None:
            lower, upper = model.lower, model.upper
        elif model.shape == "single" and way == "L-BFGS-B":
            # BFGS takes no bounds, and meets NaN instead.
            lower[[role == "+" for role in model.roles]] = 0
        self.lower, self.upper = lower / self.units, upper / self.units
        self.has_bounds = np.isfinite([lower, upper]).any()
        # A model with bounds has a diagonal matrix.
        ends = np.diag(model.matrix) * (np.array([lower, upper], LONG) - model.origin)
        self.box = np.sort(ends.astype(float), axis=0)

        # The user's objective is `factor` times the twin's, plus a constant.
        if model.y is not None:
            self.divisor = model.sigma if draw.chance(0.3) else 1.0
            self.factor = (model.sigma / self.divisor) ** 2
        else:
            self.factor = draw.unit() if draw.chance(0.25) else 1.0
        has_constant = not self.is_squares and draw.chance(0.25)
        self.constant = has_constant * self.factor * draw.signed() * draw.power(1, 9)

    def curve(self, x, *p):
        return self.model.function(x, np.array(p) * self.units)

    def curve_slopes(self, x, *p):
        return self.model.derivative(x, np.array(p) * self.units) * self.units

    def residuals(self, p):
        return (self.curve(self.model.x, *p) - self.model.y) / self.divisor

    def jacobian(self, p):
        return self.curve_slopes(self.model.x, *p) / self.divisor

    def objective(self, p):
        if self.model.y is not None:
            return np.sum(self.residuals(p) ** 2) / 2 + self.constant
        return self.factor * self.model.function(p * self.units) + self.constant

    def gradient(self, p):
        if self.model.y is not None:
            return self.residuals(p) @ self.jacobian(p)
        return self.factor * self.model.derivative(p * self.units) * self.units

    def to_twin(self, p):
        q = self.model.matrix @ (np.asarray(p, LONG) * self.units - self.model.origin)
        return np.clip(q.astype(float), *self.box)

    def steps_from_twin(self, steps):
        """Of columns. Every model's matrix is upper triangular."""
        matrix, steps = self.model.matrix, np.array(steps, LONG)
        for i in reversed(range(len(matrix))):
            steps[i] = (steps[i] - matrix[i, i + 1 :] @ steps[i + 1 :]) / matrix[i, i]
        return steps / self.units[:, None]

    def from_twin(self, q):
        p = self.steps_from_twin(q[:, None])[:, 0] + self.model.origin.astype(LONG) / self.units
        return np.clip(p.astype(float), self.lower, self.upper)

    def newton(self, q, held=False):
        """The free parameters; Newton's step, with curvatures taken as positive; and the Hessian's
        eigenvalues once its diagonal is 1."""
        slope, curvature = self.model.gradient(q), hessian(self.model, q)
        free = ~(held | (q <= self.box[0]) & (slope > 0) | (q >= self.box[1]) & (slope < 0))
        sizes = np.sqrt(np.abs(np.diag(curvature)))[free]
        sizes[sizes == 0] = 1
        scaled = curvature[np.ix_(free, free)] / sizes / sizes[:, None]
        values, vectors = np.linalg.eigh(np.where(np.abs(scaled) < LARGEST, scaled, 0))
        directions = np.zeros((q.size, free.sum()))
        directions[free] = vectors / sizes[:, None]
        step = -directions @ (slope @ directions / np.maximum(np.abs(values), 1e-15))
        return free, step, values

    def descend(self, q, iterations=50):
        """Newton's method in the twin, until nothing is gained."""
        value = self.model.value(q)
        for _ in range(iterations):
            step = self.newton(q)[1]
            if abs(self.model.gradient(q) @ step) < 1e-16:
                break
            trials = (np.clip(q + step * 0.25**k, *self.box) for k in range(20))
            # A step that is only cut off at a bound may lead uphill.
            edge = np.clip(q + step, *self.box)
            if np.any(held := (edge != q + step) & np.isfinite(step)):
                edge = np.where(held, edge, q)
                along = np.clip(edge + self.newton(edge, held)[1], *self.box)
                trials = itertools.chain([along], trials)
            lower = next((trial for trial in trials if self.model.value(trial) < value), None)
            if lower is None:
                break
            q, value = lower, self.model.value(lower)
        return q

    def error_steps(self, q, free, *, of_squares):
        """Columns whose outer products add up to the twin's covariance."""
        if of_squares:
            curvature = self.model.jacobian(q).T @ self.model.jacobian(q)
        else:
            curvature = hessian(self.model, q)
        steps = np.zeros((q.size, free.sum()))
        steps[free] = np.linalg.inv(np.linalg.cholesky(curvature[np.ix_(free, free)])).T
        return steps

    def errors(self, q):
        """The free parameters' exact errors, as this way of fitting defines them."""
        steps = self.steps_from_twin(self.error_steps(q, self.free, of_squares=self.is_squares))
        variance = 1 / self.factor
        if self.is_squares and not self.has_absolute_errors:
            variance = 2 * self.model.value(q) / (self.model.points - q.size)
        return np.sqrt(variance * np.sum(steps**2, axis=1)).astype(float)[self.free]

    @property
    def has_absolute_errors(self):
        return self.divisor != 1 or self.model.is_exact

    def solve(self, random):
        """Finds the answer and the noise near it. Returns whether the problem is well posed."""
        model = self.model
        self.best = q = self.descend(np.clip(model.truth, *self.box))
        self.least, slope = model.value(q), model.gradient(q)
        self.free, step, values = self.newton(q)
        if not (self.free.any() and values.min() > 1e-8 and abs(slope @ step) < 1e-10):
            return False
        steps = self.error_steps(q, self.free, of_squares=False)
        errors = np.linalg.norm(steps, axis=1)
        pull = np.abs(slope) / np.sqrt(np.abs(np.diag(hessian(model, q))))
        margins = np.where(self.free, np.abs(self.box - q).min(axis=0) / errors, pull)
        if margins.min() < LEAST_MARGIN:
            return False
        # The data must determine the curve's form, and not separate a logistic model's classes.
        is_form = np.array([role != "l" for role in model.roles]) & (model.shape == "many")
        if errors.max() > 3 or np.any(is_form & (errors > 0.25 * np.abs(q))):
            return False
        own = self.steps_from_twin(steps).astype(float)[self.free]
        if np.linalg.cond(own / np.linalg.norm(own, axis=1)[:, None]) > MOST_CONDITION:
            return False
        # The two forms differ by a constant, and by the rounding of the user's.
        near = [
            self.from_twin(q + steps @ random.normal(0, 0.01, steps.shape[1])) for _ in range(12)
        ]
        own_values = np.array([self.objective(p) for p in near])
        twin_values = np.array([model.value(self.to_twin(p)) for p in near])
        differences = (own_values - own_values[0]) / self.factor - twin_values
        self.noise = max(np.ptp(differences), np.spacing(abs(own_values[0])) / self.factor)
        return self.noise <= MOST_NOISE

    def draw_start(self, draw, kind):
        model, best = self.model, self.from_twin(self.best)
        roles, size = np.array(list(model.roles)), best.size
        # A parameter that is 0 at the answer has the size of its unit.
        sizes = np.where(best == 0, np.diag(self.steps_from_twin(np.eye(size))).astype(float), best)
        decades = {"100": 2, "10": 1, "signs": 1}.get(kind, 0.5)
        start = sizes * draw.power(-decades, decades, size)
        if kind == "signs":
            start *= np.where(roles == "+", 1, draw.random.choice([-1, 1], size))
        if kind in ("ones", "zeros"):
            is_blind = (roles == "l") | (model.shape != "many")
            start[is_blind] = ((roles == "+") | (kind == "ones"))[is_blind]
        for i in np.flatnonzero(roles == "c"):
            width = best[i + 1] * self.units[i + 1] / self.units[i]
            start[i] = best[i] + width * draw.random.uniform(-1, 1)
        # Between two bounds the usual guess is the middle. Beyond one, it is mirrored.
        is_inside = (self.lower < start) & (start < self.upper)
        middle = (self.lower + self.upper) / 2
        start = np.where(np.isfinite(middle) & ~is_inside, middle, start)
        for bound, is_beyond in (
            (self.lower, start < self.lower),
            (self.upper, start > self.upper),
        ):
            mirrored = np.where(bound * start > 0, bound * (bound / start), 2 * bound - start)
            start = np.where(is_beyond, mirrored, start)
        return start

    def is_fair(self, start):
        if not np.all(np.abs([self.objective(start), *self.gradient(start)]) < LARGEST):
            return False
        model, q = self.model, self.to_twin(start)
        if model.shape != "many":
            return True

        def arrives(end):
            return abs(model.value(end) - self.least) < 0.1

        def by_trust_region():
            options = {"bounds": self.box, "x_scale": "jac", "max_nfev": 100}
            return optimize.least_squares(model.residuals, q, model.jacobian, **options).x

        def by_marquardt():
            options = {"Dfun": model.jacobian, "maxfev": 100, "full_output": True}
            return optimize.leastsq(model.residuals, q, **options)[0]

        def by_quasi_newton():
            options = {"method": "L-BFGS-B", "options": {"maxfun": 300, "ftol": 1e-13}}
            bounds = self.box.T if self.has_bounds else None
            return optimize.minimize(model.value, q, jac=model.gradient, bounds=bounds, **options).x

        if not np.isfinite(model.gradient(q)).all():
            return False
        if self.has_bounds:
            return arrives(by_quasi_newton()) and arrives(by_trust_region())
        second = by_trust_region if self.is_squares else by_quasi_newton
        return arrives(by_marquardt()) and arrives(second())


def pick(random, shares):
    return str(random.choice(list(shares), p=list(shares.values())))


def problem(seed):
    random = np.random.default_rng(seed)
    group = list(FAMILIES)[seed % len(FAMILIES)]
    family = str(random.choice(list(FAMILIES[group])))
    make = FAMILIES[group][family]
    sample = make(Draw(random, 0))
    ways = WAYS if sample.y is not None else WAYS[:2]
    way = str(random.choice([way for way in ways if sample.lower is None or way != "BFGS"]))
    has_derivatives, units = bool(random.integers(2)), pick(random, UNITS)
    with np.errstate(all="ignore"):
        for attempt in itertools.count():
            # Some kinds of start are hardly ever fair for some families.
            if attempt % 12 == 0:
                kind = pick(random, STARTS)
            draw = Draw(random, 2 if units == "plain" else DECADES)
            drawn = Problem(make(draw), draw, way, units == "each")
            if not (drawn.is_in_range and drawn.solve(random)):
                continue
            starts = (drawn.draw_start(draw, kind) for _ in range(3))
            drawn.start = next(filter(drawn.is_fair, starts), None)
            if drawn.start is not None:
                drawn.seed, drawn.family, drawn.has_derivatives = seed, family, has_derivatives
                drawn.start_kind, drawn.units_kind, drawn.attempts = kind, units, attempt + 1
                return drawn
