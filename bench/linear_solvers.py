"""Fits one linear problem with one solver, and prints JSON.

linear_solvers.py PICKLE SOLVER TOLERANCE SECONDS

The clock covers the fit alone. Imports come before it, and so does putting the data in the form
that the solver's users keep it in. A fit that takes over SECONDS ends the process, by SIGALRM.
"""

import json
import multiprocessing
import os
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from linear_workloads import Problem
from scipy import sparse

# The call to time, and what reads the objective and the iterations from its result.
Fit = tuple[Callable[[], Any], Callable[[Any], tuple[float, int]]]
# Beyond this many parameters, a dense Hessian is out of the question.
MOST_FACTORED = 10_000


def fit_of(model: Any, problem: Problem, x: Any) -> Fit:
    def read(model: Any) -> tuple[float, int]:
        found = problem.objective(np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_))
        return found, int(np.max(model.n_iter_))

    return partial(model.fit, x, problem.y), read


def search_of(kind: Any, problem: Problem, **options: Any) -> Fit:
    """Its objective is the mean of those of all the folds' fits."""
    from sklearn.model_selection import StratifiedKFold

    splitter = StratifiedKFold(problem.folds, shuffle=True, random_state=0)

    def read(model: Any) -> tuple[float, int]:
        folds = (train for train, _ in splitter.split(problem.x, problem.y))
        parts = (Problem(problem.x[train], problem.y[train]) for train in folds)
        found = [
            part.objective(weights[:, :-1], weights[:, -1], C)
            for part, path in zip(parts, model.coefs_paths_, strict=True)
            for C, weights in zip(model.Cs_, path[0], strict=True)
        ]
        return float(np.mean(found)), int(model.n_iter_.sum())

    model = kind(Cs=10, cv=splitter, scoring="accuracy", use_legacy_attributes=False, **options)
    return partial(model.fit, problem.x, problem.y), read


def ours(problem: Problem) -> Fit:
    import wolfepack as wp

    if problem.folds:
        return search_of(wp.LogisticRegressionCV, problem)
    if problem.classes:
        model = wp.LogisticRegression(
            C=1, l1_ratio=float(problem.l1), fit_intercept=problem.intercept
        )
        return fit_of(model, problem, problem.x)

    def read(result: Any) -> tuple[float, int]:
        with warnings.catch_warnings(action="ignore"):  # It says that there is a penalty.
            found = result.model.coefficients()["estimate"]
        return problem.objective(found[None, 1:], found[:1]), result.iterations

    keys = {"precision": "float64", "model.loss": "poisson", "data.standardize": False}
    keys["model.l2"] = 1 / len(problem.y)
    return partial(
        wp.train, data=problem.frame().assign(y=problem.y), label="y", overrides=keys
    ), read


def scikit_learn(solver: str, problem: Problem, tolerance: float, *, jobs: int = 1) -> Fit:
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor

    options = {"solver": solver, "tol": tolerance, "fit_intercept": problem.intercept}
    if problem.folds:
        return search_of(LogisticRegressionCV, problem, max_iter=100_000, n_jobs=jobs, **options)
    if problem.classes:
        model = LogisticRegression(C=1, max_iter=100_000, **options)
    else:
        model = PoissonRegressor(alpha=1 / len(problem.y), max_iter=100_000, **options)
    return fit_of(model, problem, problem.x)


def glum(problem: Problem, tolerance: float, *, frame: bool = False) -> Fit:
    from glum import GeneralizedLinearRegressor

    by_column = problem.x.tocsc() if sparse.issparse(problem.x) else problem.x
    model = GeneralizedLinearRegressor(
        family="binomial" if problem.classes else "poisson",
        alpha=1 / len(problem.y),
        l1_ratio=0,
        fit_intercept=problem.intercept,
        gradient_tol=tolerance,
        max_iter=1000,
    )
    return fit_of(model, problem, problem.frame() if frame else by_column)


def liblinear(kind: int, problem: Problem, tolerance: float, *, parallel: bool = False) -> Fit:
    from liblinear import liblinearutil

    flags = f"-q -s {kind} -c 1 -e {tolerance}"
    if problem.intercept:
        flags += " -B 1 -R"  # A bias with no penalty.
    if parallel:
        flags += f" -m {len(os.sched_getaffinity(0))}"
    rows = liblinearutil.problem(problem.y, sparse.csr_matrix(problem.x))
    features = problem.x.shape[1]

    def read(model: Any) -> tuple[float, int]:
        found = np.array(model.w[: features + problem.intercept])
        found *= 1 if model.get_labels()[0] == 1 else -1
        bias = found[features:] if problem.intercept else np.zeros(1)
        return problem.objective(found[None, :features], bias), 0

    return partial(liblinearutil.train, rows, flags), read


def peers_for(problem: Problem) -> dict[str, Callable[[Problem, float], Fit]]:
    """Those that minimise this very objective. The first is also trusted to find the optimum."""
    if problem.folds:
        return {
            f"scikit-learn {solver}, n_jobs={jobs}": partial(scikit_learn, solver, jobs=jobs)
            for solver in ("newton-cholesky", "newton-cg", "lbfgs")
            for jobs in (len(os.sched_getaffinity(0)), 1)
        }
    if problem.l1:
        return {
            "LIBLINEAR L1": partial(liblinear, 6),
            "LIBLINEAR L1, multi-core": partial(liblinear, 6, parallel=True),
        }
    parameters = problem.x.shape[1] * (problem.classes if problem.classes > 2 else 1)
    factored, binary = parameters <= MOST_FACTORED, problem.classes == 2
    one_output = problem.classes <= 2
    every: dict[str, tuple[bool, Callable[[Problem, float], Fit]]] = {
        "scikit-learn newton-cholesky": (factored, partial(scikit_learn, "newton-cholesky")),
        "LIBLINEAR Newton, multi-core": (binary, partial(liblinear, 0, parallel=True)),
        "LIBLINEAR Newton": (binary, partial(liblinear, 0)),
        # It cannot leave a bias out of the penalty.
        "LIBLINEAR dual": (binary and not problem.intercept, partial(liblinear, 7)),
        "scikit-learn newton-cg": (problem.classes > 0, partial(scikit_learn, "newton-cg")),
        "scikit-learn lbfgs": (not binary, partial(scikit_learn, "lbfgs")),
        "glum": (factored and one_output, glum),
        "glum on a frame": (
            factored and one_output and problem.table is not None,
            partial(glum, frame=True),
        ),
    }
    return {name: solver for name, (applies, solver) in every.items() if applies}


def end_with_workers(number: int, frame: object) -> None:
    """A search's worker processes would otherwise outlive it, and slow the next fit."""
    for worker in multiprocessing.active_children():
        worker.terminate()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def main() -> None:
    file, name, tolerance, limit = sys.argv[1:]
    problem: Problem = pickle.loads(Path(file).read_bytes())
    if name == "wolfepack":
        fit, read = ours(problem)
    else:
        fit, read = peers_for(problem)[name](problem, float(tolerance))
        warnings.simplefilter("ignore")  # The objective says whether it converged.
    if problem.folds:
        signal.signal(signal.SIGALRM, end_with_workers)
    signal.setitimer(signal.ITIMER_REAL, float(limit))
    start = time.perf_counter()
    result = fit()
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    objective, iterations = read(result)
    print(json.dumps({"seconds": seconds, "objective": objective, "iterations": iterations}))


if __name__ == "__main__":
    main()
