"""Searches ask for the same GEMM, or the same load, many times over. Each is worked out once."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray


def distinct(*columns: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For arrays that broadcast together: one flat position for each distinct set of their values,
    and in the arrays' own shape, which of those sets each element has.
    """
    shape = np.broadcast_shapes(*map(np.shape, columns))
    which = np.zeros(shape, np.intp)
    for values in columns:
        codes, known = pd.factorize(np.ravel(values))
        combined = which * len(known) + codes.reshape(np.shape(values))
        which = pd.factorize(combined.ravel())[0].reshape(shape)
    positions = np.empty(which.max(initial=-1) + 1, np.intp)
    positions[which.ravel()] = np.arange(which.size)
    return positions, which
