"""`majestic study`."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from majestic.core.checks import InputError, printable, refusal, shown
from majestic.features.study import answer, entries, panels
from majestic.features.study.result import StudyResult
from majestic.kit.cli.options import Request, as_json, read_as, scenario_flags, starting_point
from majestic.kit.cli.output import print_json, print_view, progress_bar, write_csv
from majestic.kit.view import Table
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import SERVER_INPUTS
from majestic.server.result import table_label
from majestic.study import verdict
from majestic.study.ranking import times
from majestic.workload import presets
from majestic.workload.timing import resolve

_HEAD = re.compile(r"(?:(.*?):)?\s*([A-Za-z][\w-]*\s*=[^:]*)")
_KEY = re.compile(r"(?:^|[,;\s]+)([A-Za-z][\w-]*)\s*=")


@click.command(epilog=f"An option may change {', '.join(entries.CHANGES)}.")
@click.option(
    "--job",
    "jobs",
    multiple=True,
    metavar="WORKLOAD[: SETTINGS]",
    help="A preset, a file or MxKxN, as in 'llama-3.1-70b: share=0.6, phase=decode'. Repeat it.",
)
@click.option(
    "--option",
    "options",
    multiple=True,
    metavar="[NAME:] CHANGES",
    help="As in 'sram_mib=2x' or 'Plan B: clock_ghz=1.2, cost=1.5'. Repeat it.",
)
@scenario_flags(*SERVER_INPUTS, *HARDWARE)
@read_as
@click.option("--csv", "csv_path", metavar="FILE", help="Also write every option and assumption.")
@as_json
def study(
    jobs: tuple[str, ...],
    options: tuple[str, ...],
    csv_path: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Find which change to the server pays most on a mix of jobs, under each assumption.

    --job and --option replace those of the link or scenario file, or else of the worked example.
    The other flags describe today's server.
    """
    start = starting_point(flags, "study")
    changes: dict[str, Any] = {}
    given = {
        "jobs": [_job(text, family=flags["read_as"]) for text in jobs],
        "options": [_option(text) for text in options],
    }
    if parts := {part: rows for part, rows in given.items() if rows}:
        changes["study"] = (start.study or entries.EXAMPLE).changed(**parts)
    request = Request.of(flags, "study", **changes)
    setup = answer.StudySetup.of(request.scenario)
    if not setup.study.is_ready:
        raise InputError("A study needs a --job with a share, and an --option")
    with progress_bar(100, "Timing", long=sys.stderr.isatty()) as bar:
        answer.timed(setup, lambda done, total: bar.update(100 * done // total - bar.pos))
    result = StudyResult(setup)
    if csv_path:
        write_csv(request, csv_path, result.data())
    if as_json:
        print_json(request, _content(result))
    elif csv_path != "-":
        unless = [f"{result.ranking.unless}."] if result.ranking.upsets else []
        tables = [panels.options_table(result), _assumptions_table(result)]
        print_view(request, "study", more=[*panels.remarks(result), *tables, *unless])


def typed_changes(text: str) -> dict[str, str]:
    """From `sram_mib=24, overlap=true`."""
    before, *parts = _KEY.split(text.strip())
    keys = [key.lower().replace("-", "_") for key in parts[::2]]
    if before or len(set(keys)) < len(keys):
        raise refusal("settings", "written as name=value, name=value, each name once", text)
    return {key: value.strip(" ,;") for key, value in zip(keys, parts[1::2], strict=True)}


def _split(text: str) -> tuple[str, dict[str, str]]:
    parts = _HEAD.fullmatch(text)
    return ((parts[1] or "").strip(), typed_changes(parts[2])) if parts else (text, {})


def _job(text: str, family: str | None) -> dict[str, Any]:
    head, settings = (text, {}) if os.path.lexists(text) else _split(text)
    if head.strip().lower() in presets():
        return {"preset": head} | settings
    try:
        name = printable(Path(head).stem)[:60]
        job = entries.typed_shape(head) or entries.job_of(resolve(head, read_as=family), name)
        return job | settings
    except InputError as error:
        raise InputError(f"--job {shown(text)}: {error}") from None


def _option(text: str) -> dict[str, Any]:
    name, changes = _split(text)
    return {"name": name} | changes


def _assumptions_table(result: StudyResult) -> Table:
    rows = [
        [assumption.label, *map(times, speedups)]
        for assumption, speedups in zip(
            result.timed.assumptions, result.timed.speedups.T, strict=True
        )
    ]
    return Table("assumptions", "Under each assumption", ["", *result.timed.options], rows)


def _content(result: StudyResult) -> dict[str, Any]:
    timed = result.timed
    jobs = [
        {"job": name, "share": share, "total_ns": today_ns}
        | {"speedups": dict(zip(timed.options, today_ns / option_ns, strict=True))}
        for name, share, today_ns, option_ns in zip(
            result.names, timed.shares, timed.today_ns[0], timed.option_ns[:, 0].T, strict=True
        )
    ]
    return {
        "verdict": verdict(result.rows),
        "winners": result.ranking.winners,
        "upsets": result.ranking.upsets,
        "rows": result.rows.to_dict("records"),
        "jobs": jobs,
        "rate_table": table_label(result.setup.server.rate_table),
    }


COMMANDS = [study]
