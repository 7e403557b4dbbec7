"""`majestic array`."""

from typing import Any

import click

from majestic.array import systolic
from majestic.features.array.settings import ARRAY_WHAT_IFS, COSTS
from majestic.features.array.shape import ranking_of
from majestic.features.array.view import energy_of
from majestic.kit.cli.options import Request, as_json, scenario_flags
from majestic.kit.cli.output import print_json, print_view


@click.command()
@scenario_flags(
    "m",
    "k",
    "n",
    "dataflow",
    *ARRAY_WHAT_IFS,
    *COSTS,
    array_rows="rows",
    array_cols="cols",
    array_clock_mhz="clock-mhz",
    array_cells="cells",
    array_for="best-for",
)
@as_json
def array(as_json: bool, **flags: Any) -> None:
    """Run one GEMM on a generic systolic array, not a disclosed Majestic CORE."""
    request = Request.of(flags, "array")
    if not as_json:
        print_view(request, "array", "cycles", "grids")
        return
    s = request.scenario
    result, spent = systolic(**s.array_inputs), energy_of(s, s.dataflow)
    more = {
        "speedup": result.speedup,
        "time_ns": result.time_ns(s.array_clock_mhz),
        "energy": {n: getattr(spent, n) for n in ("total", "per_mac", "by_level", "accesses")},
        "best_shape": ranking_of(s).head(1).to_dict("records")[0],
    }
    print_json(request, {name: getattr(result, name) for name in result.to_frame().columns} | more)


COMMANDS = [array]
