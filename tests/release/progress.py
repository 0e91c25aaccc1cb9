"""Reads run folders, and compares a resumed run with the one that it continued."""

import json


def summary(run):
    return json.loads((run / "summary.json").read_text())


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def _place(record):
    return record["stage"], record["iteration"]


def _saved_iterations(released, run):
    """After a kill, metrics.jsonl may have more or fewer. A sweep's later values have none."""
    newest = max(run.glob("checkpoints/*.ckpt"), default=None)
    return json.loads(released.command("inspect", newest, "--json"))["iterations"] if newest else 0


def _check_metrics(saved, reference, resumed):
    records, expected = metrics(resumed), metrics(reference)
    places = list(map(_place, records))
    starts = dict(map(_place, reversed(expected)))
    assert places == [
        (stage, start + count)
        for stage, start in sorted(starts.items())
        for count in range(max(1, sum(place[0] == stage for place in places)))
    ]
    # The saved lines stay, with their times, which a run that began afresh would not repeat.
    for old, new in zip(expected, records, strict=False):
        if not saved:
            break
        assert old.items() <= new.items()
        saved -= old["iteration"] > 0
    assert not saved


def check_resumed(released, stopped, reference, resumed, slack, patience=False):
    """`reference` is the release's own resume of `stopped`, and `resumed` is the current code's.

    `patience` picks the parameters by their validation loss, so that is then what is compared.
    """
    found, expected = (
        summary(run)["validation"]["loss"] if patience else summary(run)["objective"]
        for run in (resumed, reference)
    )
    assert found <= expected + slack * abs(expected)
    _check_metrics(_saved_iterations(released, stopped), reference, resumed)


def check_unchanged(finished, resumed, ends_on_batches=False, *, is_verified=False):
    """A release's minimum of a user's function is verified afresh, which takes evaluations."""
    found, expected = summary(resumed), summary(finished)
    of_stop = ("success",) if is_verified else ("evaluations", "stop_reason")
    for name in ("parameters_hash", "iterations", *of_stop):
        assert found[name] == expected[name], name
    # After batches no checkpoint holds the objective. This build's kernels measure it again, and
    # may round their float32 products in another way.
    rounding = 1e-7 if ends_on_batches else 0
    assert abs(found["objective"] - expected["objective"]) <= rounding * abs(expected["objective"])
    assert metrics(resumed) == metrics(finished)
