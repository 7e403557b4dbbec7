"""A convolution's sizes, and the counts that hold under any dataflow."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from majestic.array._counts import Counts, exact_multiple, exact_sum
from majestic.core.checks import common_shape, exact_product, refusal

Sizes: TypeAlias = NDArray[np.int64]
"""Whole numbers of at most 10⁹, or products of two of them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution:
    """The zeros that pad an input count as values, since they are multiplied like any other."""

    filter_rows: Sizes
    filter_cols: Sizes
    output_rows: Sizes
    output_cols: Sizes
    channels: Sizes
    """Those that one filter sees."""
    filters: Sizes
    batch: Sizes
    stride: Sizes
    dilation: Sizes
    groups: Sizes

    def __post_init__(self) -> None:
        common_shape(**vars(self))
        uneven = np.asarray(self.filters % self.groups != 0)
        if uneven.any():
            groups = np.broadcast_to(self.groups, uneven.shape)[uneven].flat[0]
            raise refusal("groups", "a divisor of the filters", groups)

    def inputs_touched(self, *, taps: Sizes, outputs: Sizes) -> Sizes:
        """Along one axis, the distinct values of tap × dilation + output × stride."""
        common = np.gcd(self.stride, self.dilation)
        # A pair repeats the input of the pair so many taps back and so many outputs on.
        taps_back, outputs_on = self.stride // common, self.dilation // common
        repeats = np.maximum(taps - taps_back, 0) * np.maximum(outputs - outputs_on, 0)
        return np.asarray(taps * outputs - repeats)

    @property
    def sets(self) -> Counts:
        """Each convolves one channel of one image with one filter."""
        return exact_product(self.channels, self.filters, self.batch)

    @property
    def macs(self) -> Counts:
        return exact_multiple(
            self.sets, self.filter_rows, self.filter_cols, self.output_rows, self.output_cols
        )

    @property
    def outputs(self) -> Counts:
        return exact_product(self.batch, self.filters, self.output_rows, self.output_cols)

    @property
    def values(self) -> Counts:
        """The inputs that are used, the weights and the outputs: what DRAM must move at least."""
        input_rows = self.inputs_touched(taps=self.filter_rows, outputs=self.output_rows)
        input_cols = self.inputs_touched(taps=self.filter_cols, outputs=self.output_cols)
        inputs = exact_product(self.batch, self.groups, self.channels, input_rows, input_cols)
        weights = exact_product(self.filters, self.channels, self.filter_rows, self.filter_cols)
        return exact_sum(inputs, weights, self.outputs)
