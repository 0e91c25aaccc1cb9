"""Fast, repeatable training and fitting. docs/python.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._core import Error, InputError
from ._core import version as __version__
from ._glm import GLMResult, glm
from ._launch import serve
from ._model import Model, load, train
from ._options import Result

if TYPE_CHECKING:
    from ._least_squares import curve_fit, least_squares
    from ._linear import (
        ElasticNet,
        GammaRegressor,
        Lasso,
        LinearRegression,
        PoissonRegressor,
        Ridge,
        TweedieRegressor,
    )
    from ._logistic import LogisticRegression, LogisticRegressionCV
    from ._minimize import minimize
    from ._mlp import MLPClassifier, MLPRegressor
    from ._path_search import ElasticNetCV, LassoCV
    from ._paths import enet_path, lasso_path

    # Not in __all__: they need PyTorch.
    from ._torch import TorchObjective as TorchObjective
    from ._torch_optimizer import TorchOptimizer as TorchOptimizer

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Error",
    "GLMResult",
    "GammaRegressor",
    "InputError",
    "Lasso",
    "LassoCV",
    "LinearRegression",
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
    "curve_fit",
    "enet_path",
    "glm",
    "lasso_path",
    "least_squares",
    "load",
    "minimize",
    "serve",
    "train",
]

# SciPy, scikit-learn and PyTorch take seconds to import, so these wait until they are asked for.
_LAZY = {
    "ElasticNet": "._linear",
    "GammaRegressor": "._linear",
    "Lasso": "._linear",
    "LinearRegression": "._linear",
    "PoissonRegressor": "._linear",
    "Ridge": "._linear",
    "TweedieRegressor": "._linear",
    "ElasticNetCV": "._path_search",
    "LassoCV": "._path_search",
    "enet_path": "._paths",
    "lasso_path": "._paths",
    "LogisticRegression": "._logistic",
    "LogisticRegressionCV": "._logistic",
    "MLPClassifier": "._mlp",
    "MLPRegressor": "._mlp",
    "TorchObjective": "._torch",
    "TorchOptimizer": "._torch_optimizer",
    "curve_fit": "._least_squares",
    "least_squares": "._least_squares",
    "minimize": "._minimize",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'wolfepack' has no attribute {name!r}")
    globals()[name] = found = getattr(import_module(_LAZY[name], __name__), name)
    return found


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAZY})
