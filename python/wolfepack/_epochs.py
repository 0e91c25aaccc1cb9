"""Fits a network in one run, or in one for each epoch where scikit-learn acts between them."""

import sys
import zlib
from dataclasses import dataclass, replace
from math import inf
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from . import _core
from ._estimator import Array, Rows, log, weights_of
from ._messages import report
from ._network import UNNAMED_SOLVER, Network
from ._options import check_choice

_LEAST_ADAPTIVE_RATE = 1e-6


@dataclass(frozen=True)
class _Plateau:
    """Follows a score of which more is better."""

    best: float = -inf
    waited: int = 0
    # What learning_rate="adaptive" has left of the first rate.
    share_of_rate: float = 1


class _SolverState(NamedTuple):
    # The form of the rows and a checksum of the weights, for which alone the state holds.
    origin: tuple[str, bool, int]
    continuation: Any


class SteppedNetwork(Network):
    _plateau = _Plateau()
    _solver_state: _SolverState | None = None

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if own := self._solver_state:
            state["_solver_state"] = (own.origin, own.continuation.save())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if saved := state.get("_solver_state"):
            self._solver_state = _SolverState(saved[0], _core.Continuation.load(saved[1]))

    def _score_of(self, outputs: Array, rows: Rows) -> float:
        raise NotImplementedError

    def _strata(self, rows: Rows) -> Array | None:
        """What the rows that are held out should have their share of."""
        return None

    def _takes_batches(self) -> bool:
        # A release took Adam's steps under "lbfgs", which was its default.
        if self.solver == "lbfgs" and not self._is_released:
            raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'")
        return True

    def _checked_rows(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> Rows:
        check_choice("solver", self.solver, ("lbfgs", "adam", "sgd"))
        if self.max_iter is None or np.ndim(self.alpha):
            raise ValueError("a network takes one number for max_iter, and one for alpha")
        checks.setdefault("reset", not (self.warm_start and hasattr(self, "coefs_")))
        rows = super()._checked_rows(X, y, sample_weight, **checks)
        self._begin(rows, goes_on=not checks["reset"])
        return rows

    def _seed(self, random: np.random.RandomState) -> int:
        state = self.random_state
        return int(state if isinstance(state, Integral) else random.randint(2**31))

    def _origin(self, rows: Rows) -> tuple[str, bool, int]:
        checksum = 0
        for values in self._weights().values():
            checksum = zlib.crc32(np.ascontiguousarray(values).data, checksum)
        return rows.X.dtype.name, scipy.sparse.issparse(rows.X), checksum

    def _run(self, rows: Rows, keys: dict[str, Any], **options: Any) -> dict[str, Any]:
        run = super()._run(rows, keys, **options)
        if run["stop_reason"] == "non_finite" and "learning_rate" in keys["stage"][0]:
            # The library's own advice is in a job's keys.
            error = _core.Error(
                f"training diverged; lower learning_rate_init from {self.learning_rate_init:g}, "
                "or scale X and y"
            )
            error.code = "non_finite"
            raise error
        return run

    def _take_over(self, rows: Rows, run: dict[str, Any], solver: str) -> None:
        self._set_weights(self._in_precision(weights_of(run), rows.X.dtype))
        self._record(rows, run, solver)
        if solver != "lbfgs":
            self._solver_state = _SolverState(self._origin(rows), run["continuation"])

    def _fit(self, rows: Rows) -> None:
        self._plateau, self._solver_state = _Plateau(), None
        random, job = check_random_state(self.random_state), self._resumed_job()
        solver = self.solver
        if solver is UNNAMED_SOLVER and job.get("stage", [{}])[0].get("optimizer") == "lbfgs":
            solver = "lbfgs"
        if solver == "lbfgs":
            stage = self._full_batch_stage()
        else:
            if not self.coefs_:
                self._draw_weights(rows, random)
            if self.early_stopping or self._is_scheduled():
                return self._fit_by_epochs(rows, random)
            stage = self._stochastic_stage(solver, self.max_iter, self.learning_rate_init)
            if self._patience() < self.max_iter:
                stage["plateau_epochs"] = int(self._patience()) + 1
                stage["plateau_tolerance"] = self.tol * self._averaged_targets(rows)
        keys = self._keys(rows, stage, self._seed(random))
        if job:
            keys = self._as_begun(keys, job, rows)
            if not isinstance(self.random_state, Integral):
                keys["seed"] = job.get("seed", 0)
        run = self._train(rows, keys, self._weights())
        self._take_over(rows, run, solver)
        if self.early_stopping:
            self._record_validation([-each["validation_loss"] for each in run["records"][1:]])

    def _take_epoch(self, rows: Rows, seed: int, *, has_new_rows: bool) -> dict[str, Any]:
        solver = "adam" if self.solver == "lbfgs" else self.solver
        rate = self.learning_rate_init * self._plateau.share_of_rate
        if solver == "sgd" and self.learning_rate == "invscaling":
            rate /= (self.t_ + 1) ** self.power_t
        stage = self._stochastic_stage(solver, 1, rate)
        # The solver goes on from its own state, unless the caller has changed what that was for.
        state = self._solver_state
        run = self._run(
            rows,
            self._keys(rows, stage, seed + len(self.loss_curve_)),
            start=self._weights(),
            continuation=state.continuation
            if state and state.origin == self._origin(rows)
            else None,
            progress=False,
            on_note=report if has_new_rows else log,
        )
        self._take_over(rows, run, solver)
        # One epoch is not expected to beat a constant prediction.
        for verdict in run["verdicts"]:
            log(verdict)
        if self.verbose:
            print(f"iteration {len(self.loss_curve_)}  objective {self.loss_:.6g}", file=sys.stderr)
        return run

    def _ends_at(self, score: float) -> bool:
        """scikit-learn's rule, under which a plateau may first lower the rate."""
        best, share = self._plateau.best, self._plateau.share_of_rate
        waited = self._plateau.waited + 1 if score < best + self.tol else 0
        self._plateau = _Plateau(max(best, score), waited, share)
        if waited <= self._patience():
            return False
        adapts = self.solver == "sgd" and self.learning_rate == "adaptive"
        if not adapts or self.learning_rate_init * share <= _LEAST_ADAPTIVE_RATE:
            return True
        self._plateau = replace(self._plateau, waited=0, share_of_rate=share / 5)
        return False

    def _split(self, rows: Rows, random: np.random.RandomState) -> tuple[Rows, Rows]:
        share, count = self.validation_fraction, len(rows.labels)
        if share * count <= 1:
            raise ValueError(
                f"early_stopping needs 2 rows to validate on, but validation_fraction={share} "
                f"gives fewer of the {count} sample(s)"
            )
        train, held = train_test_split(
            np.arange(count), test_size=share, random_state=random, stratify=self._strata(rows)
        )
        return rows.part(train), rows.part(held)

    def _fit_by_epochs(self, rows: Rows, random: np.random.RandomState) -> None:
        self._refuse_a_whole_run(
            "under adam or sgd, early_stopping and learning_rate make one for each epoch"
        )
        rows, held = self._split(rows, random) if self.early_stopping else (rows, None)
        seed, scores = self._seed(random), []
        ending = {"stop_reason": "max_epochs", "success": True, "message": "it has run its epochs"}
        for epoch in range(self.max_iter):
            run = self._take_epoch(rows, seed, has_new_rows=epoch == 0)
            scores.append(
                -self.loss_ if held is None else self._score_of(self._forward(held.X), held)
            )
            if held is None or not scores[-1] <= self._plateau.best:
                kept, verdicts = self._weights(), run["verdicts"]
            if self._ends_at(scores[-1]):
                ending["stop_reason"] = "objective_tolerance" if held is None else "early_stopping"
                break
        self._set_weights(kept)
        if held is not None:
            self._record_validation(scores)
        self._conclude(ending | {"verdicts": verdicts})

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, **checks: Any) -> Self:
        with self._fitting():
            self._refuse_a_whole_run("partial_fit makes one for each call")
            if self.early_stopping:
                raise ValueError("partial_fit does not support early_stopping=True")
            rows = self._checked_rows(
                X, y, sample_weight, reset=not hasattr(self, "coefs_"), **checks
            )
            random = check_random_state(self.random_state)
            if not self.coefs_:
                self._draw_weights(rows, random)
            self._take_epoch(rows, self._seed(random), has_new_rows=True)
            self._ends_at(-self.loss_)
        return self
