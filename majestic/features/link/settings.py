"""A generic array, and the link that feeds it."""

from dataclasses import dataclass
from typing import Any

from majestic.core.settings import Flag, Number, declare
from majestic.kit.settings import SharedSettings, real_number

_LINK_N = 256
MVM_CYCLES_RANGE = (1e-3, 1e9)
MAP_TIMES = ("separate_mvm_cycles", "shared_mvm_cycles")


def _mvm_cycles(label: str, help: str) -> Any:
    return real_number(100.0, label, help, MVM_CYCLES_RANGE, unit="cycles", slider=(1, 4096))


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    link_n: int | None = declare(
        None,
        Number(
            "Array size N",
            f"The array is N × N. Until you set it, it is the grid that you chose, or {_LINK_N}",
            none="as chosen",
            slider=(16, 4096),
        ),
    )
    mvm_cycles: float = _mvm_cycles("MVM time", "The time of one matrix-vector product")
    link_bandwidth: float = real_number(
        8.0,
        "Bandwidth",
        "Each way on separate links, or in total on a shared one",
        (1e-3, 1e12),
        unit="B/cycle",
        slider=(0.5, 512),
    )
    link_shared: bool = declare(
        False, Flag("One shared link", "Inputs and outputs share a link, instead of one each")
    )
    link_value_bytes: float = real_number(
        4.0, "Value size", "Of one input or output value", (0.125, 16), unit="B"
    )
    # These have no control. Where a saved scenario sets either, the maps still obey both.
    separate_mvm_cycles: float = _mvm_cycles("MVM time, separate", "For the separate links' map")
    shared_mvm_cycles: float = _mvm_cycles("MVM time, shared", "For the shared link's map")

    @property
    def linked_array(self) -> tuple[int, int]:
        """The rows and columns of the array that the link feeds."""
        if self.link_n or not (self.array_rows or self.array_cols):
            return self.link_n or _LINK_N, self.link_n or _LINK_N
        return self.grid

    @property
    def link_inputs(self) -> dict[str, Any]:
        """The arguments of `link`. A grid's longer side is the vector that takes longest."""
        names = ("bandwidth", "shared", "value_bytes")
        inputs = {name: getattr(self, f"link_{name}") for name in names}
        return inputs | {"n": max(self.linked_array), "mvm_cycles": self.mvm_cycles}
