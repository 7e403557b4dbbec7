"""`majestic gemm`."""

from typing import Any

import click

from majestic.kit.analysis.subject import Subject
from majestic.kit.cli.options import SERVER_SETTINGS, Request, as_json, scenario_flags
from majestic.kit.cli.output import attributes_of, print_json, print_view, verdict_of


@click.command()
@scenario_flags(*SERVER_SETTINGS)
@as_json
def gemm(as_json: bool, **flags: Any) -> None:
    """Time one GEMM, A[m×k] × B[k×n]."""
    request = Request.of(flags, "single")
    if as_json:
        scenario = request.scenario
        print_json(
            request, attributes_of(scenario.result) | verdict_of(Subject.of(scenario, "gemm"))
        )
    else:
        print_view(request, "single", "map")


COMMANDS = [gemm]
