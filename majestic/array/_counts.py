"""Exact whole-number arithmetic past int64."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from majestic.core.checks import exact_product

Counts: TypeAlias = NDArray[Any]
"""Whole numbers: int64 where that holds them, Python integers beyond."""


def ceil_divide(count: Counts, divisor: Counts) -> Counts:
    """Rounded up, with no detour through floats."""
    return -(-count // divisor)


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
