"""PyTorch's modules as objectives, and our methods as its optimiser."""

import copy
import io
import warnings

import numpy as np
import pytest
import wolfepack as wp

torch = pytest.importorskip("torch")

ROWS = torch.from_numpy(np.random.default_rng(0).normal(size=(50, 3)))
TARGETS = ROWS @ torch.tensor([1.0, -2, 3]).double() + 4


def network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(1, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
    return torch.nn.Sequential(*layers).double()


def closure_of(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return closure


def sine_loss(net, x=ROWS[:, :1]):
    return (net(x) - torch.sin(x)).square().mean()


def test_a_module_is_an_objective_and_a_tensor_outside_it_is_named_or_warned_of():
    line = torch.nn.Linear(3, 1, bias=False).double()
    bias = torch.zeros((), dtype=torch.float64, requires_grad=True)

    def loss(start, stop):
        return (line(ROWS[start:stop])[:, 0] + bias - TARGETS[start:stop]).square().sum()

    forgetful = wp.TorchObjective(line, loss)
    with pytest.warns(UserWarning, match=r"shape \(\) .* not trained"):
        wp.minimize(forgetful, forgetful.x0, rows=50)
    objective = wp.TorchObjective(line, loss, [bias])
    objective.load(wp.minimize(objective, objective.x0, rows=50, method="ssbroyden").x)
    np.testing.assert_allclose(objective.x0, [1, -2, 3, 4], atol=1e-7)


def test_points_that_the_loss_differentiates_by_are_not_warned_of():
    net, points = network(), ROWS[:, :1].clone().requires_grad_()

    def loss(start, stop):
        x = points[start:stop]
        return torch.autograd.grad(net(x).sum(), x, create_graph=True)[0].square().sum()

    objective = wp.TorchObjective(net, loss)
    with warnings.catch_warnings(action="error"):
        assert objective(objective.x0, 0, 9)[0] > 0


@pytest.mark.parametrize("method", ["lbfgs", "bfgs", "ssbroyden"])
def test_steps_keep_their_curvature_also_through_a_saved_state(method):
    def trained(between):
        net = network()
        optimizer = wp.TorchOptimizer(net.parameters(), method=method, max_iter=5)
        for _ in range(30):
            optimizer.step(closure_of(optimizer, lambda: sine_loss(net)))
            optimizer = between(
                optimizer, wp.TorchOptimizer(net.parameters(), method=method, max_iter=5)
            )
        return sine_loss(net).item()

    def through_a_file(old, new):
        file = io.BytesIO()
        torch.save(old.state_dict(), file)
        new.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
        return new

    kept = trained(lambda old, _: old)
    assert trained(through_a_file) == kept
    assert trained(lambda _, new: new) > 3 * kept


def test_an_inverse_problem_with_points_that_are_drawn_in_the_closure():
    net, rate = network(), torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
    times = torch.linspace(0, 1, 6, dtype=torch.float64)[:, None]

    def loss():
        t = torch.rand(64, 1, dtype=torch.float64, requires_grad=True)
        u = net(t)
        law = torch.autograd.grad(u.sum(), t, create_graph=True)[0] + rate * u
        return law.square().mean() + (net(times) - torch.exp(-2 * times)).square().mean()

    groups = [{"params": net.parameters()}, {"params": [rate]}]
    optimizer = wp.TorchOptimizer(groups, method="ssbroyden", max_iter=40)
    assert isinstance(optimizer, torch.optim.Optimizer)
    for _ in range(8):
        optimizer.step(closure_of(optimizer, loss))
    assert rate.item() == pytest.approx(2, abs=1e-3)


def test_it_starts_where_the_tensors_are_and_says_why_it_stopped():
    x = torch.zeros(2, dtype=torch.complex64, requires_grad=True)
    optimizer = wp.TorchOptimizer([x], lr=1, line_search_fn="strong_wolfe", max_iter=50)
    closure = closure_of(optimizer, lambda: (x - 1j).abs().square().sum())
    assert optimizer.step(closure).item() == 2
    assert optimizer.success and optimizer.stop_reason in ("gradient_tolerance", "precision_limit")
    with torch.no_grad():
        x += 3
    assert optimizer.step(closure).item() == pytest.approx(18)
    assert copy.deepcopy(optimizer).state_dict()["curvature"] is not None
    with pytest.warns(UserWarning, match="non_finite"):
        optimizer.step(closure_of(optimizer, lambda: x.real.sum() * torch.nan))
    np.testing.assert_allclose(x.detach(), [1j, 1j], atol=1e-5)
    with pytest.raises(ValueError, match="backward"):
        optimizer.step(lambda: x.real.sum())
    with pytest.raises(ValueError, match="damaged"):
        optimizer.load_state_dict(optimizer.state_dict() | {"curvature": torch.ones(99).byte()})
