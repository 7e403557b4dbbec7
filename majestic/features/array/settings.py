"""The settings that describe a generic systolic array."""

from dataclasses import dataclass
from typing import Any

from majestic.array.accesses import LEVELS
from majestic.array.figures import figures
from majestic.array.published import eyeriss_cases
from majestic.array.search import MAX_CELLS
from majestic.core.settings import Choice, Flag, Number, declare
from majestic.kit.settings import SharedSettings, real_number

LOADING = ("hide_load", "weight_bytes_per_cycle", "weight_bytes")
ASSUMPTIONS = ("packing", "sparse")
ARRAY_WHAT_IFS = (*LOADING, *ASSUMPTIONS)

COSTS = tuple(f"cost_{level}" for level in LEVELS)

DATAFLOW_NAMES = {"os": "output-stationary", "ws": "weight-stationary", "is": "input-stationary"}
EYERISS_LAYERS = {f"alexnet{i}": case for i, case in enumerate(eyeriss_cases(), start=1)}
_LAYER_NAMES = {key: f"AlexNet layer {i}" for i, key in enumerate(EYERISS_LAYERS, start=1)}


def _cost(level: str) -> Any:
    figure = figures()["energy"][level]
    help = f"Relative energy of one {figure.label}"
    return real_number(
        float(figure.value), figure.label, help, low=0, high=1e9, usual_range=(0.125, 1024)
    )


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    dataflow: str = declare(
        "os",
        Choice(
            "Dataflow: what is stationary",
            "What stays in the cells: the output C (os), the weights B (ws) or the input A (is)",
            {"os": "Output", "ws": "Weight", "is": "Input"},
        ),
    )
    array_clock_mhz: float = real_number(
        1000.0,
        "Clock",
        "Turns cycles into time",
        low=1e-3,
        high=1e6,
        unit="MHz",
        usual_range=(64, 4096),
    )
    hide_load: bool = declare(
        False, Flag("Hide the load", "Load each stationary tile while the one before computes")
    )
    weight_bytes_per_cycle: float | None = real_number(
        None,
        "Weight bandwidth",
        "A fold waits until its block of B is fetched",
        low=1e-3,
        high=1e12,
        unit="B/cycle",
        none="no limit",
        usual_range=(1, 4096),
    )
    weight_bytes: float = real_number(
        1.0,
        "Weight size",
        "Of a full-width weight, for the weight bandwidth",
        low=0.125,
        high=16,
        unit="B",
    )
    packing: str = declare(
        "1",
        Choice(
            "Narrower types",
            "A hardware assumption: a cell multiplies this many narrower values in a cycle",
            {"1": "full width", "2": "2 to a cell", "4": "4 to a cell", "8": "8 to a cell"},
        ),
    )
    sparse: bool = declare(
        False,
        Flag("Sparse B, 2 of 4", "A hardware assumption: cells skip the zeros of a 2:4 sparse B"),
    )

    cost_mac: float = _cost("mac")
    cost_register: float = _cost("register")
    cost_neighbour: float = _cost("neighbour")
    cost_buffer: float = _cost("buffer")
    cost_dram: float = _cost("dram")

    array_cells: int | None = declare(
        None,
        Number(
            "Budget of cells",
            "The most cells that a ranked grid may have; grid: as many as this one",
            high=MAX_CELLS,
            none="grid",
            usual_range=(16, 2**20),
        ),
    )
    array_for: str = declare(
        "gemm",
        Choice(
            "Best for", "What grids are ranked on", {"gemm": "This GEMM", "workload": "Workload"}
        ),
    )

    wave_m: int = declare(4, Number("Small M", "Rows of the simulated A and C", high=8))
    wave_k: int = declare(6, Number("Small K", "The simulated inner dimension", high=8))
    wave_n: int = declare(4, Number("Small N", "Columns of the simulated B and C", high=8))
    wave_rows: int = declare(
        4, Number("Small grid's rows", "Rows of the simulated grid", low=2, high=6)
    )
    wave_cols: int = declare(
        4, Number("Small grid's columns", "Columns of the simulated grid", low=2, high=6)
    )

    rs_layer: str = declare(
        "alexnet2",
        Choice("Layer", "The convolution to map", _LAYER_NAMES | {"own": "Your convolution"}),
    )
    rs_rows: int = declare(
        12, Number("Its grid's rows", "Rows of the row-stationary grid", high=64)
    )
    rs_cols: int = declare(
        14, Number("Its grid's columns", "Columns of the row-stationary grid", high=64)
    )

    @property
    def array_grid(self) -> dict[str, Any]:
        return {"rows": self.grid[0], "cols": self.grid[1], "dataflow": self.dataflow}

    @property
    def array_options(self) -> dict[str, Any]:
        """The keyword options of `systolic` and `best_shape`."""
        options = {name: getattr(self, name) for name in ARRAY_WHAT_IFS}
        return options | {"packing": int(self.packing)}

    @property
    def array_inputs(self) -> dict[str, Any]:
        """All the arguments of `systolic`."""
        return {"m": self.m, "k": self.k, "n": self.n} | self.array_grid | self.array_options

    @property
    def energy_costs(self) -> dict[str, float]:
        return {level: getattr(self, name) for level, name in zip(LEVELS, COSTS, strict=True)}
