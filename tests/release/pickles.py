"""Pickles estimators, models and results with the package on the path: pickles.py FOLDER"""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import scipy.sparse
from jobs import JOBS

# Each has its class, its arguments, and the form of its rows.
ESTIMATORS = {
    "logistic": ("LogisticRegression", {"class_weight": "balanced"}, np.float64),
    "logistic-l1-sparse": ("LogisticRegression", {"l1_ratio": 0.5}, scipy.sparse.csr_array),
    "classifier": ("MLPClassifier", {"hidden_layer_sizes": (8, 4), "alpha": 3.0}, np.float32),
    "classifier-adam": ("MLPClassifier", {"solver": "adam", "max_iter": 30}, np.float64),
    "regressor": ("MLPRegressor", {"hidden_layer_sizes": (8,), "alpha": 3.0}, np.float64),
}
MODELS = ["table", "text-ngrams", "squared", "dense-npy", "embedding-sgd"]


def data_of(name):
    kind, _, form = ESTIMATORS[name]
    random = np.random.default_rng(4)
    X = random.normal(size=(300, 6))
    X[:, 2] = 0
    y = X[:, 0] - X[:, 1] + random.normal(size=300)
    if kind != "MLPRegressor":
        y = np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]
    return form(X), y


def outputs(model, data):
    has_classes = len(getattr(model, "classes_", getattr(model, "classes", [])))
    return model.predict_proba(data) if has_classes else model.predict(data)


def bowl(x):
    return ((x - 1) ** 2).sum(), 2 * (x - 1)


def main(folder):
    import wolfepack

    def keep(name, thing, **facts):
        """The facts are plain values and arrays, which need no wolfepack to load."""
        (folder / f"{name}.pickle").write_bytes(pickle.dumps((thing, facts)))

    for name, (kind, arguments, _) in ESTIMATORS.items():
        X, y = data_of(name)
        make = getattr(wolfepack, kind)
        fitted = make(**arguments, random_state=0).fit(X, y)
        facts = {"outputs": outputs(fitted, X), "predictions": fitted.predict(X)}
        keep(name, fitted, **facts, arguments=fitted.get_params())

        run = folder / f"{name}-stopped"
        stopped = make(**arguments | {"max_iter": 2}, random_state=0, out=str(run)).fit(X, y)
        keep(f"{name}-stopped", stopped, max_iter=fitted.max_iter)
        run = shutil.copytree(run, folder / f"{name}-reference")
        stopped.set_params(max_iter=fitted.max_iter, out=str(run), resume=True).fit(X, y)

    for name in MODELS:
        (folder / name).mkdir()
        unseen = JOBS[name].write(folder / name)
        data = np.load(unseen) if unseen.suffix == ".npy" else str(unseen)
        result = wolfepack.train(folder / name / "job.toml")
        model = result.model
        facts = {"outputs": outputs(model, data), "weights": model.weights()}
        fields = {key: result[key] for key in ("objective", "stop_reason", "parameters_hash")}
        keep(name, result, **facts, data=data, classes=model.classes, fields=fields)

    result = wolfepack.minimize(bowl, np.zeros(3))
    keep("minimum", result, **{key: result[key] for key in result.keys() - {"continuation"}})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
