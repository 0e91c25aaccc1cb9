"""A linear model's objective and its minimum, in float64 and without wolfepack.

The method is Newton's, on centred columns. It factors the Hessian's square root, which is
conditioned no worse than the data. An L1 penalty becomes a logarithmic barrier, whose duality gap
is known. A minimum is returned only if that gap and the Newton decrement are both negligible.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit, log_softmax, softmax

ACCURACY = 1e-7


class UnsolvedError(Exception):
    """The reference could not prove that it had reached the minimum."""


@dataclass(frozen=True)
class Problem:
    x: np.ndarray | sparse.csr_matrix
    y: np.ndarray
    loss: str
    l2: float = 0.0
    l1: float = 0.0
    intercept: bool = True
    row_weights: np.ndarray | None = None

    @cached_property
    def outputs(self):
        return int(self.y.max()) + 1 if self.loss == "cross_entropy" and self.y.max() > 1 else 1

    @cached_property
    def shares(self):
        weights = np.ones(len(self.y)) if self.row_weights is None else self.row_weights
        return weights / weights.sum()

    @cached_property
    def centre(self):
        if self.intercept and not sparse.issparse(self.x):
            return np.median(self.x, axis=0)
        return np.zeros(self.x.shape[1])

    @cached_property
    def centred(self):
        return self.x if sparse.issparse(self.x) else self.x - self.centre

    def mean_loss(self, z):
        y = self.y[:, None]
        if self.outputs > 1:
            losses = -np.take_along_axis(log_softmax(z, axis=1), y, axis=1)
        elif self.loss == "cross_entropy":
            losses = np.logaddexp(0, (1 - 2 * y) * z)
        elif self.loss == "poisson":
            losses = np.exp(np.minimum(z, 300)) - y * z
        else:
            size = abs(z - y)
            inner = np.minimum(size, 1) if self.loss == "huber" else size
            losses = inner * (size - inner / 2)
        return float(self.shares @ losses[:, 0])

    def derivatives(self, z):
        """The mean loss's slopes by z, and for each row an R such that R'R is its curvature."""
        y, shares = self.y[:, None], self.shares[:, None]
        if self.outputs > 1:
            p, eye = softmax(z, axis=1), np.eye(self.outputs)
            roots = np.sqrt(shares * p)[:, :, None] * (eye - p[:, None, :])
            return shares * (p - eye[self.y]), roots
        if self.loss == "cross_entropy":
            slopes, bends = expit(z) - y, expit(z) * expit(-z)
        elif self.loss == "poisson":
            bends = np.exp(np.minimum(z, 300))
            slopes = bends - y
        elif self.loss == "huber":
            # A trace of curvature on the straight parts keeps every direction in the step.
            slopes, bends = np.clip(z - y, -1, 1), np.where(abs(z - y) <= 1, 1, 1e-6)
        else:
            slopes, bends = z - y, np.ones_like(z)
        return shares * slopes, np.sqrt(shares * bends)[:, :, None]

    def penalty(self, weights):
        return float(self.l2 / 2 * (weights**2).sum() + self.l1 * abs(weights).sum())

    def objective(self, weights, bias):
        """Of weights with a row per output. The bias is refitted, from where it is."""
        weights, bias = np.asarray(weights, np.float64), np.asarray(bias, np.float64)
        z = self.centred @ weights.T
        if self.intercept:
            ones = np.ones((len(z), 1))
            start = (bias + weights @ self.centre)[None]
            z = z + _newton(replace(self, l2=0, l1=0), ones, z, start, 0, 1e-12)[0]
        else:
            z = z + bias
        return self.mean_loss(z) + self.penalty(weights)

    def minimum(self):
        """The least objective, with its weights and bias."""
        design, features = self.centred, self.x.shape[1]
        if self.intercept:
            parts = [design, np.ones((len(self.y), 1))]
            design = sparse.hstack(parts, "csr") if sparse.issparse(design) else np.hstack(parts)
        point = np.zeros((design.shape[1], self.outputs))
        if self.intercept and self.loss in ("squared", "huber"):
            point[-1] = np.median(self.y)

        def value():
            return self.mean_loss(design @ point) + self.penalty(point[:features])

        bounds = 2 * features * self.outputs
        barrier = abs(value()) / bounds if self.l1 else 0
        while bounds * barrier > ACCURACY / 2 * abs(value()):
            point, _ = _newton(self, design, 0, point, barrier, 1e-9)
            barrier /= 10
        point, decrement = _newton(self, design, 0, point, barrier, 1e-13)
        if not decrement + bounds * barrier <= ACCURACY * abs(value()):
            raise UnsolvedError(f"the decrement is {decrement:.1e} at an objective of {value()}")
        weights = point[:features].T
        bias = point[-1] - weights @ self.centre if self.intercept else np.zeros(self.outputs)
        return value(), weights, bias


def _newton(problem, design, offset, point, barrier, tolerance):
    """Returns the last point, and its squared Newton decrement."""
    penalised = (np.arange(len(point)) < len(point) - problem.intercept)[:, None]
    l2, l1 = problem.l2 * penalised, problem.l1 * penalised

    def penalty_derivatives(w):
        if not barrier:
            return l2 * w, l2 * np.ones_like(w)
        # Of the least l1 u - barrier log(u^2 - w^2) over u.
        root = np.hypot(barrier, l1 * w)
        ratio = l1**2 / (barrier + root)
        return (l2 + ratio) * w, l2 + ratio * barrier / root

    for _ in range(300):
        z = design @ point + offset
        slopes, roots = problem.derivatives(z)
        pull, diagonal = penalty_derivatives(point)
        gradient = design.T @ slopes + pull
        solve = _solve_wide if sparse.issparse(design) else _solve_tall
        step = -solve(design, roots, diagonal.ravel(), gradient.ravel()).reshape(point.shape)
        decrement = abs(np.vdot(gradient, step))
        if decrement <= tolerance * abs(problem.mean_loss(z) + problem.penalty(point * penalised)):
            break

        def slope(t, z=z, change=design @ step, point=point, step=step):
            by_loss = np.vdot(problem.derivatives(z + t * change)[0], change)
            return by_loss + np.vdot(penalty_derivatives(point + t * step)[0], step)

        length = _line_minimum(slope, decrement)
        if not length:
            break
        point = point + length * step
    return point, decrement


def _line_minimum(slope, descent):
    """Bisects on the slope, which rounding harms far less than it does the value."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(200):
        found = slope(length)
        if -0.1 * descent <= found <= 1e-3 * descent:
            return length
        low, high = (length, high) if found < 0 else (low, length)
        length = min(2 * length, (low + high) / 2)
    return low


def _solve_tall(design, roots, diagonal, gradient):
    root = np.einsum("nj,nab->najb", design, roots).reshape(-1, len(gradient))
    root = np.vstack([root, np.diag(np.sqrt(diagonal))])
    norms = np.linalg.norm(root, axis=0)
    norms[norms == 0] = 1
    _, sizes, axes = linalg.svd(np.linalg.qr(root / norms, "r"), lapack_driver="gesvd")
    # What is dropped is exact dependence, as among categories and the bias.
    kept = sizes > 1e-12 * sizes[0]
    return axes[kept].T @ (axes[kept] @ (gradient / norms) / sizes[kept] ** 2) / norms


def _solve_wide(design, roots, diagonal, gradient):
    """Woodbury's identity, with a floor under the diagonal that keeps it stable."""
    rows = np.arange(len(roots) + 1)
    blocks = sparse.bsr_matrix((roots, rows[:-1], rows)).tocsr()
    root = blocks @ sparse.kron(design, sparse.eye(roots.shape[1]), "csr")
    diagonal = np.maximum(diagonal, 1e-9 * np.asarray(root.power(2).sum(axis=0)).ravel())
    inner = (root @ sparse.diags(1 / diagonal) @ root.T).toarray() + np.eye(root.shape[0])
    factor = linalg.cho_factor(inner)

    def solve(right):
        return (right - root.T @ linalg.cho_solve(factor, root @ (right / diagonal))) / diagonal

    step = solve(gradient)
    return step + solve(gradient - root.T @ (root @ step) - diagonal * step)
