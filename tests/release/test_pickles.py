"""The package loads a release's pickles, and can go on from them."""

import pickle
import shutil
from pathlib import Path

import progress
import pytest
from builds import HERE
from jobs import COMPARABLE, OPTIMUM
from numpy.testing import assert_allclose, assert_equal
from pickles import ESTIMATORS, MODELS, bowl, data_of, outputs
from sklearn.base import clone

pytestmark = [
    pytest.mark.usefixtures("current_package"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.fixture(scope="module")
def saved(released, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pickles")
    released.python(HERE / "pickles.py", folder)
    return folder


def load(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def assert_rounding(found, expected):
    assert_allclose(found, expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator(saved, name):
    estimator, facts = load(saved, name)
    X, y = data_of(name)
    assert_rounding(outputs(estimator, X), facts["outputs"])
    if hasattr(estimator, "classes_"):
        assert_equal(estimator.predict(X), facts["predictions"])
    # These fail if an argument has been added that an old pickle lacks.
    assert facts["arguments"].items() <= estimator.get_params().items()
    assert repr(clone(estimator)) == repr(estimator)
    score = estimator.score(X, y)
    assert estimator.set_params(warm_start=True).fit(X, y).score(X, y) > score - 0.05


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_resumes(released, saved, name):
    estimator, facts = load(saved, f"{name}-stopped")
    stopped = saved / f"{name}-stopped"
    resumed = shutil.copytree(stopped, Path("resumed"))
    estimator.set_params(**facts, out=resumed, resume=True).fit(*data_of(name))
    slack = OPTIMUM if name.startswith("logistic") else COMPARABLE
    progress.check_resumed(released, stopped, saved / f"{name}-reference", resumed, slack)


@pytest.mark.parametrize("name", MODELS)
def test_result_and_model(saved, name):
    result, facts = load(saved, name)
    assert {key: getattr(result, key) for key in facts["fields"]} == facts["fields"]
    for model in (result.model, pickle.loads(pickle.dumps(result.model))):
        assert_equal(model.classes, facts["classes"])
        assert_rounding(outputs(model, facts["data"]), facts["outputs"])
        for key, expected in facts["weights"].items():
            assert_rounding(model.weights()[key], expected)


def test_minimum(saved, current_package):
    result, facts = load(saved, "minimum")
    assert_equal({key: getattr(result, key) for key in facts}, facts)
    assert current_package.minimize(bowl, result.x).success
