"""`majestic gemm` and `majestic tune`: one GEMM as it is tiled, and at its best."""

from typing import Any

import click

from majestic._checks import InputError
from majestic.analysis import tiling
from majestic.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.cli.output import attributes_of, print_json, print_view
from majestic.server.tiling import TILING


@click.command()
@scenario_flags(*SERVER_SETTINGS)
@as_json
def gemm(as_json: bool, **flags: Any) -> None:
    """Time one GEMM, A[m×k] × B[k×n]."""
    request = Request.of(flags, "single")
    if as_json:
        print_json(request, attributes_of(request.scenario.result))
    else:
        print_view(request, "single", "map")


@click.command()
@scenario_flags(*SERVER_SETTINGS, "target_us")
@as_json
def tune(as_json: bool, **flags: Any) -> None:
    """Find the best tiling, and the fewest AIUs that meet a target."""
    request = Request.of(flags, "tiling")
    scenario = request.scenario
    if not as_json:
        print_view(request, "tiling", "scaling")
        return
    if why := scenario.no_room():
        raise InputError(why)
    best, by_aius = scenario.best_or_own(), tiling.scaling(scenario)
    more = {
        "gain": scenario.result.total_ns / best.total_ns,
        "target_us": scenario.target_us,
        "fewest_aius": tiling.fewest_aius(by_aius, scenario.target_us * 1e3),
        "scaling": by_aius.to_frame(["aius", *TILING, "total_ns"]).to_dict("records"),
    }
    print_json(request, attributes_of(best) | more)
