"""Objectives of the user's own: least squares, errors, small calls and a network in PyTorch."""

import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from contenders import BENCH, PACKAGE, PROGRAMS, ContenderError, Figures, in_turn, package, run
from tables import row, table

POINTS = 10_000_000


def fit_by(contender: str) -> Figures:
    output, usage = run(PROGRAMS / "bench_fit", contender, POINTS)
    return usage | dict(json.loads(output))


def large_fit(repeats: int) -> None:
    names = {"wolfepack": "wolfepack", "ceres": "Ceres, normal equations", "ceres_qr": "Ceres, QR"}
    data, *figures = in_turn(repeats, *(partial(fit_by, name) for name in ("data", *names)))
    if figures[0]["cost"] > min(own["cost"] for own in figures) * (1 + 1e-12):
        raise ContenderError("wolfepack ended above Ceres")
    table(f"{POINTS:,} points and 10 parameters", "Time", "Ratio", "Memory beyond the data")
    for name, own in zip(names.values(), figures, strict=True):
        ratio = own["seconds"] / figures[0]["seconds"]
        row(
            name, f"{own['seconds']:.2f} s", f"{ratio:.1f}x", f"{own['mib'] - data['mib']:,.0f} MiB"
        )


def many_parameters(repeats: int) -> None:
    """A dense and mildly nonlinear fit with a Jacobian, against each of SciPy's methods."""
    from scipy import optimize

    wp, random, size, count = package(), np.random.default_rng(0), 1000, 2000
    peers: dict[str, dict[str, str]] = {
        "trf": {},
        "dogbox": {"method": "dogbox"},
        "lm": {"method": "lm"},
        "trf with lsmr": {"tr_solver": "lsmr"},
    }

    def timed(solver: Any, **arguments: Any) -> Figures:
        start = time.perf_counter()
        cost = solver.least_squares(**arguments).cost
        return {"seconds": time.perf_counter() - start, "cost": cost}

    def problem(mixing: float) -> dict[str, Any]:
        """Each column has `mixing` of the one before it."""
        design = random.normal(size=(count, size)) / np.sqrt(size)
        for j in range(1, size):
            design[:, j] = mixing * design[:, j - 1] + np.sqrt(1 - mixing**2) * design[:, j]
        sums = design @ random.normal(size=size)
        heights = sums + np.tanh(sums) / 2 + random.normal(0, 0.05, count)
        return {
            "fun": lambda x: (z := design @ x) + np.tanh(z) / 2 - heights,
            "jac": lambda x: (1.5 - np.tanh(design @ x) ** 2 / 2)[:, None] * design,
            "x0": np.zeros(size),
        }

    table(f"{count:,} residuals and {size:,} parameters", "wolfepack", *peers)
    for name, mixing in {"Independent columns": 0, "Neighbours correlate by 0.999": 0.999}.items():
        given = problem(mixing)
        ours, *theirs = in_turn(
            repeats,
            partial(timed, wp, **given),
            *(partial(timed, optimize, **given, **choice) for choice in peers.values()),
        )
        if ours["cost"] > min(own["cost"] for own in theirs) * (1 + 1e-9):
            raise ContenderError("wolfepack ended above SciPy")
        cells = (
            f"{own['seconds']:.2f} s, {own['seconds'] / ours['seconds']:.2f}x"
            if own["cost"] <= ours["cost"] * (1 + 1e-6)
            else "a higher cost"
            for own in theirs
        )
        row(name, f"{ours['seconds']:.2f} s", *cells)


def time_of(call: Callable[[], object]) -> Figures:
    call()
    walls, before = [], time.process_time()
    for _ in range(50):
        start = time.perf_counter()
        call()
        walls.append(time.perf_counter() - start)
    return {"wall": statistics.median(walls), "cpu": (time.process_time() - before) / len(walls)}


def small_calls(repeats: int) -> None:
    from scipy import optimize
    from sklearn import linear_model

    wp, random = package(), np.random.default_rng(0)
    rows = random.normal(size=(200, 10))
    labels = rows @ random.normal(size=10) + random.normal(size=200) > 0
    times = np.linspace(0, 4, 50)
    heights = 2.5 * np.exp(-1.3 * times) + 0.5 + random.normal(0, 0.1, 50)
    rosen = {"fun": optimize.rosen, "x0": [-1.2, 1], "method": "L-BFGS-B"}

    def decay(t: Any, height: float, rate: float, base: float) -> Any:
        return height * np.exp(-rate * t) + base

    calls: dict[str, tuple[Any, Callable[[Any], object]]] = {
        "A logistic fit of 200 x 10": (
            linear_model,
            lambda m: m.LogisticRegression().fit(rows, labels),
        ),
        "minimize on Rosenbrock's function": (
            optimize,
            lambda m: m.minimize(jac=optimize.rosen_der, **rosen),
        ),
        "The same by differences": (optimize, lambda m: m.minimize(**rosen)),
        "least_squares on 50 points": (
            optimize,
            lambda m: m.least_squares(lambda p: decay(times, *p) - heights, [1, 1, 1]),
        ),
        "curve_fit on the same": (optimize, lambda m: m.curve_fit(decay, times, heights)),
    }
    table("Small calls", "wolfepack", "Its CPU time", "Peer", "Its CPU time", "Ratio")
    for name, (peer, call) in calls.items():
        ours, theirs = in_turn(repeats, *(partial(time_of, partial(call, m)) for m in (wp, peer)))
        cells = (f"{1e3 * own[key]:.2f} ms" for own in (ours, theirs) for key in ("wall", "cpu"))
        row(name, *cells, f"{theirs['wall'] / ours['wall']:.2f}x")


def likelihood(_repeats: int) -> None:
    """An extended fit of a Gaussian peak on an exponential, to 200,000 events."""
    from iminuit import Minuit

    random = np.random.default_rng(0)
    falling = -np.log1p(random.random(190_000) * np.expm1(-1.2)) / 0.002
    masses = 5000 + np.concatenate([random.normal(279, 15, 10_000), falling])

    def minus_log(p: Any) -> Any:
        signal, background, centre, width, rate = p
        peak = np.exp(-(((masses - centre) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
        slope = -rate * np.exp(-rate * (masses - 5000)) / np.expm1(-600 * rate)
        return signal + background - np.log(signal * peak + background * slope).sum()

    start = np.array([5000, 150_000, 5270, 20, 0.001])
    with np.errstate(all="ignore"):
        ours, minuit = package().minimize(minus_log, start, errors=True), Minuit(minus_log, start)
        minuit.errordef = Minuit.LIKELIHOOD
        minuit.migrad().hesse()
    gaps = np.sqrt(np.diag(ours.covariance)) / np.array(minuit.errors) - 1
    table("A likelihood", "Our minimum less iminuit's", "The largest difference of an error")
    row("200,000 events", f"{ours.fun - minuit.fval:.1e}", f"{np.abs(gaps).max():.2%}")


def physics(_repeats: int) -> None:
    table("examples/poisson_pinn.py", "Result", "The whole process")
    for method in ("torch", "lbfgs", "bfgs", "ssbroyden"):
        script = BENCH.parent / "examples/poisson_pinn.py"
        output, usage = run("env", f"PYTHONPATH={PACKAGE}", sys.executable, script, method)
        row(method, output.strip(), f"{usage['wall']:.1f} s")
