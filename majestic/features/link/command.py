"""`majestic link`."""

from typing import Any

import click

from majestic.array import link
from majestic.core.checks import InputError
from majestic.features.link.answer import mind_link
from majestic.kit.cli.options import Request, as_json, scenario_flags
from majestic.kit.cli.output import print_json, print_view
from majestic.server.result import table_label
from majestic.server.tiling import TILING


@click.command("link")
@scenario_flags(
    "mvm_cycles",
    *TILING,
    "auto_tiling",
    "type_a",
    "type_b",
    "bandwidth_gbps",
    "bandwidth_scope",
    "overlap",
    "memory_gbps",
    array_rows="rows",
    array_cols="cols",
    link_n="n",
    link_bandwidth="bandwidth",
    link_shared="shared",
    link_value_bytes="value-bytes",
    m="gemm-m",
    k="gemm-k",
    n="gemm-n",
)
@as_json
def link_command(as_json: bool, **flags: Any) -> None:
    """Find the link bandwidth that keeps a generic array computing.

    The last answer is for a Majestic MIND. Only it uses the flags of the GEMM and the server.
    """
    # A grid given here also wins over any N of a link or a file.
    is_grid_given = flags["array_rows"] is not None or flags["array_cols"] is not None
    if is_grid_given and flags["link_n"] is not None:
        raise InputError("Give --n for a square array, or --rows and --cols, not both")
    changes = {"link_n": None} if is_grid_given else {}
    request = Request.of(flags, "link", **changes)
    if not as_json:
        print_view(request, "link", "utilisation", "mind")
        return
    s = request.scenario
    result = link(**s.link_inputs)
    basis = {"fits": s.result.fits, "rate_table": table_label(s.rate_table)}
    mind = mind_link(s)._asdict() | basis
    print_json(
        request,
        {name: getattr(result, name) for name in result.to_frame().columns} | {"mind": mind},
    )


COMMANDS = [link_command]
