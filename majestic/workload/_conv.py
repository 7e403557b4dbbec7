"""One convolution, lowered to a GEMM by im2col."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

from majestic.core.checks import one_whole, refusal
from majestic.workload.gemm import Gemm


def positions(side: int, extent: int, stride: int, padding: int, dilation: int) -> int:
    """The outputs along one axis. A last, partial step does not count."""
    return (side + 2 * padding - dilation * (extent - 1) - 1) // stride + 1


def conv_sizes(
    places: int, weight: Sequence[int], groups: int, *, transposed: bool = False
) -> tuple[int, int, int, int]:
    """m, k, n and count, for weights shaped as PyTorch and ONNX have them: a GEMM a group.

    `places` counts the output's pixels over the batch; for a transposed convolution, the input's.
    """
    per_group, rest = weight[0] // groups, math.prod(weight[1:])
    return (places, per_group, rest, groups) if transposed else (places, rest, per_group, groups)


@dataclass(frozen=True)
class Conv:
    """`filters` filters over `batch` images. `padding` zeros are added on each of four sides."""

    height: int
    width: int
    channels: int
    filters: int
    filter_height: int
    filter_width: int
    stride: int = 1
    padding: int = 0
    batch: int = 1
    groups: int = 1
    dilation: int = 1

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            low = 0 if name == "padding" else 1
            object.__setattr__(self, name, one_whole(name, getattr(self, name), low))
        for side in ("height", "width"):
            if getattr(self, f"out_{side}") < 1:
                padded, name = getattr(self, side) + 2 * self.padding, f"filter_{side}"
                dilated = ", once dilated" if self.dilation > 1 else ""
                requirement = f"at most the padded {side}, {padded:,}{dilated}"
                raise refusal(name, requirement, getattr(self, name))
        check_groups(self.groups, self.channels, self.filters)

    @property
    def out_height(self) -> int:
        return positions(self.height, self.filter_height, self.stride, self.padding, self.dilation)

    @property
    def out_width(self) -> int:
        return positions(self.width, self.filter_width, self.stride, self.padding, self.dilation)

    @property
    def input_elements(self) -> int:
        """Without the padding, which is never stored."""
        return self.batch * self.height * self.width * self.channels

    @property
    def im2col_elements(self) -> int:
        return self._patches * self.filter_height * self.filter_width * self.channels

    @property
    def blowup(self) -> float:
        """The im2col matrix over the input. Below 1 where the stride skips pixels."""
        return self.im2col_elements / self.input_elements

    def gemm(self) -> Gemm:
        """A has a row per patch and B a column per filter."""
        weight = self.filters, self.channels // self.groups, self.filter_height, self.filter_width
        return Gemm("convolution", *conv_sizes(self._patches, weight, self.groups))

    @property
    def _patches(self) -> int:
        return self.batch * self.out_height * self.out_width


def check_groups(groups: int, channels: int, filters: int) -> None:
    if channels % groups or filters % groups:
        requirement = f"a divisor of the {channels:,} channels and the {filters:,} filters"
        raise refusal("groups", requirement, groups)
