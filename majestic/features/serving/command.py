"""`majestic serving`."""

from pathlib import Path
from typing import Any

import click

from majestic.core.checks import InputError, refusal
from majestic.core.settings import own_settings
from majestic.features.serving import loads, why
from majestic.features.serving.answer import Contest, compare, frame_of
from majestic.features.serving.notices import cut_note
from majestic.features.serving.settings import Settings
from majestic.kit.cli.options import Request, as_json, read_as, scenario_flags
from majestic.kit.cli.output import print_json, print_view, write_csv
from majestic.kit.settings import CUSTOM_CHIP
from majestic.kit.workload_settings import workload_changes
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import SERVER_INPUTS
from majestic.server.result import table_label
from majestic.serving import read_traffic
from majestic.workload import presets
from majestic.workload.timing import resolve

_TYPES = ("weights", "activations", "kv")
_LOADS = ", ".join(loads.PRESETS)


@click.command(epilog=f"Presets: {', '.join(presets())}.")
@click.argument("model", metavar="[CONFIG|PRESET]", required=False)
@click.option(
    "--load",
    metavar="NAME|FILE",
    help=f"The lengths and pauses of {_LOADS}, or of your own file of requests.",
)
@scenario_flags(*own_settings(Settings), *_TYPES, *SERVER_INPUTS, *HARDWARE, node_chip="chip")
@click.option("--chip-file", metavar="FILE", help="A chip file, whose chip is the rival.")
@read_as
@click.option("--csv", "csv_path", metavar="FILE", help="Also write the curves against speed.")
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
    """Say how many GPUs one server replaces, who wins per kW, and what would overturn that."""
    if not (model or flags["link"] or flags["scenario"]):
        raise InputError(f"Give a CONFIG, or a PRESET: {', '.join(presets())}")
    changes = workload_changes(resolve(model, read_as=flags["read_as"])) if model else {}
    if flags["chip_file"]:
        changes["node_chip"] = CUSTOM_CHIP
    load_changes, load_notes = _load(load)
    request = Request.of(flags, "serving", **changes, **load_changes)
    contest = compare(request.scenario)
    if csv_path:
        write_csv(request, csv_path, frame_of(contest.curves))
    if map_path:
        write_csv(request, map_path, frame_of(contest.winner_map))
    if as_json:
        print_json(request, _content(contest, load_notes))
    elif "-" not in (csv_path, map_path):
        more = [f"{note}." for note in load_notes]
        if contest.is_comparable and not contest.knows_power:
            more.append("Here the GPUs' power is --gpu-kw, and the server's is --power-kw.")
        print_view(request, "serving", "why", more=more)


def _load(name: str | None) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Its settings, and what the reader of a file noted."""
    if name is None:
        return {}, ()
    if name.lower() in loads.PRESETS:
        return loads.PRESETS[name.lower()], ()
    if name.isalpha() and not Path(name).exists():
        raise refusal("--load", f"a file, or one of {_LOADS}", name)
    traffic = read_traffic(name)
    return loads.settings_for(traffic.load), traffic.notes


def _content(contest: Contest, load_notes: tuple[str, ...]) -> dict[str, Any]:
    verdict, winner = contest.verdict, contest.winner
    overturned_by = verdict.overturned_by if verdict else []
    notes = [*load_notes, *why.notes(contest)]
    if contest.load.is_cut:
        notes.insert(0, cut_note(contest))
    return {
        "rival": contest.rival.name,
        "verdict": {
            "measure": "tokens_per_s_per_kw",
            "winner": winner.name if winner else None,
            "lead": contest.lead,
            "leads": verdict.leads if verdict else None,
            "overturned_by": overturned_by,
            "too_close": any(label in contest.band_ends for label in overturned_by),
            "gpus_replaced": contest.gpus_replaced,
            "break_even_kw": contest.break_even_kw,
            "break_even_usd_per_hour": contest.break_even_usd_per_hour,
        },
        "capacity": frame_of(why.capacities(contest)).to_dict("records"),
        "notes": notes,
        "rate_table": table_label(contest.s.rate_table),
    }


COMMANDS = [serving]
