"""Exact whole-number arithmetic past int64, and the table that every result here turns into."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import (
    Floats,
    InputError,
    Values,
    common_shape,
    exact_product,
    number,
    spread,
)

Counts: TypeAlias = NDArray[Any]
"""Whole numbers: int64 where that holds them, Python integers beyond."""


def exact_sum(*terms: Counts) -> Counts:
    bound = sum(int(np.abs(np.atleast_1d(term)).max(initial=0)) for term in terms)
    kind = np.int64 if bound < 2**63 else object
    return np.asarray(sum(term.astype(kind, copy=False) for term in terms), dtype=kind)


def exact_multiple(count: Counts, *factors: ArrayLike) -> Counts:
    """`exact_product`, where the first factor may already be past int64."""
    rest = exact_product(*factors)
    bound = int(count.max(initial=1)) * int(rest.max(initial=1))
    kind = np.int64 if bound < 2**63 and object not in (count.dtype, rest.dtype) else object
    # The ufunc makes Python integers a buffer at a time, twice as fast as converting them all.
    return np.asarray(np.multiply(count, rest, dtype=kind), dtype=kind)


def cycles_to_ns(cycles: Floats, clock_mhz: ArrayLike) -> Values:
    clock = number("clock_mhz", clock_mhz, 1e-3, 1e6)
    return spread(cycles * 1e3 / clock, common_shape(cycles=cycles, clock_mhz=clock))


def table(result: object, columns: Sequence[str]) -> pd.DataFrame:
    """The named attributes of a result, one row for each case."""
    series = {}
    for name in columns:
        values = np.ravel(getattr(result, name))
        # Stating the type stops pandas from trying to narrow very large integers.
        series[name] = pd.Series(values, dtype=object) if values.dtype == object else values
    return pd.DataFrame(series)


def require_one_case(what: str, shape: tuple[int, ...]) -> None:
    if shape:
        raise InputError(f"{what} needs one value for each input; got arrays of shape {shape}")
