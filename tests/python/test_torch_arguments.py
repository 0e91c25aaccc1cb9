"""Every argument of TorchOptimizer and TorchObjective is honoured, or refused by name."""

import inspect

import numpy as np
import pytest
import wolfepack as wp

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

TARGET = torch.tensor([3, 0.2, -3], dtype=torch.float64)
WEIGHTS = torch.tensor([1, 5, 0.2], dtype=torch.float64)


def point():
    return torch.full((3,), 0.5, dtype=torch.float64, requires_grad=True)


def steps(optimizer, loss, count=1):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return [optimizer.step(closure).item() for _ in range(count)]


def bowl(x):
    return (WEIGHTS * (x - TARGET).cosh()).sum()


def outcome(kind, **settings):
    x = point()
    optimizer = kind([x], **{"line_search_fn": "strong_wolfe", "max_iter": 99} | settings)
    sign = -1 if settings.get("maximize") else 1
    assert steps(optimizer, lambda: sign * bowl(x)) == [sign * bowl(point()).item()]
    if torch.equal(x, point()):
        return "still"
    return "there" if torch.allclose(x, TARGET, atol=1e-3) else "short"


# Each argument's values, with how a step ends under them, or None if the value is refused.
OF_OPTIMIZER = {
    "lr": [(0, "still"), (0.1, "there"), (torch.tensor(0.5), "there"), (-1, None)],
    "max_iter": [(1, "short"), (0, None)],
    "max_eval": [(3, "short"), (0, None)],
    "tolerance_grad": [(1e3, "still"), (2, "short"), (0, "there")],
    "tolerance_change": [(0.5, "short"), (0, "there")],
    "history_size": [(2, "there"), (0, None)],
    "line_search_fn": [("strong_wolfe", "there"), ("armijo", None)],
    "maximize": [(True, "there")],
    "method": [("BFGS", "there"), ("newton", None)],
}


def test_the_table_has_every_argument():
    for kind in (torch.optim.LBFGS, wp.TorchOptimizer):
        assert inspect.signature(kind).parameters.keys() - {"params"} <= OF_OPTIMIZER.keys()
    assert list(inspect.signature(wp.TorchObjective).parameters) == ["module", "loss", "parameters"]


@pytest.mark.parametrize(
    ("name", "value", "end"),
    [(name, *case) for name, cases in OF_OPTIMIZER.items() for case in cases],
)
def test_an_argument_of_the_optimizer(name, value, end):
    if end is None:
        with pytest.raises(ValueError, match=name):
            outcome(wp.TorchOptimizer, **{name: value})
        return
    assert outcome(wp.TorchOptimizer, **{name: value}) == end
    if name in inspect.signature(torch.optim.LBFGS).parameters:
        assert outcome(torch.optim.LBFGS, **{name: value}) == end


def test_a_groups_own_settings_are_honoured_or_refused():
    x, y = point(), point()
    optimizer = wp.TorchOptimizer([{"params": [x], "lr": 0}, {"params": [y]}], max_iter=99)
    steps(optimizer, lambda: bowl(x) + bowl(y))
    assert torch.equal(x, point()) and torch.allclose(y, TARGET)
    optimizer.param_groups[0]["lr"] = 1
    steps(optimizer, lambda: bowl(x) + bowl(y))
    assert torch.allclose(x, TARGET, atol=1e-5)
    for name, value in {"max_iter": 3, "maximize": True, "weight_decay": 0.1}.items():
        with pytest.raises(ValueError, match=name):
            wp.TorchOptimizer([{"params": [x]}, {"params": [y], name: value}])


@pytest.mark.parametrize(
    ("lower", "upper", "want"),
    [
        (0, 1, [1, 0.2, 0]),
        (1, None, [3, 1, 1]),
        (torch.tensor([0, 0.4, -2.0]), torch.tensor([2, 9, 0.6]), [2, 0.4, -2]),
    ],
)
@pytest.mark.parametrize("kind", [torch.float32, torch.float64])
def test_a_closure_that_clamps_reaches_the_minimum_within_its_bounds(lower, upper, want, kind):
    x, free = torch.full((3,), 0.5, dtype=kind, requires_grad=True), point()

    def loss():
        x.data.clamp_(lower, upper)
        return bowl(x) + (free - x).square().sum()

    optimizer = wp.TorchOptimizer([free, x])
    steps(optimizer, loss, 5)
    np.testing.assert_allclose([x.detach(), free.detach()], [want, want], atol=5e-3)
    lower, upper = -9, 9
    steps(optimizer, loss, 5)
    np.testing.assert_allclose(x.detach(), TARGET, atol=2e-2)


@pytest.mark.parametrize(
    "change", [lambda x: x.div_(x.norm()), lambda x: x.mul_(0.9), torch.round_]
)
def test_a_closure_that_changes_its_tensors_otherwise_is_refused(change):
    x = point()
    with pytest.raises(ValueError, match="closure changes"):
        steps(wp.TorchOptimizer([x]), lambda: (change(x.data), bowl(x))[1])
    assert torch.equal(x, point())


ROWS = torch.from_numpy(np.random.default_rng(0).normal(size=(256, 4))).float()


def train(module, loss=None, **keywords):
    summed = lambda start, stop: module(ROWS[start:stop]).square().sum()  # noqa: E731
    objective = wp.TorchObjective(module, loss or summed)
    call = {"method": "adam", "max_epochs": 1, "evaluators": 1} | keywords
    return wp.minimize(objective, objective.x0, rows=len(ROWS), **call)


class Counting(nn.Linear):
    def __init__(self):
        super().__init__(4, 4)
        self.register_buffer("seen", torch.zeros(()))

    def forward(self, rows):
        self.seen += len(rows) * self.training
        return super().forward(rows)


class Dropping(nn.Linear):
    def forward(self, rows):
        return functional.dropout(super().forward(rows), 0.2, self.training)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.BatchNorm1d(4), "batch norm"),
        (lambda: nn.Dropout(0.1), "dropout"),
        (lambda: nn.TransformerEncoderLayer(4, 1, 4).self_attn, "dropout"),
        (lambda: Dropping(4, 4), "dropout"),
        (Counting, "buffer '1.seen'"),
    ],
)
def test_a_module_that_would_train_wrongly_is_refused_until_it_is_frozen(make, words):
    module = nn.Sequential(nn.Linear(4, 4), make())
    before = {name: value.clone() for name, value in module.state_dict().items()}
    with pytest.raises(ValueError, match=words):
        train(module)
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    if not isinstance(module[1], nn.MultiheadAttention):
        assert train(module.eval()).nit == 1


def test_dropout_that_is_turned_on_later_is_refused_and_a_rate_of_0_is_not():
    module = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0), nn.Dropout(0.5).eval())
    objective = wp.TorchObjective(module, lambda: module(ROWS).square().sum())
    objective(objective.x0)
    module.train()
    with pytest.raises(ValueError, match="Dropout '2'"):
        objective(objective.x0)


@pytest.mark.parametrize("method", ["adam", "lbfgs"])
def test_a_loss_that_is_no_sum_over_rows_is_refused(method):
    module = nn.Linear(4, 1)
    objective = wp.TorchObjective(module, lambda a, b: module(ROWS[a:b]).square().mean())
    with pytest.raises(ValueError, match="must be a sum"):
        wp.minimize(objective, objective.x0, rows=len(ROWS), method=method, evaluators=1)


def test_a_random_loss_draws_afresh_for_each_call_and_alike_in_any_process():
    module, draws = nn.Linear(4, 1), []

    def loss(start, stop):
        draws.append(torch.rand(()).item())
        return (module(ROWS[start:stop]) - draws[-1]).square().sum()

    start = {name: value.clone() for name, value in module.state_dict().items()}
    alone = train(module, loss, batch_size=32)
    assert len(set(draws)) > 64
    module.load_state_dict(start)
    shared = train(module, loss, batch_size=32, evaluators=2)
    np.testing.assert_array_equal(shared.x, alone.x)


def test_rows_that_are_sorted_by_class_train_as_well_as_shuffled_ones():
    random = np.random.default_rng(0)
    labels = torch.arange(4).repeat_interleave(256)
    rows = torch.from_numpy(random.normal(size=(1024, 4))).float() + functional.one_hot(labels)

    def loss_after(order):
        torch.manual_seed(0)
        module, x, y = nn.Linear(4, 4), rows[order], labels[order]
        objective = wp.TorchObjective(
            module, lambda a, b: functional.cross_entropy(module(x[a:b]), y[a:b], reduction="sum")
        )
        call = {"method": "sgd", "learning_rate": 1, "max_epochs": 3, "evaluators": 1}
        return wp.minimize(objective, objective.x0, rows=1024, **call).fun

    assert loss_after(np.arange(1024)) < 1.02 * loss_after(random.permutation(1024))


def test_a_small_term_that_every_call_adds_is_refused():
    torch.manual_seed(0)
    module, x = torch.nn.Linear(3, 1), torch.randn(64, 3)

    def loss(start, stop):
        return (module(x[start:stop]) - 100).square().sum() + module.weight.square().sum()

    objective = wp.TorchObjective(module, loss)
    with pytest.raises(ValueError, match="for no rows at all"):
        wp.minimize(objective, objective.x0, rows=64, evaluators=1)
