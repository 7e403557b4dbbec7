"""`majestic serving`."""

from typing import Any

import click

from majestic.core.checks import InputError
from majestic.core.settings import own_settings
from majestic.features.serving.answer import Comparison, compare, frame_of, is_close
from majestic.features.serving.settings import LOADS
from majestic.features.serving.settings import Settings as ServingSettings
from majestic.features.serving.users import machines
from majestic.features.serving.view import capacities
from majestic.kit.cli.options import Request, as_json, read_as, scenario_flags
from majestic.kit.cli.output import print_json, print_view, write_csv
from majestic.kit.workload_settings import workload_changes
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import SERVER_INPUTS
from majestic.server.result import table_label
from majestic.workload import presets
from majestic.workload.timing import resolve

_TYPES = ("weights", "activations", "kv")


@click.command(epilog=f"Presets: {', '.join(presets())}.")
@click.argument("model", metavar="[CONFIG|PRESET]", required=False)
@click.option("--load", type=click.Choice(list(LOADS)), help="Typical lengths and pause.")
@scenario_flags(
    *own_settings(ServingSettings),
    *_TYPES,
    "chips",
    *SERVER_INPUTS,
    *HARDWARE,
    node_chip="chip",
)
@read_as
@click.option("--csv", "csv_path", metavar="FILE", help="Also write each machine's curve.")
@click.option("--map-csv", "map_path", metavar="FILE", help="Also write the map of who wins.")
@as_json
def serving(
    model: str | None,
    load: str | None,
    csv_path: str | None,
    map_path: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Serve a model's conversations on the server and on GPUs, and say who wins.

    --chip is the rival, and --chips are the others to show.
    """
    if not (model or flags["link"] or flags["scenario"]):
        raise InputError(f"Give a CONFIG, or a PRESET: {', '.join(presets())}")
    changes = workload_changes(resolve(model, read_as=flags["read_as"])) if model else {}
    changes |= LOADS.get(load or "", {})
    request = Request.of(flags, "serving", **changes)
    c = compare(request.scenario)
    if csv_path:
        curves = frame_of({each.name: each.curve for each in c.on_both_schedules})
        write_csv(request, csv_path, curves)
    if map_path:
        write_csv(request, map_path, frame_of(c.winner_map))
    if as_json:
        print_json(request, _content(c))
    elif "-" not in (csv_path, map_path):
        print_view(request, "serving", "map", "why", "users")


def _content(c: Comparison) -> dict[str, Any]:
    everyone = c.on_both_schedules
    winner = max(c.pair, key=lambda each: each.score)
    return {
        "rival": c.rival.name,
        "verdict": {
            "measure": c.s.measure,
            "winner": winner.name if winner.score else None,
            "lead": c.lead,
            "too_close": bool(is_close(c.lead)),
            "break_even_usd_per_hour": c.break_even_usd_per_hour,
            "flip_rate_scale": c.flip_scale,
        },
        "capacity": capacities(c).to_dict("records"),
        "machines": machines(everyone).to_dict("records"),
        "notes": [*c.left_out, *c.notes],
        "rate_table": table_label(c.s.rate_table),
    }


COMMANDS = [serving]
