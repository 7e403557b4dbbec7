"""`majestic link`."""

from typing import Any

import click

from majestic.array import link as link_model
from majestic.features.link.answer import mind_link
from majestic.kit.cli.options import Request, as_json, scenario_flags
from majestic.kit.cli.output import print_json, print_view
from majestic.server.result import table_label
from majestic.server.tiling import TILING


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


COMMANDS = [link]
