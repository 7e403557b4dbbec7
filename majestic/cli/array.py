"""`majestic array` and `majestic link`: a generic systolic array, and the link that feeds one."""

from typing import Any

import click

from majestic.analysis.mind import mind_link
from majestic.array import link as link_model
from majestic.cli.options import Request, as_json, scenario_flags
from majestic.cli.output import print_json, print_view
from majestic.scenario.array import ARRAY_WHAT_IFS, COSTS
from majestic.screens.array import energy_of, result_of
from majestic.screens.array_shape import ranking_of
from majestic.server.result import table_label
from majestic.server.tiling import TILING


@click.command()
@scenario_flags(
    *("m", "k", "n", "dataflow", *ARRAY_WHAT_IFS, *COSTS),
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
    result, spent = result_of(s), energy_of(s, s.dataflow)
    more = {
        "speedup": result.speedup,
        "time_ns": result.time_ns(s.array_clock_mhz),
        "energy": {n: getattr(spent, n) for n in ("total", "per_mac", "by_level", "accesses")},
        "best_shape": ranking_of(s).head(1).to_dict("records")[0],
    }
    print_json(request, {name: getattr(result, name) for name in result.to_frame().columns} | more)


@click.command()
@scenario_flags(
    *("mvm_cycles", *TILING, "auto_tiling", "type_a", "type_b"),
    *("bandwidth_gbps", "bandwidth_scope", "overlap", "memory_gbps"),
    link_n="n",
    link_bandwidth="bandwidth",
    link_shared="shared",
    link_value_bytes="value-bytes",
    m="gemm-m",
    k="gemm-k",
    n="gemm-n",
)
@as_json
def link(as_json: bool, **flags: Any) -> None:
    """Find the link bandwidth that keeps a generic N×N array computing.

    The last answer is for a Majestic MIND. Only it uses the flags of the GEMM and the server.
    """
    request = Request.of(flags, "link")
    if not as_json:
        print_view(request, "link", "utilisation", "mind")
        return
    s = request.scenario
    result = link_model(**s.link_inputs)
    basis = {"fits": s.result.fits, "rate_table": table_label(s.rate_table)}
    mind = mind_link(s)._asdict() | basis
    print_json(
        request,
        {name: getattr(result, name) for name in result.to_frame().columns} | {"mind": mind},
    )
