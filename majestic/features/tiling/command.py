"""`majestic tune`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click

from majestic.core.checks import InputError
from majestic.features.tiling import answer
from majestic.kit.analysis.subject import Subject
from majestic.kit.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.kit.cli.output import attributes_of, print_json, print_view, verdict_of
from majestic.kit.scenario import Scenario
from majestic.server.tiling import TILING
from majestic.workload.evaluation import lead


@click.command()
@scenario_flags(*SERVER_SETTINGS, "target_us")
@as_json
def tune(as_json: bool, **flags: Any) -> None:
    """Find the best tiling, and the fewest AIUs that meet a target."""
    request = Request.of(flags, "tiling")
    if not _has_own_tiling(request.scenario, flags):
        request = replace(request, scenario=request.scenario.changed(auto_tiling=True))
    scenario = request.scenario
    if not as_json:
        print_view(request, "tiling", "scaling")
        return
    if why := scenario.no_room():
        raise InputError(why)
    best, by_aius = scenario.best_or_own(), answer.scaling(scenario)
    at_best = answer.at_its_best(scenario, best)
    own = Subject.of(scenario, "gemm")
    more = {
        "gain": None if scenario.auto_tiling else float(lead(at_best.now, over=own.now)),
        "target_us": scenario.target_us,
        "fewest_aius": answer.fewest_aius(by_aius, scenario.target_us * 1e3),
        "scaling": by_aius.to_frame(["aius", *TILING, "total_ns"]).to_dict("records"),
    }
    print_json(request, attributes_of(best) | verdict_of(at_best) | more)


def _has_own_tiling(scenario: Scenario, flags: Mapping[str, Any]) -> bool:
    """Whether a flag, a link or a file chose one. The default tile is nobody's choice."""
    return any(flags[name] is not None or name in scenario.differences() for name in TILING)


COMMANDS = [tune]
