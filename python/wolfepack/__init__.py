"""Fast, repeatable training with L-BFGS. docs/python.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._core import Error, InputError
from ._core import version as __version__
from ._minimize import minimize, serve
from ._model import Model, load, train
from ._options import Result

if TYPE_CHECKING:
    from ._linear import (
        ElasticNet,
        GammaRegressor,
        Lasso,
        PoissonRegressor,
        Ridge,
        TweedieRegressor,
    )
    from ._logistic import LogisticRegression, LogisticRegressionCV
    from ._mlp import MLPClassifier, MLPRegressor
    from ._torch import TorchObjective as TorchObjective  # Not in __all__: it needs PyTorch.

__all__ = [
    "ElasticNet",
    "Error",
    "GammaRegressor",
    "InputError",
    "Lasso",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "Model",
    "PoissonRegressor",
    "Result",
    "Ridge",
    "TweedieRegressor",
    "__version__",
    "load",
    "minimize",
    "serve",
    "train",
]

# scikit-learn and PyTorch take seconds to import, so these wait until they are asked for.
_LAZY = {
    "ElasticNet": "._linear",
    "GammaRegressor": "._linear",
    "Lasso": "._linear",
    "PoissonRegressor": "._linear",
    "Ridge": "._linear",
    "TweedieRegressor": "._linear",
    "LogisticRegression": "._logistic",
    "LogisticRegressionCV": "._logistic",
    "MLPClassifier": "._mlp",
    "MLPRegressor": "._mlp",
    "TorchObjective": "._torch",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'wolfepack' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY})
