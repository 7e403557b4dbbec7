"""`majestic compare`."""

from typing import Any

import click

from majestic.features.compare.answer import against
from majestic.features.compare.calibrate_command import calibrate
from majestic.kit.analysis.workload import WorkloadSetup
from majestic.kit.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.kit.cli.output import attributes_of, print_json, print_view
from majestic.kit.content.workload_rivals import standing_of


@click.command()
@scenario_flags(*SERVER_SETTINGS, "chips", "gpu_basis")
@as_json
def compare(as_json: bool, **flags: Any) -> None:
    """Set one GEMM against GPUs, ideal and calibrated, and against a link's baseline."""
    request = Request.of(flags, "compare")
    scenario = request.scenario
    if not as_json:
        tabs = ["times", "winners", *["baseline"] * bool(scenario.baseline)]
        print_view(request, "compare", *tabs)
        return
    chips = [scenario.chip(key) for key in scenario.chips]
    content = {"majestic": attributes_of(scenario.result), "chips": against(scenario, chips)}
    if scenario.subject == "workload":
        standing = standing_of(scenario, WorkloadSetup.of(scenario), chips)
        content["workload"] = {
            "name": standing.subject,
            "total_ns": standing.total_ns,
            "at_least": not standing.is_whole,
            "chips": [vars(row) for row in standing.every_basis],
        }
    if scenario.baseline:
        content["baseline"] = attributes_of(scenario.baseline.result)
    print_json(request, content)


COMMANDS = [compare, calibrate]
