"""What a step of wolfepack.torch.fit computes, against PyTorch itself."""

import copy
import json
import random
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import wolfepack as wp

torch = pytest.importorskip("torch")
m = pytest.importorskip("torch_modules")
nn = torch.nn


def plain_loop(model, batches, loss, optimizer, replicas):
    for first in range(0, len(batches), replicas):
        step = batches[first : first + replicas]
        optimizer.zero_grad()
        for batch in step:
            (loss(model, batch) / len(step)).backward()
        optimizer.step()


def test_steps_are_those_of_ddp():
    ranks = [m.start(f"ddp_rank({rank})") for rank in range(2)]
    assert [rank.wait(100) for rank in ranks] == [0, 0]
    for name, optimizer in m.OPTIMIZERS.items():
        model = m.Tied()
        job = {"optimizer": optimizer, "scheduler": m.cosine, "batch_size": 3, "replicas": 2}
        job |= {"clip_norm": 2, "shuffle": False, "evaluators": 2}
        result = m.fit(model, m.tokens(120), m.next_token, max_steps=20, **job)
        assert (result.success, result.iterations, result.model) == (True, 20, model)
        torch.testing.assert_close(model.state_dict(), torch.load(f"{name}-0.pt"))
        assert torch.equal(model.never.weight, m.Tied().never.weight)
        assert not torch.equal(model.seldom.weight, m.Tied().seldom.weight)


class Odd(nn.Module):
    """Sparse gradients, several types and memory formats, a parametrisation, and a hook."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(30, 4, sparse=True)
        self.conv = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last)
        self.output = nn.utils.parametrizations.weight_norm(nn.Linear(3, 1).double())
        self.phase = nn.Parameter(torch.randn(3, dtype=torch.complex64))
        self.gain = nn.Parameter(torch.tensor(1.0))
        self.gain.register_hook(lambda gradient: -gradient)

    def forward(self, rows):
        images = self.table(rows[:, :2]).view(-1, 2, 2, 2)
        hidden = self.conv(images).flatten(1) * (self.phase * 1j).real * self.gain
        return self.output(hidden.double())[:, 0]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_an_odd_module_and_a_short_last_step(drop_last):
    def loss(model, rows):
        return (model(rows) - rows[:, 2] / 10).square().mean()

    def optimizer(model):
        return torch.optim.Adagrad(model.parameters(), 0.05, initial_accumulator_value=0.1)

    rows, ours, theirs = m.tokens(38), Odd(), Odd()
    job = {"batch_size": 4, "replicas": 4, "shuffle": False, "drop_last": drop_last}
    result = m.fit(ours, rows, loss, optimizer=optimizer, max_epochs=2, evaluators=1, **job)
    assert (result.stop_reason, result.iterations) == ("max_epochs", 6)
    own = optimizer(theirs)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(2):
            plain_loop(theirs, rows.split(4)[: 9 if drop_last else 10], loss, own, 4)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=1e-5)


class Taught(nn.Module):
    """It keeps what it has derived from a buffer, and has a teacher that follows it."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.student, self.teacher, self.cache = nn.Linear(4, 2), nn.Linear(4, 2), None
        self.register_buffer("scales", torch.arange(4.0) / 10)

    def forward(self, rows):
        if self.cache is None:
            self.cache = self.scales.sin()
        with torch.no_grad():
            target = self.teacher(rows * self.cache) + 1
        return (self.student(rows * self.cache) - target).square().mean()


def adversarial_loss(model, rows):
    rows = rows.float().requires_grad_()
    model(rows).backward()
    model.zero_grad()
    return model(rows.detach() + 0.1 * rows.grad.sign())


def following(model):
    own = torch.optim.SGD(model.student.parameters(), 0.05)
    own.register_step_post_hook(
        lambda *_: model.teacher.weight.data.lerp_(model.student.weight.data, 0.1)
    )
    return own


def test_a_cache_a_teacher_and_a_backward_within_the_loss():
    ours, theirs, rows = Taught(), Taught(), m.tokens(40)
    job = {"optimizer": following, "batch_size": 4, "shuffle": False, "evaluators": 1}
    m.fit(ours, rows, adversarial_loss, max_epochs=1, **job)
    plain_loop(theirs, rows.split(4), adversarial_loss, following(theirs), 1)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())

    frozen = Taught()
    frozen.teacher.requires_grad_(False)
    with pytest.raises(wp.InputError, match=r"frozen parameter teacher\.weight was changed"):
        m.fit(frozen, rows, adversarial_loss, **job)


def test_sparse_adam_moves_only_the_rows_of_a_step():
    def loss(model, rows):
        return model(rows).square().mean()

    def optimizer(model):
        return torch.optim.SparseAdam(model.parameters(), 0.1)

    ours = nn.Embedding(20, 3, sparse=True)
    theirs, rows = copy.deepcopy(ours), m.tokens(12)[:, 0]
    job = {"batch_size": 1, "replicas": 2, "shuffle": False, "evaluators": 1}
    m.fit(ours, rows, loss, optimizer=optimizer, max_epochs=1, **job)
    plain_loop(theirs, rows.split(1), loss, optimizer(theirs), 2)
    torch.testing.assert_close(ours.weight, theirs.weight)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.visits = nn.BatchNorm1d(1), nn.Parameter(torch.zeros(12))
        self.kept = nn.BatchNorm1d(1).eval()
        self.register_buffer("constant", torch.tensor([0.1, 1 / 3, -torch.inf]))
        self.register_buffer("least", torch.tensor(torch.inf))
        self.register_buffer("first_row", torch.tensor(2**60 + 1))

    def forward(self, rows):
        self.kept(self.norm(rows[:, None].float()))
        self.least = torch.minimum(self.least, rows.min())
        self.first_row += rows[0] + 1
        return -self.visits[rows].sum()


def count(**options):
    def optimizer(model):
        return torch.optim.SGD([model.visits], 3)

    model = Counting()
    job = {"optimizer": optimizer, "batch_size": 2, "replicas": 3, "evaluators": 1}
    return m.fit(model, range(12), lambda model, rows: model(rows), **job | options).model


def test_floating_buffers_are_averaged_and_others_are_the_first_replicas():
    model = count(max_steps=1, shuffle=False)
    assert model.norm.running_mean.item() == pytest.approx(0.1 * 2.5)
    assert (model.norm.num_batches_tracked, model.kept.num_batches_tracked) == (1, 0)
    assert (model.least.item(), model.first_row.item()) == (2, 2**60 + 2)
    assert torch.equal(model.constant, Counting().constant)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_each_epoch_has_every_row_once_in_a_new_order(mode):
    seen = []

    def optimizer(model):
        own = torch.optim.Rprop([model.visits])
        own.register_step_pre_hook(lambda *_: seen.append(model.visits.grad.nonzero().flatten()))
        return own

    count(max_epochs=3, optimizer=optimizer, mode=mode, evaluators=2)
    epochs = torch.cat(seen).view(3, 12).tolist()
    assert [sorted(rows) for rows in epochs] == [list(range(12))] * 3
    assert epochs[0] != epochs[1] != epochs[2]


def test_asynchronous_steps_are_means_and_a_resume_loses_no_batch():
    job = {"mode": "async", "replicas": 4, "evaluators": 2, "out": "run", "resume": True}
    count(max_steps=3, **job)
    # An epoch has a step of 4 batches and one of 2.
    assert count(max_epochs=3, **job).visits.sum().item() == pytest.approx(3 * 2 * 2 * 3)


def test_asynchronous_steps_learn_and_record_their_staleness():
    job = {"mode": "async", "replicas": 2, "scheduler": None, "evaluators": 3, "out": "run"}
    result = m.classify(loss=m.loss_that_waits_for(3), max_steps=400, **job)
    records = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert [record["iteration"] for record in records] == list(range(1, 401))
    assert max(record["staleness"]["most"] for record in records) > 0
    assert result.validation["loss"] < 0.5


def test_the_callers_random_state_and_threads_stay():
    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()

    def loss(model, batch):
        with torch.autocast("cpu", torch.bfloat16):
            return m.cross_entropy(model, batch)

    model, data, threads = m.classifier().eval(), m.Blobs(), torch.get_num_threads()
    torch.set_num_threads(3)
    torch.randn(300, 300) @ torch.randn(300, 300)
    before = state()
    result = m.classify(model, data, loss, threads=2, max_steps=20)
    assert (state(), torch.get_num_threads()) == (before, 3)
    torch.set_num_threads(threads)
    assert result.objective < 0.9
    assert (model.training, model[1].num_batches_tracked, model[0].weight.grad) == (False, 20, None)


def test_mapped_files_and_views_are_not_copied():
    task = pytest.importorskip("wolfepack.torch._task")
    values = np.arange(100_000, dtype=np.int64)
    values.tofile("values")
    tensor = torch.from_numpy(values)
    data = [
        np.memmap("values", np.int64, "r", offset=80)[5::2],
        np.lib.stride_tricks.sliding_window_view(values, 100),
        list(tensor.view(100, -1)),
    ]
    model = nn.Linear(1000, 1000)
    with open(task.pack(task.Task(model, task.Layout(model), None, data, None, None))) as file:
        assert Path(f"/proc/self/fd/{file.fileno()}").stat().st_size < 2.1 * values.nbytes
        copies = task.unpack(file.fileno()).dataset
    for given, own in zip(data, copies, strict=True):
        np.testing.assert_array_equal(np.asarray(given), np.asarray(own))


def without_length():
    yield from m.Blobs()


def locked():
    data = m.Blobs()
    data.lock = threading.Lock()
    return data


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": without_length()}, "must have a length"),
        ({"data": torch.utils.data.DataLoader(m.Blobs())}, "DataLoader"),
        ({"data": locked()}, "dataset cannot be pickled"),
        ({"model": nn.LazyLinear(3)}, "weight has no shape yet"),
        ({"model": m.classifier().requires_grad_(False)}, "no parameter"),
        ({"optimizer": None}, "optimizer must be a function"),
        ({"optimizer": lambda model: torch.optim.LBFGS(model.parameters())}, "LBFGS.*closure"),
        ({"optimizer": lambda _: m.adamw(m.classifier())}, "not among the model's"),
        ({"scheduler": lambda own: torch.optim.lr_scheduler.ReduceLROnPlateau(own)}, "metrics"),
        ({"loss": lambda _, batch: m.cross_entropy(m.classifier(), batch)}, "must use the model"),
        ({"replicas": 0}, "replicas must be at least 1"),
        ({"max_steps": 1.5}, "max_steps must be a whole number"),
        ({"device": "cuda:99"}, "PyTorch finds"),
        ({"evaluators": 0}, "needs listen"),
        ({"mode": "both"}, "mode"),
        ({"validation": None, "patience": 2}, "patience needs validation"),
        ({"batch_size": 301, "drop_last": True}, "no batch of 301"),
        ({"loss": lambda model, batch: model(batch["x"])}, "mean as a tensor"),
    ],
)
def test_what_cannot_work_is_refused_by_name(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        m.classify(**options)


def test_a_loss_that_changes_a_parameter_is_refused():
    def loss(model, batch):
        model[4].weight.data.clamp_(-9, 9)
        return m.cross_entropy(model, batch)

    with pytest.raises(wp.InputError, match=r"changes the parameter 4\.weight"):
        m.classify(loss=loss)


def test_idle_workers_and_unseeded_data_are_told_of():
    def loss(model, batch):
        return m.cross_entropy(model, batch) * np.random.default_rng().uniform(1, 2)

    with pytest.warns(UserWarning) as caught:
        m.classify(loss=loss, replicas=1, evaluators=2, max_steps=1)
    assert [warning.message.code for warning in caught] == ["idle_workers", "not_repeatable"]


def test_a_job_cannot_name_a_modules_optimizer():
    Path("rows.csv").write_text("x,y\n1,2.5\n2,3.5\n4,0.5\n")
    with pytest.raises(wp.InputError, match="only for a module"):
        wp.train(data="rows.csv", label="y", overrides={"stage.0.optimizer": "torch"})
