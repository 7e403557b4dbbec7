"""`majestic serving`."""

from typing import Any

import click
import pandas as pd

from majestic._checks import InputError
from majestic._files import to_csv, write_output
from majestic._settings import settings_of
from majestic.analysis.serving import Contest, contest
from majestic.cli.options import Request, as_json, scenario_flags
from majestic.cli.output import print_json, print_view
from majestic.scenario import Scenario
from majestic.scenario.serving import ServingSettings
from majestic.scenario.workload import workload_changes
from majestic.screens import serving_tie
from majestic.screens.export import labelled
from majestic.screens.serving import machines
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import SERVER_INPUTS
from majestic.server.result import table_label
from majestic.workload import presets
from majestic.workload.timing import resolve

_SERVER = [name for name in (*SERVER_INPUTS, *HARDWARE) if name != "allow_split"]
_TYPES = ("weights", "activations", "kv")


@click.command(epilog=f"Presets: {', '.join(presets())}.")
@click.argument("model", metavar="[CONFIG|PRESET]", required=False)
@scenario_flags(*settings_of(ServingSettings), *_TYPES, "chips", *_SERVER, node_chip="chip")
@click.option("--csv", "csv_path", metavar="FILE", help="Also write each machine's curve.")
@as_json
def serving(model: str | None, csv_path: str | None, as_json: bool, **flags: Any) -> None:
    """Serve a model's users on the server and on nodes of GPUs, and find what a tie takes.

    --chip is the rival to tie, and --chips are the others to show.
    """
    if not (model or flags["link"] or flags["scenario"]):
        raise InputError(f"Give a CONFIG, or a PRESET: {', '.join(presets())}")
    request = Request.of(flags, "serving", **workload_changes(resolve(model)) if model else {})
    field = contest(request.scenario)
    if csv_path:
        curves = {each.name: each.curve.to_frame() for each in field.everyone}
        frame = pd.concat(curves, names=["machine"]).reset_index(level=0)
        write_output(csv_path, to_csv(labelled(frame, request.scenario)))
    if as_json:
        print_json(request, _content(request.scenario, field))
    elif csv_path != "-":
        print_view(request, "serving", "tie", "users", "step")


def _content(s: Scenario, field: Contest) -> dict[str, Any]:
    needs = serving_tie.needs(field) if field.rival.now.fits else [None, None]
    return {
        "rival": field.rival.name,
        "machines": machines(field).to_dict("records"),
        "tie": {
            schedule: need._asdict() if need else None
            for schedule, need in zip(("vendor", "split_k"), needs, strict=True)
        },
        "notes": [*field.left_out, *field.notes],
        "rate_table": table_label(s.rate_table),
    }
