"""Fits one linear problem with one solver, and prints JSON.

linear_solvers.py PICKLE SOLVER TOLERANCE SECONDS

The clock covers the fit alone. Imports come before it, and so does putting the data in the form
that the solver's users keep it in. A fit that takes over SECONDS ends the process, by SIGALRM.
"""

import json
import os
import pickle
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from linear_workloads import Array, Problem
from scipy import sparse

# The call to time, and what reads the weights, the bias and the iterations from its result.
Fit = tuple[Callable[[], Any], Callable[[Any], tuple[Array, Array, int]]]
# Beyond this many parameters, a dense Hessian is out of the question.
MOST_FACTORED = 10_000


def coefficients(model: Any) -> tuple[Array, Array, int]:
    return np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_), int(np.max(model.n_iter_))


def ours(problem: Problem, folder: Path) -> Fit:
    import wolfepack as wp

    if problem.classes:
        model = wp.LogisticRegression(
            C=1, l1_ratio=float(problem.l1), fit_intercept=problem.intercept
        )
        return partial(model.fit, problem.x, problem.y), coefficients

    from sklearn.datasets import dump_svmlight_file

    dump_svmlight_file(problem.x, problem.y, str(folder / "rows.svm"))
    job = folder / "job.toml"
    job.write_text("precision = 'float64'\ndata.train = 'rows.svm'\nmodel.loss = 'poisson'\n")
    train = partial(wp.train, job, cache=folder / "cache")
    train({"stage.0.max_iterations": 1})  # Fills the cache.

    def read(result: Any) -> tuple[Array, Array, int]:
        found = result.model.weights()
        return found["layers.0.weight"], found["layers.0.bias"], result.iterations

    return train, read


def scikit_learn(solver: str, problem: Problem, tolerance: float) -> Fit:
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    options = {"solver": solver, "tol": tolerance, "fit_intercept": problem.intercept}
    if problem.classes:
        model = LogisticRegression(C=1, max_iter=100_000, **options)
    else:
        model = PoissonRegressor(alpha=1 / len(problem.y), max_iter=100_000, **options)
    return partial(model.fit, problem.x, problem.y), coefficients


def glum(problem: Problem, tolerance: float, *, frame: bool = False) -> Fit:
    import pandas
    from glum import GeneralizedLinearRegressor

    if frame:
        assert problem.table is not None
        numbers, codes = problem.table
        x = pandas.DataFrame(
            {f"number {i}": column for i, column in enumerate(numbers.T)}
            | {f"category {i}": pandas.Categorical(column) for i, column in enumerate(codes.T)}
        )
    else:
        x = problem.x.tocsc() if sparse.issparse(problem.x) else problem.x
    model = GeneralizedLinearRegressor(
        family="binomial" if problem.classes else "poisson",
        alpha=1 / len(problem.y),
        l1_ratio=0,
        fit_intercept=problem.intercept,
        gradient_tol=tolerance,
        max_iter=1000,
    )
    return partial(model.fit, x, problem.y), coefficients


def liblinear(kind: int, problem: Problem, tolerance: float, *, parallel: bool = False) -> Fit:
    from liblinear import liblinearutil

    flags = f"-q -s {kind} -c 1 -e {tolerance}"
    if problem.intercept:
        flags += " -B 1 -R"  # A bias with no penalty.
    if parallel:
        flags += f" -m {len(os.sched_getaffinity(0))}"
    rows = liblinearutil.problem(problem.y, sparse.csr_matrix(problem.x))
    features = problem.x.shape[1]

    def read(model: Any) -> tuple[Array, Array, int]:
        found = np.array(model.w[: features + problem.intercept])
        found *= 1 if model.get_labels()[0] == 1 else -1
        return found[None, :features], found[features:] if problem.intercept else np.zeros(1), 0

    return partial(liblinearutil.train, rows, flags), read


def peers_for(problem: Problem) -> dict[str, Callable[[Problem, float], Fit]]:
    """Those that minimise this very objective. The first is also trusted to find the optimum."""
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


def main() -> None:
    file, name, tolerance, limit = sys.argv[1:]
    problem: Problem = pickle.loads(Path(file).read_bytes())
    with tempfile.TemporaryDirectory(dir=Path(file).parent) as folder:
        if name == "wolfepack":
            fit, read = ours(problem, Path(folder))
        else:
            fit, read = peers_for(problem)[name](problem, float(tolerance))
            warnings.simplefilter("ignore")  # The objective says whether it converged.
        signal.setitimer(signal.ITIMER_REAL, float(limit))
        start = time.perf_counter()
        result = fit()
        seconds = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
        weights, bias, iterations = read(result)
    objective = problem.objective(weights, bias)
    print(json.dumps({"seconds": seconds, "objective": objective, "iterations": iterations}))


if __name__ == "__main__":
    main()
