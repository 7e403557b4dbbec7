"""`majestic tune`."""

from typing import Any

import click

from majestic.core.checks import InputError
from majestic.features.tiling import answer as tiling
from majestic.kit.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.kit.cli.output import attributes_of, print_json, print_view
from majestic.server.tiling import TILING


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


COMMANDS = [tune]
