"""A generic array, and the link that feeds it."""

from dataclasses import dataclass
from typing import Any

from majestic.core.settings import Flag, Number, declare
from majestic.kit.settings import SharedSettings, real_number

MVM_CYCLES_RANGE = (1e-3, 1e9)
MAP_TIMES = ("separate_mvm_cycles", "shared_mvm_cycles")


def _mvm_cycles(label: str, help: str) -> Any:
    low, high = MVM_CYCLES_RANGE
    return real_number(100.0, label, help, low=low, high=high, unit="cycles", usual_range=(1, 4096))


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    link_n: int | None = declare(
        None,
        Number(
            "Array size N",
            "Makes the array N × N, in place of the Array screen's grid",
            none="as chosen",
            usual_range=(16, 4096),
        ),
    )
    mvm_cycles: float = _mvm_cycles("MVM time", "The time of one matrix-vector product")
    link_bandwidth: float = real_number(
        8.0,
        "Bandwidth",
        "Each way on separate links, or in total on a shared one",
        low=1e-3,
        high=1e12,
        unit="B/cycle",
        usual_range=(0.5, 512),
    )
    link_shared: bool = declare(
        False, Flag("One shared link", "Inputs and outputs share a link, instead of one each")
    )
    link_value_bytes: float = real_number(
        4.0, "Value size", "Of one input or output value", low=0.125, high=16, unit="B"
    )
    # These have no control. Where a saved scenario sets either, the maps still obey both.
    separate_mvm_cycles: float = _mvm_cycles("MVM time, separate", "For the separate links' map")
    shared_mvm_cycles: float = _mvm_cycles("MVM time, shared", "For the shared link's map")

    @property
    def linked_array(self) -> tuple[int, int]:
        """The rows and columns of the array that the link feeds."""
        return (self.link_n, self.link_n) if self.link_n else self.grid

    @property
    def link_inputs(self) -> dict[str, Any]:
        """The arguments of `link`."""
        rows, cols = self.linked_array
        return {
            "n": rows,
            "cols": cols,
            "mvm_cycles": self.mvm_cycles,
            "bandwidth": self.link_bandwidth,
            "shared": self.link_shared,
            "value_bytes": self.link_value_bytes,
        }
