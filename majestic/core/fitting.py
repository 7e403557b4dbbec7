"""What every fit to measured times shares: the robust loss, the folds, and the band."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import Floats

FOLDS = 5

Mask: TypeAlias = NDArray[np.bool_]
Progress: TypeAlias = Callable[[float], object]
"""Called with the share of the work that is done, from 0 to 1."""

_BAND_PERCENTILES = (5, 95)


class Solution(NamedTuple):
    unknowns: Floats
    cost: float
    """Half the robust sum of squares, including the penalty that `pull` adds."""
    jacobian: Floats
    """Of the errors and then the penalties, weighted by the loss: JᵀJ is the cost's curvature."""


@contextmanager
def one_thread() -> Iterator[None]:
    """For a whole fit. Its matrices are small, and on a busy machine BLAS's threads stall it."""
    import scipy.optimize  # noqa: F401  # It has its own BLAS, which must be loaded to be limited.
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def solve(
    log_errors: Callable[[Floats], Floats],
    start: Floats,
    bounds: tuple[Floats | float, Floats | float] = (-np.inf, np.inf),
    *,
    jacobian: Callable[[Floats], Floats] | None = None,
    typical: Floats | None = None,
    pull: float | Floats = 0.0,
    scatter: float = 0.03,
    loss: Literal["linear", "soft_l1", "cauchy"] = "soft_l1",
    max_steps: int = 40,
) -> Solution:
    """Robust least squares on `log_errors(unknowns)`, which is log(predicted / measured) by row.

    Errors beyond `scatter` count only linearly, so a few odd rows cannot drag the fit. An unknown
    that is 1 from `typical` (or `start`) costs as much as a row that is off by `pull`, which holds
    it still where the rows say nothing about it.
    """
    from scipy.optimize import least_squares  # Slow to import, and only fitting needs it.

    anchor = start if typical is None else typical

    def residuals(unknowns: Floats) -> Floats:
        return np.concatenate([log_errors(unknowns), pull * (unknowns - anchor)])

    def slopes(unknowns: Floats) -> Floats:
        assert jacobian
        return np.vstack([jacobian(unknowns), pull * np.eye(len(unknowns))])

    result = least_squares(
        residuals,
        start,
        jac=slopes if jacobian else "2-point",
        bounds=bounds,
        loss=loss,
        f_scale=scatter,
        ftol=1e-4,
        max_nfev=max_steps,
    )
    return Solution(result.x, float(result.cost), np.asarray(result.jac))


def folds(groups: ArrayLike, count: int = FOLDS) -> Iterator[Mask]:
    """The rows that each fold holds out. Rows with the same label are in the same fold.

    Such rows are so alike that splitting them would make the fit look better than it is.
    """
    labels, group = np.unique(np.asarray(groups), axis=0, return_inverse=True)
    fold_of = np.random.default_rng(0).permutation(len(labels))[group.ravel()] % count
    return (fold_of == fold for fold in range(min(count, len(labels))))


def held_out(groups: ArrayLike, predict: Callable[[Mask], Floats], count: int = FOLDS) -> Floats:
    """A prediction for every row. `predict(held)` fits the other rows and predicts those held."""
    predicted = np.empty(len(np.asarray(groups)))
    for held in folds(groups, count):
        predicted[held] = predict(held)
    return predicted


class Accuracy(NamedTuple):
    median_error_pct: float
    p90_error_pct: float
    """Both are percentiles of |predicted / measured − 1|."""
    low_ratio: float
    high_ratio: float
    """The band: the 5th and 95th percentile of measured / predicted."""


def accuracy(predicted: ArrayLike, measured: ArrayLike) -> Accuracy:
    ratio = np.asarray(predicted, dtype=float) / np.asarray(measured, dtype=float)
    median, p90 = np.percentile(100 * np.abs(ratio - 1), [50, 90]).tolist()
    low, high = np.percentile(1 / ratio, _BAND_PERCENTILES).tolist()
    return Accuracy(median_error_pct=median, p90_error_pct=p90, low_ratio=low, high_ratio=high)


def rounded(value: float) -> float:
    """Four figures are far finer than any fit's error, and keep files and links short."""
    return float(f"{value:.4g}")
