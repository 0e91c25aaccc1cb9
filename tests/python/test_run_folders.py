"""Nothing of the user's is destroyed, and a run that ends badly says so."""

import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wolfepack as wp

X = np.linspace(0, 1, 60)
ROWS = pd.DataFrame({"x": X, "y": 80 * X + np.cos(70 * X)})
DIVERGES = {"stage.0.optimizer": "sgd", "stage.0.learning_rate": 1e9}
SWEEP = {"sweep": "model.l2=0.1,0.01", "folds": 2}


def train(**options):
    return wp.train(data=ROWS, label="y", **options)


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def visible(files):
    return {name: content for name, content in files.items() if Path(name).name[0] != "."}


@pytest.mark.parametrize("second", [{}, SWEEP])
@pytest.mark.parametrize("first", [{}, SWEEP])
def test_an_overwritten_run_stays_until_the_new_one_has_a_model(first, second):
    train(out="run", **first)
    Path("run/checkpoints").mkdir(exist_ok=True)
    Path("run/checkpoints/mine.pt").write_text("mine")
    before = visible(contents("run"))
    for _ in range(2):
        with pytest.raises(wp.Error, match="non_finite"):
            train(out="run", overwrite=True, overrides=DIVERGES, **second)
    in_place = {
        name: Path("run", name).read_bytes() for name in ("model.wolf", "checkpoints/mine.pt")
    }
    assert contents("run/replaced-run") | in_place == before
    assert Path("run/replaced-run/model.wolf").read_bytes() == before["model.wolf"]
    with pytest.raises(wp.InputError):
        train(out="run", resume=True, **first)
    with pytest.warns(UserWarning, match="earlier model, from before its run was overwritten"):
        wp.load("run")

    new = train(out="run", overwrite=True, overrides={"model.l1": 1.0}, **second).model
    with warnings.catch_warnings(action="error"):
        assert np.array_equal(wp.load("run").predict(ROWS), new.predict(ROWS))
    assert not Path("run/replaced-run").exists()
    assert Path("run/checkpoints/mine.pt").read_text() == "mine"


def test_a_run_that_its_time_limit_paused_has_not_yet_replaced_the_old_one():
    old = train(out="run").model.predict(ROWS)
    keys = {"stage.0.optimizer": "adam"}
    paused = train(out="run", overwrite=True, overrides=keys, time_limit=1e-6)
    assert paused.stop_reason == "time_limit"
    assert np.array_equal(wp.load("run/replaced-run").predict(ROWS), old)
    assert train(out="run", resume=True, overrides=keys).success
    assert not Path("run/replaced-run").exists()


def test_a_copy_of_a_runs_job_does_not_make_a_folder_ours():
    train(out="first")
    Path("run/checkpoints").mkdir(parents=True)
    shutil.copy("first/job.toml", "run")
    Path("run/metrics.jsonl").write_text("theirs")
    with pytest.raises(wp.InputError, match="no run wrote"):
        train(out="run", resume=True)


def test_a_resume_says_that_it_does_not_take_a_new_start():
    def wells(x):
        return (x @ x - 1) ** 2

    wp.minimize(wells, [2.0], out="run")
    with warnings.catch_warnings(action="error"):
        wp.minimize(wells, [2.0], out="run", resume=True)
    with pytest.warns(UserWarning, match="start"):
        assert wp.minimize(wells, [-2.0], out="run", resume=True).x == pytest.approx([1])


def test_a_fit_of_a_function_leaves_no_model_of_the_run_that_it_replaced():
    train(out="run")
    assert wp.minimize(lambda x: x @ x, [1.0], out="run", overwrite=True).success
    assert not Path("run/model.wolf").exists()


def test_predict_says_that_a_failed_resume_left_the_earlier_model(command):
    keys = {"stage.0.optimizer": "sgd", "stage.0.max_epochs": 2}
    train(out="run", overrides=keys)
    with pytest.raises(wp.Error) as raised:
        train(out="run", resume=True, overrides=DIVERGES)
    assert raised.value.code == "non_finite"
    ROWS.to_csv("rows.csv", index=False)
    for model in ("run", "run/model.wolf"):
        assert (
            "from before its run was last resumed" in command("predict", model, "rows.csv").stderr
        )


@pytest.mark.parametrize(
    "flag", [{}, {"resume": True}, {"overwrite": True}, SWEEP | {"overwrite": True}]
)
@pytest.mark.parametrize(
    "name",
    [
        "metrics.jsonl",
        "summary.json",
        "job.toml",
        "report.html",
        "model.wolf",
        "address",
        "checkpoints/0000000001.ckpt",
        "sweep/0/summary.json",
    ],
)
def test_another_programs_files_are_never_touched(name, flag):
    for file in (Path("run", name), Path("run/checkpoints/last.pt")):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("theirs")
    before = contents("run")
    with pytest.raises(wp.InputError, match=f"{name}, which no run wrote.* choose another out="):
        train(out="run", **flag)
    assert contents("run") == before


@pytest.mark.parametrize("has_checkpoints", [True, False])
def test_a_run_that_has_no_mark_is_recognised(has_checkpoints):
    first = train(out="run")
    for name in (".wolfepack", "model.wolf", *[".lock"] * has_checkpoints):
        Path("run", name).unlink()
    if not has_checkpoints:
        shutil.rmtree("run/checkpoints")
    assert train(out="run", resume=True).parameters_hash == first.parameters_hash


@pytest.mark.parametrize("ending", ["wolf", "csv", "onnx", "safetensors"])
def test_saving_replaces_only_its_own_kind_and_keeps_links_and_modes(ending):
    model, file, link = train().model, Path(f"real.{ending}"), Path(f"link.{ending}")
    file.write_text("x,y\n1,2\n")
    link.symlink_to(file)
    for path in (file, link):
        with pytest.raises(wp.InputError, match="is not replaced"):
            model.save(path)
    assert file.read_text() == "x,y\n1,2\n"

    file.unlink()
    model.save(link)
    first = file.read_bytes()
    file.chmod(0o600)
    train(overrides={"model.l2": 1}).model.save(link)
    assert link.is_symlink()
    assert file.read_bytes() != first
    assert file.stat().st_mode & 0o777 == 0o600


def test_messages_are_in_pythons_words_and_paths_are_not(caplog):
    with caplog.at_level(logging.INFO, "wolfepack"):
        train(out="model.v2--resume")
    assert {"data", "model", "device"} <= {record.code for record in caplog.records}
    with pytest.raises(wp.InputError, match=r"^model\.v2--resume already .* pass resume=True"):
        wp.minimize(lambda x: x @ x, [1.0], out="model.v2--resume")


def test_a_damaged_checkpoint_is_a_warning():
    keys = {"checkpoint.every_iterations": 1, "stage.0.optimizer": "sgd"}
    train(out="run", overrides=keys)
    max(Path("run/checkpoints").iterdir()).write_bytes(b"WOLF")
    with pytest.warns(UserWarning, match="is damaged") as caught:
        assert train(out="run", resume=True, overrides=keys).success
    assert caught[0].message.code == "damaged_checkpoint"


def test_a_path_that_is_not_utf8_is_read_and_shown_escaped(command):
    name = os.fsdecode(b"caf\xe9\x1b[31m.csv")
    Path(name).write_text(ROWS.to_csv(index=False))
    assert wp.train(data=name, label="y", out="run").success
    done = command("train", "run/job.toml", "--out", "run", "--resume")
    assert done.returncode == 0
    assert r"caf\xe9\x1b[31m.csv" in done.stderr
    assert command("train", "--data", name, "--label", "y", "--out", name + "s").returncode == 0


ENDLESS = """
import signal, sys, pandas, wolfepack as wp
if sys.argv[1] == "own":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
rows = pandas.DataFrame({"x": [0.5, 1, 2, 4], "y": [1.5, 2, 2.5, 7]})
keys = {"stage.0.optimizer": "adam", "stage.0.max_epochs": 0, "stage.0.max_seconds": 100}
wp.train(data=rows, label="y", out="run", overrides=keys)
"""


@pytest.mark.parametrize(("handler", "status"), [("none", -signal.SIGTERM), ("own", 7)])
def test_sigterm_saves_and_leaves_a_programs_own_handler_in_charge(handler, status):
    metrics = Path("run/metrics.jsonl")
    with subprocess.Popen([sys.executable, "-c", ENDLESS, handler]) as trainer:
        while trainer.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.01)
        trainer.terminate()
        assert trainer.wait() == status
    assert json.loads(Path("run/summary.json").read_text())["stop_reason"] == "interrupted"
    assert any(Path("run/checkpoints").iterdir())
