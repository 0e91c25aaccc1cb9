"""wolfepack.torch.fit gives the same bytes whoever computes, and whatever fails."""

import ctypes
import functools
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import wolfepack as wp

torch = pytest.importorskip("torch")
m = pytest.importorskip("torch_modules")
load_file = pytest.importorskip("safetensors.torch").load_file

pytestmark = pytest.mark.filterwarnings("ignore:Node .* was lost")


@functools.cache
def undisturbed():
    return m.classify()


def is_undisturbed(state):
    return m.same_bits(state, undisturbed().model.state_dict())


def at_step(step, name, action):
    """A loss that takes the action once, in whichever worker first comes to that step."""

    def loss(model, batch):
        if model.training and model[1].num_batches_tracked >= step and m.is_first(name):
            action()
        return m.cross_entropy(model, batch)

    return loss


def test_it_learns_as_pytorch_does():
    model, held_out = m.classifier(), m.Blobs(600, noise=0, seed=2)
    optimizer = m.adamw(model)
    scheduler = m.cosine(optimizer)
    rows = torch.utils.data.DataLoader(m.Blobs(), 40, shuffle=True)
    for _ in range(8):
        for batch in rows:
            optimizer.zero_grad()
            m.cross_entropy(model, batch).backward()
            optimizer.step()
            scheduler.step()
    theirs, ours = (
        (own.eval()(held_out.rows).argmax(1) == held_out.labels).float().mean()
        for own in (model, undisturbed().model)
    )
    assert ours > max(theirs - 0.03, 0.85)


@pytest.mark.parametrize("evaluators", [2, 5])
def test_any_number_of_evaluators(evaluators):
    result = m.classify(loss=m.loss_that_waits_for(evaluators), evaluators=evaluators)
    assert is_undisturbed(result.model.state_dict())
    assert result.parameters_hash == undisturbed().parameters_hash
    assert result.validation == undisturbed().validation


def test_nodes_that_relay_over_tcp():
    # A trainer with a limit on its address space shares no memory.
    trainer = m.start(
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**40, 2**40))\n"
        "classify(classifier(width=100_000), max_steps=6, validation=None, evaluators=4, out='run')"
    )
    alone = m.classify(m.classifier(width=100_000), max_steps=6, validation=None)
    assert trainer.wait(100) == 0
    workers = json.loads(Path("run/summary.json").read_text())["workers"]
    assert {worker["link"] for worker in workers} == {"tcp"}
    assert m.same_bits(load_file("run/model.safetensors"), alone.model.state_dict())


def exhaust_memory():
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize(
    "action",
    [
        lambda: signal.raise_signal(signal.SIGKILL),
        lambda: signal.raise_signal(signal.SIGSTOP),
        lambda: time.sleep(1000),
        exhaust_memory,
        lambda: os.kill(os.getppid(), signal.SIGKILL),
    ],
    ids=["dies", "freezes", "hangs", "lacks_memory", "loses_its_server"],
)
def test_the_only_evaluator_is_replaced(action):
    result = m.classify(loss=at_step(20, "mark", action), node_timeout=1)
    assert Path("mark").exists()
    assert is_undisturbed(result.model.state_dict())


def test_a_batch_that_always_crashes_is_named():
    def loss(model, batch):
        if model[1].num_batches_tracked == 3:
            ctypes.string_at(0)
        return m.cross_entropy(model, batch)

    with pytest.raises(wp.Error, match=r"same batch.*Segmentation(.|\n)*in loss"):
        m.classify(loss=loss)


def test_an_exception_arrives_with_its_traceback_and_loses_nothing():
    class OwnError(Exception):
        pass

    def trip():
        raise OwnError("at step 20")

    with pytest.raises(OwnError, match="at step 20") as caught:
        m.classify(loss=at_step(20, "mark", trip), evaluators=2, out="run")
    assert "in trip" in str(caught.value.__cause__)
    steps = []
    result = m.classify(out="run", resume=True, callback=lambda step: steps.append(step.iteration))
    assert steps == list(range(21, 61))
    assert is_undisturbed(result.model.state_dict())


def test_a_loss_that_is_not_finite_leaves_the_last_good_step():
    def loss(model, batch):
        return m.cross_entropy(model, batch) / (model[1].num_batches_tracked - 4)

    model = m.classifier()
    with pytest.raises(wp.Error, match="at step 4 the loss or its gradient is not finite"):
        m.classify(model, loss=loss, evaluators=2)
    assert model[1].num_batches_tracked == 3
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


def test_a_killed_trainer_resumes_and_its_node_comes_back():
    job = "out='run', resume=True, listen='127.0.0.1:0', checkpoint={'every_iterations': 7}"
    # The node has other weights at first, and knows nothing of the job.
    node = m.start(
        "model = classifier(); nn.init.ones_(model[0].weight)\n"
        "classify(model, join='run', batch_size=1, optimizer=None, evaluators=2)"
    )
    trainer = m.start(
        "def kill(step):\n"
        "    if step.iteration == 33:\n"
        "        wait_until(lambda: list(Path('run/checkpoints').glob('*.ckpt')))\n"
        "        os.kill(os.getpid(), 9)\n"
        f"classify({job}, evaluators=0, wait_for=2, callback=kill)"
    )
    try:
        assert trainer.wait(100) == -signal.SIGKILL
        result = m.classify(out="run", resume=True, listen="127.0.0.1:0", wait_for=2)
        assert node.wait(100) == 0
    finally:
        node.kill()
        trainer.kill()
    assert is_undisturbed(result.model.state_dict())
    assert is_undisturbed(load_file("run/model.safetensors"))
    records = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines())
    assert [record["iteration"] for record in records] == list(range(1, 61))
    assert Path("run/report.html").read_text().count("<div class='timeline'>") == 3


def test_nodes_over_tls_that_differ_are_refused(command):
    assert command("certs", "keys").returncode == 0
    trust = {"tls": "keys", "join": "run"}
    trainer = m.start(
        "classify(out='run', listen='127.0.0.1:0', tls='keys', evaluators=0)",
        stderr=subprocess.PIPE,
    )
    try:
        other_rows = m.Blobs()
        other_rows.rows[123, 4] += 0.01
        with pytest.raises(wp.InputError, match="the data has other rows"):
            m.classify(data=other_rows, **trust)
        with pytest.raises(wp.InputError, match="a trial batch has another loss"):
            m.classify(loss=lambda *given: 1.001 * m.cross_entropy(*given), **trust)
        refusal = command("node", "--join", "run", "--tls", "keys")
        assert "must call wolfepack.torch.fit" in refusal.stderr
        assert m.classify(**trust) is None
        assert "the data has other rows" in trainer.communicate(timeout=100)[1]
    finally:
        trainer.kill()
    assert is_undisturbed(load_file("run/model.safetensors"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_leaves_no_process(number):
    trainer = m.start(
        "def loss(model, batch):\n"
        "    if model[1].num_batches_tracked == 9:\n"
        "        Path(f'{os.getpid()}.pid').touch(); time.sleep(1000)\n"
        "    return cross_entropy(model, batch)\n"
        "classify(loss=loss, out='run')",
        stderr=subprocess.DEVNULL,
    )
    try:
        m.wait_until(lambda: list(Path().glob("*.pid")))
        trainer.send_signal(number)
        assert trainer.wait(100) == -number
    finally:
        trainer.kill()
    assert not Path("/proc", next(Path().glob("*.pid")).stem).exists()
    assert list(Path("run/checkpoints").iterdir())
