"""Fits problems with known answers by the defaults, and judges what is claimed.

python known_fits.py 0 1000 [--scipy] [--only WORD]   lists the faults of those seeds, and totals
python known_fits.py 17                               describes one
"""

import argparse
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from known_problems import problem
from scipy import optimize

SOLVED, OTHER, FAILED = "solved", "other minimum", "honest failure"
# False successes. From the first, Newton's method gains at once. The second is level nearby, as
# when a peak has left the data or a rate has gone to infinity, and the way down is further off.
FALSE, PLATEAU = "false success", "false on a plateau"
VERDICTS = (SOLVED, FALSE, PLATEAU, FAILED, OTHER)
# Shares of the objective above its constant. The first leaves a parameter within a hundredth of its
# error; the second is SciPy's default ftol.
NEGLIGIBLE_GAP, NEGLIGIBLE_GAIN = 1e-6, 1e-8
# The measured noise is the range of only a few values.
NOISES = 4
ERROR_TOLERANCE = 0.01


@dataclass
class Outcome:
    x: np.ndarray
    success: bool
    message: str
    calls: int = 0
    errors: np.ndarray = None


@dataclass
class Report:
    problem: object = field(repr=False)
    outcome: Outcome
    verdict: str
    # Both in halves of a chi-square unit. The gain is a second run's, and 0 if it is negligible.
    gap: float
    gain: float = 0.0
    # The largest relative mistake in a solved fit's errors.
    mistake: float = 0.0

    @property
    def is_false(self):
        return self.verdict in (FALSE, PLATEAU)

    @property
    def has_wrong_errors(self):
        return bool(self.mistake > ERROR_TOLERANCE)

    def __str__(self):
        own, faults = self.problem, [self.verdict]
        faults += [f"errors off by {self.mistake:.2g}"] * self.has_wrong_errors
        faults += [f"a second run gains {self.gain:.2g}"] * bool(self.gain)
        return (
            f"{own.seed} {own.family} {own.way} {'jac' if own.has_derivatives else 'diff'} "
            f"start={own.start_kind} units={own.units_kind}: {', '.join(faults)}; "
            f"gap={self.gap:.2g} nfev={self.outcome.calls}: {self.outcome.message}"
        )


def fit(library, own, start, *, errors=True):
    """`library` is wolfepack or scipy.optimize. `calls` includes those for differences."""
    calls, is_ours = 0, library is not optimize

    def counted(function):
        def call(*arguments):
            nonlocal calls
            calls += 1
            return function(*arguments)

        return call

    def given(derivative):
        return {"jac": derivative} if own.has_derivatives else {}

    start, options = start.copy(), {"bounds": (own.lower, own.upper)} if own.has_bounds else {}
    if own.way == "curve_fit":
        x, y = own.model.x, own.model.y
        options |= given(own.curve_slopes) | {"absolute_sigma": own.has_absolute_errors}
        options |= {"sigma": np.full(y.size, own.divisor)} if own.divisor != 1 else {}
        try:
            best, covariance, _, message, _ = library.curve_fit(
                counted(own.curve), x, y, start, full_output=True, **options
            )
        except RuntimeError as error:
            return Outcome(np.full(start.size, np.nan), False, str(error), calls)
        return Outcome(best, True, message, calls, np.sqrt(np.diag(covariance)))
    if own.way == "least_squares":
        options |= {"absolute_errors": own.has_absolute_errors} if is_ours else {}
        end = library.least_squares(counted(own.residuals), start, **given(own.jacobian), **options)
    else:
        options = {"bounds": optimize.Bounds(own.lower, own.upper)} if own.has_bounds else {}
        options |= given(own.gradient) | ({"errors": errors} if is_ours else {})
        end = library.minimize(counted(own.objective), start, method=own.way, **options)
    covariance = end.get("covariance")
    found = None if covariance is None else np.sqrt(np.diag(covariance))
    return Outcome(end.x, bool(end.success), end.message, calls, found)


def negligible(own, share, value):
    """A likelihood's deviance is about one for each point, as a chi-square is."""
    size = own.model.points / 2 if own.model.y is None else max(value, 0.5)
    return share * size + NOISES * own.noise


def verdict_at(own, p):
    """The truth of a claim that p is a minimum."""
    if not np.all((own.lower <= p) & (p <= own.upper) & np.isfinite(p)):
        return FALSE
    model, q = own.model, own.to_twin(p)
    value = model.value(q)
    if abs(value - own.least) <= negligible(own, NEGLIGIBLE_GAP, own.least):
        return SOLVED
    if model.shape != "many" or not np.isfinite(value):
        return FALSE
    tolerance, end = negligible(own, NEGLIGIBLE_GAP, value), own.descend(q, 200)
    if value - model.value(end) > tolerance:
        return FALSE
    # These curves are analytic and their data determines every parameter, so a true minimum is
    # strict: its Hessian is positive, and Newton's method comes to rest there.
    _, step, values = own.newton(end)
    if not (np.all(values > 1e-12) and np.all(np.abs(step) <= 1e-4 * (1 + np.abs(end)))):
        return PLATEAU
    return SOLVED if value < own.least else OTHER


def mistake_in_errors(own, outcome):
    """Against the minimum beside the point, since peaks and decays may have changed places."""
    if outcome.errors is None:
        return np.inf
    exact = own.errors(own.descend(own.to_twin(outcome.x)))
    mistakes = np.abs(outcome.errors[own.free] / exact - 1)
    return mistakes.max() if np.isfinite(mistakes).all() else np.inf


def judge(library, own):
    """Only wolfepack's errors and second runs are judged."""
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            outcome = fit(library, own, own.start)
        except (ValueError, np.linalg.LinAlgError) as error:
            outcome = Outcome(np.nan * own.start, False, f"raised {error!r}")
        value = own.model.value(own.to_twin(outcome.x))
        verdict = verdict_at(own, outcome.x) if outcome.success else FAILED
        report = Report(own, outcome, verdict, value - own.least)
        if library is optimize or not (outcome.success and np.isfinite(value)):
            return report
        gain = value - own.model.value(own.to_twin(fit(library, own, outcome.x, errors=False).x))
        report.gain = gain if gain > negligible(own, NEGLIGIBLE_GAIN, value) else 0.0
        report.mistake = mistake_in_errors(own, outcome) if verdict == SOLVED else 0.0
        return report


def describe(report):
    own, outcome = report.problem, report.outcome
    print(report)
    with np.errstate(all="ignore"), np.printoptions(precision=10, linewidth=160):
        details = {
            "start": own.start,
            "returned": outcome.x,
            "answer": own.from_twin(own.best),
            "bounds": (own.lower, own.upper) if own.has_bounds else None,
            "errors": outcome.errors,
            "exact, if free": own.errors(own.best),
            "centred start": own.to_twin(own.start),
            "centred returned": own.to_twin(outcome.x),
            "centred answer": own.best,
            "objectives": np.array(
                [own.objective(p) for p in (own.start, outcome.x, own.from_twin(own.best))]
            ),
            "unit of the gap": own.factor,
            "constant": own.constant,
            "noise": own.noise,
            "negligible gap": negligible(own, NEGLIGIBLE_GAP, own.least),
            "exact data": own.model.is_exact,
        }
        for name, value in details.items():
            print(f"{name:>18}  {value}")


def print_totals(reports):
    columns = ("fits", *VERDICTS, "gains", "wrong errors")
    groups = defaultdict(list)
    for report in reports:
        own = report.problem
        derivatives = "jac" if own.has_derivatives else "diff"
        keys = (own.family, f"{own.way} {derivatives}", f"start={own.start_kind}")
        for key in enumerate((*keys, f"units={own.units_kind}", own.model.shape, "all")):
            groups[key].append(report)
    print(" " * 20, *columns, "median nfev", sep="  ")
    for (_, name), group in sorted(groups.items()):
        counts = Counter(report.verdict for report in group)
        counts["fits"], counts["gains"] = len(group), sum(report.gain > 0 for report in group)
        counts["wrong errors"] = sum(report.has_wrong_errors for report in group)
        calls = np.median([report.outcome.calls for report in group])
        cells = (f"{counts[column]:{len(column)}}" for column in columns)
        print(f"{name:20}", *cells, f"{calls:11.0f}", sep="  ")


def main():
    import wolfepack

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int, nargs="?")
    parser.add_argument("--scipy", action="store_true")
    parser.add_argument("--only", help="a family, a way or a kind of start")
    arguments = parser.parse_args()
    library = optimize if arguments.scipy else wolfepack
    if arguments.stop is None:
        describe(judge(library, problem(arguments.first)))
        return
    reports = []
    for own in map(problem, range(arguments.first, arguments.stop)):
        if arguments.only in (None, own.family, own.way, own.start_kind):
            reports.append(report := judge(library, own))
            if report.verdict != SOLVED or report.gain or report.has_wrong_errors:
                print(report, flush=True)
    print_totals(reports)


if __name__ == "__main__":
    main()
