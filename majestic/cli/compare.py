"""`majestic compare`."""

from typing import Any

import click

from majestic.analysis.compare import against
from majestic.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.cli.output import attributes_of, print_json, print_view


@click.command()
@scenario_flags(*SERVER_SETTINGS, "chips")
@as_json
def compare(as_json: bool, **flags: Any) -> None:
    """Set one GEMM against GPUs, ideal and calibrated, and against a link's baseline."""
    request = Request.of(flags, "compare")
    scenario = request.scenario
    if not as_json:
        print_view(request, "compare", "times", *["baseline"] * bool(scenario.baseline))
        return
    chips = against(scenario, [scenario.chip(key) for key in scenario.chips])
    content = {"majestic": attributes_of(scenario.result), "chips": chips.to_dict("records")}
    if scenario.baseline:
        content["baseline"] = attributes_of(scenario.baseline.result)
    print_json(request, content)
