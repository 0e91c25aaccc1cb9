import json
import shutil
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import wolfepack as wp
from sklearn.linear_model import Ridge

KEYS = {"precision": "float64", "data.standardize": False}


def noisy(rows=120, columns=25):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    table = pd.DataFrame(X).add_prefix("x")
    return table.assign(y=X[:, :3].sum(axis=1) + 2 * random.normal(size=rows))


def ridge_score(table, train, held, l2):
    X = table.filter(like="x")
    errors = Ridge(l2 * train.sum()).fit(X[train], table.y[train]).predict(X[held]) - table.y[held]
    return np.mean(errors**2) / 2


def test_folds_by_group_score_as_separate_fits_do():
    table = noisy().assign(site=np.repeat(list("abc"), [50, 40, 30]))
    result = wp.train(
        data=table,
        label="y",
        overrides=KEYS | {"data.group": "site"},
        sweep="model.l2=1,0.1",
        folds=3,
    )
    assert "site" not in result.model.columns
    for run in result.sweep["runs"]:
        want = [
            ridge_score(table, table.site != site, table.site == site, run["value"])
            for site in "abc"
        ]
        np.testing.assert_allclose(run["folds"], want, rtol=1e-5)
        assert run["loss"] == pytest.approx(np.mean(want), rel=1e-5)
        assert run["std_error"] == pytest.approx(np.std(want, ddof=1) / np.sqrt(3), rel=1e-3)


def test_folds_by_time_train_only_on_the_past():
    month = np.arange(120) % 4
    table = noisy().assign(day=pd.to_datetime([f"2024-0{k + 1}-01" for k in month]))
    result = wp.train(
        data=table, label="y", overrides=KEYS | {"data.time": "day"}, sweep="model.l2=1", folds=3
    )
    want = [ridge_score(table, month < k, month == k, 1) for k in (1, 2, 3)]
    np.testing.assert_allclose(result.sweep["runs"][0]["folds"], want, rtol=1e-5)
    held = wp.train(
        data=table,
        label="y",
        overrides=KEYS | {"data.time": "day", "data.validation_fraction": 0.25, "model.l2": 1},
    )
    assert held.validation["loss"] == pytest.approx(want[2], rel=1e-5)


@pytest.mark.parametrize("key", ["model.l2", "model.l1"])
def test_auto_brackets_the_best_and_the_refit_is_a_plain_run(key):
    result = wp.train(data=noisy(), label="y", sweep=f"{key}=auto", folds=4)
    assert 0 < result.sweep["selected"] < len(result.sweep["runs"]) - 1
    best = result.sweep["runs"][result.sweep["selected"]]
    assert best["loss"] == min(run["loss"] for run in result.sweep["runs"])
    assert (
        result.parameters_hash
        == wp.train(data=noisy(), label="y", overrides={key: best["value"]}).parameters_hash
    )


@pytest.mark.parametrize(
    ("rows", "keys", "options", "complaint"),
    [
        (3, {}, {"sweep": "model.l2=1", "folds": 5}, "3 rows, too few for 5 folds"),
        (50, {"data.group": "two"}, {"sweep": "model.l2=1", "folds": 3}, "2 groups, too few"),
        (50, {"data.time": "two"}, {"sweep": "model.l2=1", "folds": 3}, "2 different times"),
        (50, {}, {"sweep": "model.l2=1", "folds": 1}, "from 2 to"),
        (50, {}, {"folds": 3}, 'as in sweep="model.l2=auto"'),
        (50, {}, {"sweep": "model.l2=1"}, "needs validation rows"),
    ],
)
def test_folds_that_cannot_be_are_refused(rows, keys, options, complaint):
    table = noisy(rows).assign(two=np.arange(rows) % 2)
    with pytest.raises(wp.InputError, match=complaint):
        wp.train(data=table, label="y", overrides=keys, **options)


def test_it_resumes_and_keeps_its_nodes_to_the_same_bytes(command, tmp_path):
    noisy(3000).to_csv("t.csv", index=False)
    words = [
        "train",
        "--data",
        "t.csv",
        "--label",
        "y",
        "--sweep",
        "model.l2=1,0.01",
        "--folds",
        "3",
        "--out",
    ]

    def outcome(folder):
        summary = json.loads((tmp_path / folder / "summary.json").read_text())
        return summary["parameters_hash"], summary["sweep"], summary["rows"]

    assert command(*words, "whole").returncode == 0
    assert outcome("whole")[2] == 3000
    page = (tmp_path / "whole" / "report.html").read_text()
    assert "<title>whole</title>" in page
    assert "Cross-validation" in page

    stopped = command(*words, "parts", "--time-limit", "1e-6")
    assert (stopped.returncode, "--resume" in stopped.stderr) == (0, True)
    assert not (tmp_path / "parts" / "model.wolf").exists()
    assert "cannot resume" in command(*words, "parts", "--resume", "--set", "seed=5").stderr
    assert command(*words, "parts", "--resume").returncode == 0
    assert outcome("parts") == outcome("whole")

    serving = [
        sys.executable,
        "-m",
        "wolfepack",
        "node",
        "--join",
        "far",
        "--no-shared-memory",
        "--quiet",
    ]
    with subprocess.Popen(serving) as node:
        try:
            trained = command(*words, "far", "--listen", "127.0.0.1:0", "--evaluators", "0")
            assert (trained.returncode, node.wait(30)) == (0, 0), trained.stderr
        finally:
            node.kill()
    assert outcome("far") == outcome("whole")


def test_a_path_that_shares_passes_resumes_to_the_same_bytes(tmp_path):
    table = noisy(3000).assign(y=lambda table: table.y > 0)
    options = {"data": table, "label": "y", "overrides": KEYS, "sweep": "model.l2=1,0.3,0.1"}
    whole = wp.train(**options, folds=2, out="whole")
    # As if killed between two runs, so that the second has to make the pass that it would be given.
    for run in ("0", "1"):
        shutil.copytree(tmp_path / "whole" / "sweep" / run, tmp_path / "cut" / "sweep" / run)
    resumed = wp.train(**options, folds=2, out="cut", resume=True)
    assert (resumed.sweep, resumed.parameters_hash) == (whole.sweep, whole.parameters_hash)


@pytest.mark.parametrize("loss", ["cross_entropy", "poisson"])
def test_auto_finds_the_range_for_a_rare_label(loss):
    x = np.random.default_rng(0).normal(size=100_000)
    y = np.isin(np.arange(len(x)), np.flatnonzero(x > 1)[:4]).astype(int)
    with warnings.catch_warnings(action="ignore"):
        result = wp.train(
            data=pd.DataFrame({"x": x, "y": y}),
            label="y",
            overrides={"model.loss": loss},
            sweep="model.l1=auto",
            folds=2,
        )
    assert result.sweep["runs"][0]["value"] == pytest.approx(np.cov(x, y)[0, 1], rel=0.1)
