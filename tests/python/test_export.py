import json
import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import wolfepack as wp
from scipy.special import softmax

RANDOM = np.random.default_rng(0)
CASES = {
    "dense": (
        RANDOM.normal(3, 2, (60, 5)).astype(np.float32),
        [{"units": 6, "activation": name} for name in ("gelu", "silu", "tanh", "sigmoid")],
    ),
    "conv": (
        RANDOM.integers(0, 256, (60, 9, 8, 3), np.uint8),
        [
            {"type": "conv", "filters": 4, "size": 3, "padding": 1},
            {"type": "max_pool", "size": 2},
            {"type": "dropout"},
            {
                "type": "conv",
                "filters": 2,
                "size": 2,
                "stride": 2,
                "padding": 1,
                "activation": "tanh",
            },
            {"type": "avg_pool", "size": 2, "stride": 1},
        ],
    ),
    "embedding": (RANDOM.integers(0, 30, (60, 4)), [{"type": "embedding", "dim": 5}]),
}


def trained(kind, **overrides):
    rows, layers = CASES[kind]
    np.save("x.npy", rows)
    np.save("y.npy", np.arange(60) % 3 * 10)
    Path("job.toml").write_text("data = { train = 'x.npy', train_labels = 'y.npy' }")
    return wp.train(
        "job.toml",
        {"model.layers": layers, "stage.0.max_iterations": 15} | overrides,
        out="run",
        overwrite=True,
    )


def their_input(kind):
    rows = CASES[kind][0]
    return (rows.transpose(0, 3, 1, 2) / 255).astype(np.float32) if kind == "conv" else rows


@pytest.mark.parametrize("kind", CASES)
def test_onnx_runtime_gives_our_predictions(kind, command):
    trained(kind)
    assert command("export", "run", "a.onnx").returncode == 0
    session = onnxruntime.InferenceSession("a.onnx")
    rows = their_input(kind)
    padded = np.c_[rows, np.full(60, -1)] if kind == "embedding" else rows
    (logits,) = session.run(["logits"], {"input": padded})
    np.testing.assert_allclose(
        softmax(logits, axis=1), wp.load("run").predict_proba(CASES[kind][0]), atol=1e-5
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["0", "10", "20"]


@pytest.mark.parametrize("kind", CASES)
def test_pytorch_gives_our_predictions_from_safetensors(kind):
    torch = pytest.importorskip("torch")
    model = trained(kind).model
    model.save("a.safetensors")
    nn, functions = torch.nn, torch.nn.functional
    layers, after = {
        "dense": (
            [nn.Linear(5, 6), *(nn.Linear(6, 6) for _ in range(3))],
            {0: functions.gelu, 1: functions.silu, 2: torch.tanh, 3: torch.sigmoid},
        ),
        "conv": (
            [
                nn.Conv2d(3, 4, 3, padding=1),
                nn.MaxPool2d(2),
                nn.Identity(),
                nn.Conv2d(4, 2, 2, 2, 1),
                nn.AvgPool2d(2, 1),
            ],
            {0: torch.relu, 3: torch.tanh, 4: nn.Flatten()},
        ),
        "embedding": ([nn.EmbeddingBag(30, 5)], {}),
    }[kind]
    net = nn.ModuleDict(
        {
            "layers": nn.ModuleList(
                [*layers, nn.Linear({"dense": 6, "conv": 8, "embedding": 5}[kind], 3)]
            )
        }
    )
    net.load_state_dict(
        {
            name: torch.from_numpy(array)
            for name, array in safetensors.numpy.load_file("a.safetensors").items()
        }
    )
    values = torch.from_numpy(their_input(kind))
    for n, layer in enumerate(net["layers"]):
        values = after.get(n, nn.Identity())(layer(values))
    np.testing.assert_allclose(
        values.softmax(1).detach(), model.predict_proba(CASES[kind][0]), atol=1e-5
    )


@pytest.mark.parametrize("kind", CASES)
def test_a_job_starts_from_safetensors_that_another_program_wrote(kind):
    first = trained(kind)
    safetensors.numpy.save_file(first.model.weights(), "a.safetensors")
    again = trained(kind, **{"model.start": "a.safetensors", "stage.0.max_evaluations": 1})
    assert again.objective == pytest.approx(first.objective, rel=1e-5)
    Path("a.safetensors").write_bytes(Path("a.safetensors").read_bytes()[:-1])
    with pytest.raises(wp.InputError, match="damaged"):
        trained(kind, **{"model.start": "a.safetensors"})


def test_a_tables_model_is_exported_in_the_files_units(command):
    rows = [(2000 + i % 7, "uv"[i % 2], 0.5 * (i % 7) + 3 * (i % 2)) for i in range(40)]
    Path("t.csv").write_text("year,kind,y\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    command("train", "--data", "t.csv", "--label", "y", "--out", "run")
    model = pickle.loads(pickle.dumps(wp.load("run")))
    model.save("a.onnx")
    features = np.float32([(year, kind == "u", kind == "v") for year, kind, _ in rows])
    (outputs,) = onnxruntime.InferenceSession("a.onnx").run(None, {"input": features})
    np.testing.assert_allclose(outputs[:, 0], model.predict("t.csv"), atol=1e-5)
    assert ".safetensors or .onnx" in command("export", "run", "a.pt").stderr
    frame = pytest.importorskip("pandas").read_csv("t.csv")
    np.testing.assert_array_equal(model.predict(frame[["kind", "year"]]), model.predict("t.csv"))


def test_a_header_that_safetensors_would_not_read_is_refused():
    pd = pytest.importorskip("pandas")
    # The levels are JSON within JSON, where each of these characters takes 7 bytes.
    levels = [first + "\x01" * (100_000_000 // 14) for first in "uv"]
    frame = pd.DataFrame({"kind": pd.Categorical(levels * 2), "y": [0.5, 2.0, 1.0, 2.5]})
    model = wp.train(data=frame, label="y").model
    with pytest.raises(wp.InputError, match=r"allows 100,000,000; save it as a \.wolf file"):
        model.save("a.safetensors")
    assert not list(Path().glob("*safetensors*"))
    model.save("a.wolf")
    np.testing.assert_equal(wp.load("a.wolf").weights(), model.weights())
