"""One convolution, lowered to a GEMM by im2col."""

from dataclasses import dataclass, fields

from majestic._checks import refusal
from majestic.workload.gemm import Gemm, one_whole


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

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            low = 0 if name == "padding" else 1
            object.__setattr__(self, name, one_whole(name, getattr(self, name), low))
        for side in ("height", "width"):
            padded, extent = getattr(self, side) + 2 * self.padding, getattr(self, f"filter_{side}")
            if extent > padded:
                raise refusal(f"filter_{side}", f"at most the padded {side}, {padded:,}", extent)

    @property
    def out_height(self) -> int:
        return self._positions(self.height, self.filter_height)

    @property
    def out_width(self) -> int:
        return self._positions(self.width, self.filter_width)

    @property
    def input_elements(self) -> int:
        """Without the padding, which is never stored."""
        return self.batch * self.height * self.width * self.channels

    @property
    def im2col_elements(self) -> int:
        return self._patches * self._patch_elements

    @property
    def blowup(self) -> float:
        """The im2col matrix over the input. Below 1 where the stride skips pixels."""
        return self.im2col_elements / self.input_elements

    def gemm(self) -> Gemm:
        """A has a row per patch and B a column per filter."""
        return Gemm("convolution", self._patches, self._patch_elements, self.filters)

    @property
    def _patches(self) -> int:
        return self.batch * self.out_height * self.out_width

    @property
    def _patch_elements(self) -> int:
        return self.filter_height * self.filter_width * self.channels

    def _positions(self, side: int, extent: int) -> int:
        return (side + 2 * self.padding - extent) // self.stride + 1
