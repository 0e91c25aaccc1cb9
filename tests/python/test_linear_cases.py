"""Inputs on which a linear model once went wrong without saying so."""

import csv
import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import wolfepack as wp
from linear_reference import Problem
from scipy.sparse import csr_matrix, hstack
from scipy.sparse import random as sparse_random
from scipy.special import expit
from sklearn.datasets import dump_svmlight_file

ROWS = 2000
every_form = pytest.mark.parametrize("form", [np.asarray, csr_matrix], ids=["dense", "sparse"])
every_precision = pytest.mark.parametrize("precision", ["float64", "float32"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def write_libsvm(x, y):
    with open("rows.svm", "w") as file:
        for values, label in zip(x.tolist(), y.tolist(), strict=True):
            print(label, *(f"{i}:{v}" for i, v in enumerate(values, 1) if v), file=file)
    return "rows.svm"


def write_table(name, **columns):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def write_arrays(x, y):
    np.save("x.npy", x)
    np.save("y.npy", y)
    return {"data.train": "x.npy", "data.train_labels": "y.npy"}


def train(keys, **options):
    Path("job.toml").write_text("")
    return wp.train("job.toml", keys, evaluators=2, **options)


def parameters(result):
    found = result.model.weights()
    return found["layers.0.weight"], found["layers.0.bias"]


def size_of(folder):
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def assert_fits(x, y, form, precision, l1_ratio=0):
    x, y = x.astype(np.float32).astype(np.float64), y.astype(int)
    problem = Problem(x, y, "cross_entropy", (1 - l1_ratio) / len(y), l1_ratio / len(y))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = wp.LogisticRegression(l1_ratio=l1_ratio).fit(form(x.astype(precision)), y)
    found = problem.objective(model.coef_, model.intercept_)
    assert found == pytest.approx(problem.minimum()[0], rel=1e-4)
    # The same with the model's own intercept, which float32 holds only roughly.
    z = x @ model.coef_.T.astype(np.float64) + model.intercept_
    assert problem.mean_loss(z) + problem.penalty(model.coef_) == pytest.approx(found, rel=1e-2)


@every_form
@every_precision
def test_a_column_of_dates(rng, form, precision):
    day, kinds = rng.integers(30, size=ROWS), np.eye(5)[rng.integers(5, size=ROWS)]
    y = rng.random(ROWS) < expit(0.2 * (day - 15) + kinds[:, 0])
    assert_fits(np.c_[20240601 + day, kinds], y, form, precision)


@every_form
@every_precision
def test_offset_columns_under_l1(rng, form, precision):
    z = rng.normal(size=(ROWS, 20))
    assert_fits(z + 1e4, rng.random(ROWS) < expit(z.sum(axis=1) / 3), form, precision, l1_ratio=1)


@every_form
@every_precision
def test_powers(rng, form, precision):
    t = rng.uniform(0, 10, ROWS)
    assert_fits(t[:, None] ** np.arange(1, 9), np.sin(t) > 0, form, precision)


@every_precision
@pytest.mark.parametrize("precondition", [True, False])
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_nearly_equal_columns_are_solved_or_do_not_succeed(rng, form, precondition, precision):
    z = rng.normal(size=(ROWS, 20))
    x = (rng.normal(size=(ROWS, 1)) + 1e-5 * z).astype(np.float32).astype(np.float64)
    y = (rng.random(ROWS) < expit((z[:, :10] - z[:, 10:]).sum(axis=1) / 3)).astype(int)
    data = write_arrays(x, y) if form == "dense" else {"data.train": write_libsvm(x, y)}
    keys = {"precision": precision, "model.l2": 0, "stage.0.precondition": precondition}
    result = train(data | keys)
    if result.success:
        problem = Problem(x, y, "cross_entropy")
        least = problem.minimum()[0]
        assert problem.objective(*parameters(result)) == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("kind", ["libsvm", "csv"])
def test_a_rare_feature_with_a_large_effect(rng, kind):
    x = np.c_[rng.normal(size=(1000, 3)), np.arange(1000) % 200 == 0]
    y = x @ [1, -2, 3, 1e5] + 0.1 * rng.normal(size=1000)
    if kind == "libsvm":
        data = {"data.train": write_libsvm(x, y)}
    else:
        columns = dict(zip("abcd", x.T, strict=True))
        data = {"data.train": write_table("rows.csv", **columns, y=y), "data.label": "y"}
    result = train(data | {"model.loss": "squared", "model.l2": 1e-9})
    assert result.success
    assert parameters(result)[0][0] == pytest.approx([1, -2, 3, 1e5], rel=1e-3, abs=0.05)
    assert np.mean((result.model.predict(data["data.train"]) - y) ** 2) < 1e-6 * y.var()


def test_a_constant_feature_acts_as_the_intercept(rng):
    x = np.c_[rng.normal(size=(ROWS, 3)), np.ones(ROWS)]
    y = x @ [1, -2, 3, 5] + 0.1 * rng.normal(size=ROWS)
    data = {"data.train": write_libsvm(x, y), "data.standardize": True}
    result = train(data | {"model.loss": "squared", "model.intercept": False})
    weights, bias = parameters(result)
    assert result.success
    assert weights[0] == pytest.approx([1, -2, 3, 5], abs=0.02)
    assert not bias.any()


def test_unused_rows_of_an_embedding_do_not_keep_their_start(rng):
    y = rng.integers(2, size=400)
    texts = [" ".join(f"w{i}" for i in rng.integers(12, size=4) + 6 * label) for label in y]
    keys = {
        "data.train": write_table("texts.csv", text=texts, y=y),
        "data.label": "y",
        "data.text": ["text"],
        "data.word_ngrams": 2,
        "data.buckets": 20_000,
        "model.layers": [{"type": "embedding", "dim": 4}],
    }
    default, plain = train(keys), train(keys | {"stage.0.precondition": False})
    assert default.success
    assert default.objective == pytest.approx(plain.objective, rel=1e-3)
    assert default.objective < 0.6  # A constant has log 2.


def separated(rng):
    """Column 7, counting from 0, separates the classes."""
    x, y = rng.normal(size=(300, 10)), rng.integers(2, size=300)
    x[:, 7] = (2 * y - 1) * rng.uniform(0.5, 2, 300)
    return x, y


def warnings_of_separation(command, kind, x, y, l2):
    if kind == "table":
        names = [*"abcdefg", "leak", "i", "j"]
        columns = dict(zip(names, x.T, strict=True))
        data = ("--data", write_table("rows.csv", **columns, y=y), "--label", "y")
    elif kind == "array":
        write_arrays(x, y)
        data = ("--data", "x.npy", "--labels", "y.npy")
    else:
        data = ("--data", write_libsvm(x, y))
    done = command("train", *data, "--set", f"model.l2={l2}", "--out", "run", "--overwrite")
    assert done.returncode == 0, done.stderr
    lines = done.stderr.splitlines()
    return [line for line in lines if line.startswith("Warning:") and "separates" in line]


# An array's columns may be counted from 0 or from 1. LIBSVM's have the file's own numbers.
@pytest.mark.parametrize(("kind", "name"), [("table", "leak"), ("array", "[78]"), ("libsvm", "8")])
def test_the_command_names_a_column_that_separates(rng, command, kind, name):
    lines = warnings_of_separation(command, kind, *separated(rng), l2=0)
    assert any(re.search(rf"(?<![\w.]){name}(?!\w|\.\d)", line) for line in lines), lines


def test_no_warning_with_a_penalty_or_with_overlap(rng, command):
    x, y = separated(rng)
    assert not warnings_of_separation(command, "table", x, y, l2=0.01)
    assert not warnings_of_separation(command, "table", x, rng.permutation(y), l2=0)


@every_form
def test_the_estimator_warns_of_a_column_that_separates(rng, form):
    x, y = separated(rng)
    with pytest.warns(Warning, match="separates"):
        wp.LogisticRegression(C=np.inf).fit(form(x), y)


@pytest.mark.parametrize("flags", [(), ("--hidden", "4")], ids=["linear", "hidden"])
def test_the_cache_does_not_jump_at_512_categories(rng, command, flags):
    rows, sizes = 20_000, {}
    for count in (512, 513):
        kinds = [f"k{i % count}" for i in range(rows)]
        table = write_table(f"{count}.csv", kind=kinds, y=rng.integers(2, size=rows))
        places = ("--data", table, "--out", f"run{count}", "--cache", f"cache{count}")
        done = command(
            "train", *places, "--label", "y", "--set", "stage.0.max_iterations=2", *flags
        )
        assert done.returncode == 0, done.stderr
        sizes[count] = size_of(f"cache{count}")
    assert 0 < sizes[512] < 1.5 * sizes[513] < 200 * rows


def test_only_features_that_occur_take_space(rng, command):
    def draw(rows):
        """The class is an ordered pair of words, so single words cannot tell it."""
        y, fill = rng.integers(77, size=rows), rng.integers(20, size=(rows, 3))
        pairs = zip(y, fill, strict=True)
        return [f"f{a} k{c // 9} k{c % 9} f{b} f{d}" for c, (a, b, d) in pairs], y

    def table(name, texts, y):
        return write_table(name, text=texts, y=[f"c{c}" for c in y])

    data = ("--data", table("train.csv", *draw(10_000)), "--label", "y", "--text", "text")
    done = command("train", *data, "--set", "data.word_ngrams=2", "--out", "run")
    assert done.returncode == 0, done.stderr
    # About 900 features occur, and their weights take 0.3 MB.
    assert Path("run/model.wolf").stat().st_size < 20e6
    assert size_of("run") < 100e6

    texts, y = draw(500)
    seen = table("seen.csv", texts, y)
    longer = [f"new{i} {text} other{i}" for i, text in enumerate(texts)]
    unseen = table("unseen.csv", longer, y)
    model = wp.load("run")
    for file in (seen, unseen):
        accuracy = np.mean(model.predict(file) == [f"c{c}" for c in y])
        assert accuracy > 0.98
        assert json.loads(command("evaluate", "run", file).stdout)["accuracy"] == pytest.approx(
            accuracy
        )
    # What training never saw has no weight, unless it shares a bucket with something that it did.
    change = abs(model.predict_proba(seen) - model.predict_proba(unseen)).max(axis=1)
    assert np.mean(change < 1e-5) > 0.95
    # The last class, 76, is "k8 k4", so "k8 k8" is a new pair of known words.
    pair = model.predict_proba(write_table("pair.csv", text=["k8 k8", "k8"], y=["c0", "c0"]))
    assert pair[0] == pytest.approx(pair[1], abs=1e-5)


@pytest.mark.parametrize("words", [0, 3000])
@pytest.mark.parametrize("penalty", ["model.l2", "model.l1"])
@pytest.mark.parametrize(("span", "duration"), [(3e10, 300), (3e10, 30), (3e14, 1000)])
def test_a_start_and_an_end_time_are_solved_or_stall(rng, span, duration, penalty, words):
    start = np.round(span * (5 + rng.random(ROWS)))
    length = np.round(duration * (5 + rng.normal(size=ROWS)))
    y = (rng.random(ROWS) < expit(2 * (length / duration - 5))).astype(int)
    text = sparse_random(ROWS, words, density=0.003, rng=rng).sign()
    dump_svmlight_file(hstack([csr_matrix(np.c_[start, start + length]), text]), y, "rows.svm")
    keys = {"data.train": "rows.svm", "precision": "float64", "model.l2": 0, penalty: 1 / ROWS}
    result = train(keys)
    # The duration alone does this well, with weights too small for the penalty to notice.
    reachable = Problem(length[:, None], y, "cross_entropy").minimum()[0]
    if result.success:
        assert result.objective < reachable * 1.001
    else:
        assert result.stop_reason == "stalled"
        assert "differences" in result.message


@pytest.mark.parametrize("keys", [{}, {"stage.0.objective_tolerance": 1e-6}])
@pytest.mark.parametrize("fill", [1e12, 9.96921e36, 1e100])
def test_a_fill_value_does_not_hide_its_column(rng, fill, keys):
    x = rng.normal(size=(ROWS, 2))
    y = (rng.random(ROWS) < expit(x @ [2, 1])).astype(int)
    x[np.flatnonzero(y)[:3], 0] = fill
    result = train(write_arrays(x, y) | {"precision": "float64"} | keys)
    assert result.success
    assert parameters(result)[0][0] == pytest.approx([2, 1], rel=0.15)
