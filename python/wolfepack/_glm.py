"""Generalised linear models by a formula. docs/formulas.md is the manual."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from math import isinf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._messages import keywords
from ._model import Model, place, run_training
from ._options import RUN_OPTIONS, Result, check_known

# The job's keys that are keywords here.
_KEYWORDS = {"data.weight": "weights", "data.cluster": "vcov"} | {
    key: key.partition(".")[2]
    for key in ("data.offset", "data.exposure", "model.vcov", "model.l2", "model.l1")
}
_NUMBERS = {
    "llf": "log_likelihood",
    "aic": "aic",
    "deviance": "deviance",
    "null_deviance": "null_deviance",
    "scale": "scale",
    "dispersion": "dispersion",
    "alpha": "alpha",
    "df_resid": "residual_degrees",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text, and shows as a table in a notebook."""

    text: str
    html: str

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        return self.html


@dataclass(frozen=True)
class WaldTest:
    """An F test, or a chi-squared one if `df_denom` is None."""

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float | None


class GLMResult:
    """A formula's model, under statsmodels' names. `GLMResult(wp.load(path))` opens a saved one."""

    llf: float
    aic: float
    deviance: float
    null_deviance: float
    scale: float
    dispersion: float
    alpha: float
    df_resid: float

    def __init__(self, model: Model, run: Result | None = None) -> None:
        self.model, self.run = model, run
        self._summary = model._trained.summary()
        rows = self._summary.coefficients()
        self._names = [row[0] for row in rows]
        self._values = np.array([row[1:] for row in rows], float).reshape(-1, 4)
        self.params, self.bse, self.tvalues, self.pvalues = map(self._by_name, self._values.T)
        self.nobs = int(self._summary.rows)
        for ours, theirs in _NUMBERS.items():
            setattr(self, ours, getattr(self._summary, theirs))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.run)

    def _by_name(self, values: NDArray[Any], columns: Sequence[object] = ()) -> Any:
        """A pandas Series or frame. Without pandas it is a dict, by column and then by name."""
        if find_spec("pandas"):
            pandas = import_module("pandas")
            if values.ndim == 1:
                return pandas.Series(values, self._names, copy=True)
            return pandas.DataFrame(values, self._names, columns)
        if values.ndim == 1:
            return dict(zip(self._names, values.tolist(), strict=True))
        return dict(zip(columns, map(self._by_name, values.T), strict=True))

    def summary(self) -> Summary:
        return Summary(self._summary.text(), self._summary.html())

    def conf_int(self, alpha: float = 0.05) -> Any:
        """The lower ends in column 0, and the upper ones in column 1."""
        estimates, reach = (
            self._values[:, 0],
            self._summary.critical_value(alpha) * self._values[:, 1],
        )
        return self._by_name(np.column_stack([estimates - reach, estimates + reach]), [0, 1])

    def cov_params(self) -> Any:
        values = self._summary.covariance()
        if values.size != len(self._names) ** 2:
            raise _core.InputError(
                "the model has no covariance, since it has no errors or over 2,000 coefficients"
            )
        return self._by_name(values.reshape(len(self._names), len(self._names)), self._names)

    def wald_test(self, terms: str | Sequence[str]) -> WaldTest:
        """That all coefficients of a term, or of several, are 0. A coefficient's name will do."""
        names = [terms] if isinstance(terms, str) else list(terms)
        statistic, pvalue, numerator, denominator = self._summary.wald_test(names)
        return WaldTest(
            statistic, pvalue, int(numerator), None if isinf(denominator) else denominator
        )

    def predict(self, data: Any, **spelling: Any) -> NDArray[Any]:
        """Each row's mean. It is NaN for a row with a missing cell."""
        return self.model.predict(data, **spelling)


def _errors(vcov: object) -> dict[str, object]:
    if isinstance(vcov, Mapping) and list(vcov) == ["CRV1"]:
        columns = vcov["CRV1"]
        return {"vcov": "CRV1", "cluster": [columns] if isinstance(columns, str) else columns}
    if isinstance(vcov, str) and vcov.upper() in ("IID", "HC0", "HC1", "HC2", "HC3"):
        return {"vcov": vcov}
    raise _core.InputError(
        f'vcov must be "iid", "HC0" to "HC3" or {{"CRV1": "column"}}, not {vcov!r}'
    )


def glm(
    formula: str,
    data: Any = None,
    family: str = "gaussian",
    *,
    link: str | None = None,
    power: float | None = None,
    weights: str | None = None,
    offset: str | None = None,
    exposure: str | None = None,
    vcov: str | Mapping[str, str | Sequence[str]] = "iid",
    l2: float | None = None,
    l1: float | None = None,
    overrides: Mapping[str, object] | None = None,
    progress: bool = False,
    **options: Any,
) -> GLMResult:
    """Fits a formula to a frame, or to files. `weights`, `offset` and `exposure` name columns.

    `data`, `overrides` and `options` are as for `train`.
    """
    check_known(options, RUN_OPTIONS)
    texts = {"formula": formula, "family": family, "link": link}
    texts |= {"weights": weights, "offset": offset, "exposure": exposure}
    for name, value in texts.items():
        if not isinstance(value, str | None):
            kind = (
                "the name of a column" if name in ("weights", "offset", "exposure") else "a string"
            )
            raise TypeError(f"{name} must be {kind}, not {type(value).__name__}")
    keys = {"model.l2": l2, "model.l1": l1} | dict(overrides or {})
    if data is None and "data.shards" not in keys:
        raise TypeError('glm takes a frame or a path, or overrides={"data.shards": ...}')
    frames = {"frame": place(data, "data", "data.train", keys)}
    job = texts | {"power": power} | _errors(vcov)
    with keywords(_KEYWORDS.get):
        run = run_training(job, keys, frames, options, progress=progress)
    return GLMResult(run.model, run)
