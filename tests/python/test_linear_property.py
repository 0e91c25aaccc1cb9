"""On awkward linear problems, whatever reports success is at the minimum.

WOLFEPACK_LINEAR_PROBLEMS=2000 sets how many are drawn. WOLFEPACK_LINEAR_SEED=17 runs that one alone
and shows each of its runs; with both, it is the first seed.
"""

import os
from collections import Counter
from dataclasses import replace

import numpy as np
from linear_reference import ACCURACY, Problem, UnsolvedError
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits
from wolfepack import _core
from wolfepack._options import assignments, view_of

TOLERANCE = 1e-4
QUICK_SHARE = 25
OUTCOMES = ("successes", "honest stops", "false successes")


def rounded(values):
    return values.astype(np.float32).astype(np.float64)


def power_of_ten(rng, low, high):
    return 10.0 ** int(rng.integers(low, high + 1))


def draw_columns(rng, rows):
    """Some columns, the well-scaled ones that they hide, and their description."""
    count = rng.integers(2, 7)
    z = rng.normal(size=(rows, count))
    match rng.integers(8):
        case 0:
            offset = power_of_ten(rng, 2, 6)
            return z + offset, z, f"offset {offset:g}"
        case 1:
            days = rng.integers(30, size=(rows, 1))
            return 20240601.0 + days, (days - 15) / 9, "dates"
        case 2:
            return z * 10 ** rng.uniform(-5, 5, count), z, "scales"
        case 3:
            gap = power_of_ten(rng, -5, -2)
            return rng.normal(size=(rows, 1)) + gap * z, z, f"equal to {gap:g}"
        case 4:
            t, degree = rng.uniform(0, 10, (rows, 1)), rng.integers(3, 9)
            return t ** np.arange(1, degree + 1), np.sin(t), f"powers to {degree}"
        case 5:
            size, x = power_of_ten(rng, 2, 6), z * rng.integers(2, size=count)
            x[rng.integers(rows, size=(3, count)), np.arange(count)] = size
            return x, z, f"rare values of {size:g}"
        case 6:
            chances = rng.dirichlet(np.ones(2 * count))
            x = np.eye(2 * count)[rng.choice(2 * count, rows, p=chances)]
            return x, x, "categories"
    return z, z, "plain"


def draw_wide(rng, rows):
    """Like text: a few features are common, and thousands occur once or twice."""
    features, per_row = int(rng.integers(8000, 12000)), 70
    columns = (features * rng.random(rows * per_row) ** 2).astype(int)
    places = (np.arange(rows).repeat(per_row), columns)
    hidden = sparse.csr_matrix((np.ones(len(columns)), places), (rows, features))
    if rng.random() < 0.5:
        return hidden, hidden, "wide"
    scales = sparse.diags(10 ** rng.uniform(-2, 1, features))
    return (hidden @ scales).tocsr().sorted_indices(), hidden, "wide, scales"


def spanning_rows(x):
    scaled = np.c_[(x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-300), np.ones(len(x))]
    return linalg.qr(scaled.T, mode="r", pivoting=True)[1][: scaled.shape[1]]


def draw(seed):
    """A problem whose minimum is attained and is not near 0, and its description."""
    rng = np.random.default_rng(seed)
    wide = rng.random() < 0.1
    rows = int(rng.integers(120, 200) if wide else rng.integers(150, 600))
    if wide:
        x, hidden, traits = draw_wide(rng, rows)
    else:
        blocks = [draw_columns(rng, rows) for _ in range(rng.integers(1, 4))]
        x, hidden, names = zip(*blocks, strict=True)
        x, hidden, traits = np.hstack(x), np.hstack(hidden), ", ".join(names)

    loss = str(rng.choice(["cross_entropy", "cross_entropy", "squared", "huber", "poisson"]))
    classes = int(rng.choice([2, 2, 3, 4])) if loss == "cross_entropy" else 1
    intercept = bool(rng.random() < 0.8)
    penalty = rng.choice(["l2", "l2", "l1", "both", *([] if wide else ["none"])])
    l2 = power_of_ten(rng, -2, 1) / rows if penalty in ("l2", "both") else 0.0
    l1 = power_of_ten(rng, -1, 0) / rows if penalty in ("l1", "both") else 0.0

    signal = hidden @ rng.normal(size=(hidden.shape[1], classes))
    signal = np.clip((signal - signal.mean(axis=0)) / np.maximum(signal.std(axis=0), 1e-9), -3, 3)
    if loss == "cross_entropy":
        y = (rng.uniform(0.5, 2) * signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        y[:classes] = np.arange(classes)
    elif loss == "poisson":
        # Between these rates the objective passes through 0.
        rate = 30 if intercept and rng.random() < 0.5 else 0.5
        y = rng.poisson(rate * np.exp(signal[:, 0] / 2)).astype(np.float64)
    else:
        noise = rng.standard_t(3, rows) * rng.uniform(0.3, 1)
        unit = power_of_ten(rng, -1, 1 if wide or loss == "huber" else 3)
        y = rounded(unit * (signal[:, 0] + noise + intercept * rng.choice([0, 0, 1e3])))

    weights = None
    if rng.random() < 0.3:
        weights = rounded(rng.lognormal(0, 1.5, rows)) * (rng.random(rows) < 0.9)
        weights[:classes] = 1

    if penalty == "none" and loss in ("cross_entropy", "poisson"):
        # Rows that span the columns get every class, or a count above 0. Nothing then separates.
        anchors = spanning_rows(x).repeat(classes)
        labels = np.arange(len(anchors)) % classes if classes > 1 else np.maximum(y[anchors], 1)
        x, y = np.r_[x, x[anchors]], np.r_[y, labels]
        weights = None if weights is None else np.r_[weights, np.ones(len(anchors))]

    description = (
        f"{loss}{f' of {classes} classes' if classes > 1 else ''}, {x.shape[0]} x {x.shape[1]} "
        f"({traits}), l2 {l2:.2g}, l1 {l1:.2g}"
        f"{'' if intercept else ', no intercept'}{'' if weights is None else ', weighted'}"
    )
    return Problem(x, y, loss, l2, l1, intercept, weights), description


def train(problem, form, precision, precondition, evaluators):
    x = (sparse.csr_matrix(problem.x) if form == "sparse" else problem.x).astype(precision)
    keys = {
        "precision": precision,
        "model": {key: getattr(problem, key) for key in ("loss", "l2", "l1", "intercept")},
        "stage": [{"precondition": precondition}],
    }
    if problem.loss == "huber":
        keys["model"]["huber_delta"] = 1
    data = {
        "rows": view_of(x),
        "labels": view_of(problem.y),
        "weights": view_of(problem.row_weights),
    }
    return _core.train(None, assignments(keys), data, {"evaluators": evaluators})


def runs_of(seed):
    """Yields each run's outcome, whether its options were the defaults, and an account of it."""
    drawn, description = draw(seed)
    for precision in ("float64", "float32"):
        problem = drawn if precision == "float64" else replace(drawn, x=rounded(drawn.x))
        try:
            least, best_weights, best_bias = problem.minimum()
        except UnsolvedError as error:
            yield "reference failures", False, f"seed {seed}, {precision}: {error}; {description}"
            continue
        for form in ("sparse",) if sparse.issparse(problem.x) else ("dense", "sparse"):
            for precondition in (True, False):
                run = train(problem, form, precision, precondition, 1 + (seed % 8 == 0))
                gap = np.inf
                if run["model"] is not None:
                    found = run["model"].weights()
                    value = problem.objective(found["layers.0.weight"], found["layers.0.bias"])
                    gap = (value - least) / abs(least)
                account = f"{run['stop_reason']} after {run['iterations']}, off by {gap:.1e}"
                if gap < -10 * ACCURACY:
                    outcome = "reference failures"
                elif not run["success"]:
                    outcome = "honest stops"
                elif gap <= TOLERANCE:
                    outcome = "successes"
                else:
                    outcome = "false successes"
                    if precision == "float32":
                        cost = problem.objective(rounded(best_weights), best_bias) - least
                        account += f" (the minimum in float32 is by {cost / abs(least):.1e})"
                how = f"{form} {precision}{'' if precondition else ', precondition = false'}"
                yield outcome, precondition, f"seed {seed}, {how}: {account}; {description}"


def test_success_is_at_the_minimum(capsys):
    first = os.environ.get("WOLFEPACK_LINEAR_SEED")
    count = int(os.environ.get("WOLFEPACK_LINEAR_PROBLEMS", 1 if first else QUICK_SHARE))
    every, default = Counter(), Counter()
    with capsys.disabled(), threadpool_limits(1, "blas"):
        print()
        for seed in range(int(first or 0), int(first or 0) + count):
            for outcome, is_default, account in runs_of(seed):
                every[outcome] += 1
                default[outcome] += is_default
                expected = outcome == "successes" or (outcome == "honest stops" and not is_default)
                if count == 1 or not expected:
                    print(f"[{outcome}] {account}", flush=True)
        for name, counts in (("all options", every), ("default options", default)):
            totals = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
            print(f"{count} problems, {counts.total()} runs with {name}: {totals}")

    assert every["reference failures"] == 0
    assert every["false successes"] == 0
    assert default["successes"] >= 0.98 * default.total()
