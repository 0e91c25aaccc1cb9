"""What wolfepack.torch.fit saves, and what a resume takes and refuses."""

import json
from pathlib import Path

import pytest
import wolfepack as wp

torch = pytest.importorskip("torch")
m = pytest.importorskip("torch_modules")
load_file = pytest.importorskip("safetensors.torch").load_file
schedules = torch.optim.lr_scheduler


def validations():
    records = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
    return {r["iteration"]: r["validation_loss"] for r in records if "validation_loss" in r}


def loss_of(state, rows):
    model = m.classifier().eval()
    model.load_state_dict(state)
    return m.cross_entropy(model, {"x": rows.rows, "y": rows.labels}).item()


def misleading_rows():
    """A model first gets better on them, and then worse."""
    rows = m.Blobs(50, noise=0, seed=1)
    rows.labels[::3] = 0
    return rows


def test_patience_ends_at_the_best_whatever_came_between(capsys):
    rows = misleading_rows()
    job = {"validation": rows, "validate_every": 4, "patience": 3, "scheduler": None}
    whole = m.classify(max_steps=500, progress=True, **job)
    assert "/500" in capsys.readouterr().err

    m.classify(max_steps=whole.iterations - 13, out="run", **job)
    result = m.classify(max_steps=500, out="run", resume=True, **job)
    assert (result.stop_reason, result.iterations) == ("early_stopping", whole.iterations)
    best, last = load_file("run/best.safetensors"), load_file("run/last.safetensors")
    for state in (whole.model.state_dict(), result.model.state_dict()):
        assert m.same_bits(state, best)
    assert m.same_bits(load_file("run/model.safetensors"), best)
    losses = validations()
    assert result.validation["loss"] == losses[result.iterations - 12]
    assert result.validation["loss"] == pytest.approx(loss_of(best, rows), 1e-5)
    assert losses[result.iterations] == pytest.approx(loss_of(last, rows), 1e-5)


def test_the_best_is_saved_beside_the_last():
    rows = misleading_rows()
    result = m.classify(
        validation=rows, scheduler=None, out="run", callback=lambda step: step.iteration == 59
    )
    losses = validations()
    assert (result.stop_reason, list(losses)) == ("callback", [8, 16, 24, 32, 40, 48, 56])
    assert result.validation["loss"] == pytest.approx(
        loss_of(result.model.state_dict(), rows), 1e-5
    )
    assert m.same_bits(load_file("run/model.safetensors"), result.model.state_dict())
    best = loss_of(load_file("run/best.safetensors"), rows)
    assert best == pytest.approx(min(losses.values()), 1e-5)
    assert best < result.validation["loss"]

    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    board = reader.EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in board.Scalars("loss/train")] == list(range(1, 60))


def test_a_run_that_diverges_keeps_its_best():
    def loss(model, batch):
        return m.cross_entropy(model, batch) / (model[1].num_batches_tracked != 20)

    model = m.classifier()
    with pytest.raises(wp.Error, match="non_finite"):
        m.classify(model, loss=loss, patience=5, out="run")
    assert model[1].num_batches_tracked == 16
    assert m.same_bits(load_file("run/best.safetensors"), model.state_dict())


def test_unusual_states_resume_and_frozen_weights_come_from_the_checkpoint():
    def scheduler(optimizer, warm_up=3):
        parts = schedules.LambdaLR(optimizer, lambda step: step / warm_up)
        return schedules.SequentialLR(
            optimizer, [parts, schedules.MultiStepLR(optimizer, [4, 9])], [3]
        )

    def train(model, **options):
        job = {"optimizer": lambda model: torch.optim.NAdam(model.parameters(), 0.05)}
        job |= {"scheduler": scheduler, "batch_size": 3, "replicas": 2, "evaluators": 1}
        return m.fit(model.bfloat16(), m.tokens(50), m.next_token, **job | options).model

    whole = train(m.Tied(), max_steps=15)
    train(m.Tied(), max_steps=2, out="run")
    with pytest.raises(wp.InputError, match=r"lr_lambda\(1\)=0.25"):
        train(m.Tied(), scheduler=lambda own: scheduler(own, 4), out="run", resume=True)
    other = m.Tied()
    torch.nn.init.ones_(other.frozen.weight)
    with pytest.warns(UserWarning, match="other frozen weights"):
        train(other, max_steps=15, out="run", resume=True)
    assert m.same_bits(other.state_dict(), whole.state_dict())
    fresh = m.Tied().bfloat16()
    fresh.load_state_dict(load_file("run/model.safetensors"))
    assert m.same_bits(fresh.state_dict(), whole.state_dict())


def test_a_resume_of_another_run_is_refused_and_changes_nothing():
    def files():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    m.classify(max_steps=5, out="run")
    before, other_rows = files(), m.Blobs()
    other_rows.labels[200] = 0
    for change, words in [
        ({"model": m.classifier(width=17)}, r"0\.weight of float32\[17, 6\]"),
        ({"model": m.classifier(torch.nn.Tanh)}, "a Tanh as 2, where the run's has a ReLU"),
        ({"data": other_rows}, "the data has other rows"),
        ({"optimizer": lambda model: torch.optim.AdamW(model.parameters())}, "lr=0.001"),
        ({"replicas": 4}, "replicas was 5 and is now 4"),
        ({"resume": False}, "already holds a run"),
    ]:
        with pytest.raises(wp.InputError, match=words):
            m.classify(**{"out": "run", "resume": True} | change)
    assert files() == before


def test_only_a_runs_own_models_are_replaced():
    Path("theirs").mkdir()
    Path("theirs/model.safetensors").write_text("pretrained")
    with pytest.raises(wp.InputError, match="which no run wrote"):
        m.classify(out="theirs", overwrite=True)
    assert Path("theirs/model.safetensors").read_text() == "pretrained"

    m.classify(max_steps=5, out="run")
    old = Path("run/model.safetensors").read_bytes()
    with pytest.raises(ZeroDivisionError):
        m.classify(out="run", overwrite=True, callback=lambda _: 1 / 0)
    assert Path("run/model.safetensors").read_bytes() == old
    m.classify(max_steps=6, out="run", overwrite=True, validation=None)
    assert [path.name for path in Path("run").rglob("*.safetensors")] == ["model.safetensors"]
    assert Path("run/model.safetensors").read_bytes() != old
