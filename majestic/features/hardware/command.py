"""`majestic sweep`."""

from collections.abc import Iterator, Sequence
from typing import Any

import click
import numpy as np

from majestic.core.checks import InputError, option
from majestic.core.files import to_csv, write_output
from majestic.core.settings import MAX_TEXT_LENGTH, Flag
from majestic.features.hardware.fitting.command import fit
from majestic.features.hardware.sweep import (
    MAX_CLI_POINTS,
    SYNTAX,
    SweepAxis,
    chunks,
    count_points,
    evaluate,
    list_warning,
    parse_axis,
    reads_two_ways,
)
from majestic.kit.cli.options import SERVER_SETTINGS, Command, Request, scenario_flags
from majestic.kit.cli.output import echo, progress_bar
from majestic.kit.scenario import SETTINGS
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import INPUTS
from majestic.server.result import ATTRIBUTES
from majestic.server.setup import Setup
from majestic.server.tiling import TILING

_RESULTS = (
    "tiles",
    "passes",
    "compute_ns",
    "transfer_ns",
    "total_ns",
    "speedup",
    "tflops",
    "utilization",
    "bottleneck",
    "hex_bytes",
    "fits",
    "rate_table",
)
_LONG_POINTS = 200_000
_SWITCHES = [
    name
    for name in SERVER_SETTINGS
    if name in (*INPUTS, *HARDWARE) and isinstance(SETTINGS[name], Flag)
]


def _swept_switches(command: Command) -> Command:
    """As on the other commands, each is `--name` or `--no-name`. Here it also takes a list."""
    for name in reversed(_SWITCHES):
        off = click.option(f"--no-{name}", is_flag=True, help=f"As --{name} false.")
        on = click.option(
            f"--{name}",
            name,
            is_flag=False,
            flag_value="true",
            metavar="[LIST]",
            help="true, or false,true.",
        )
        command = on(off(command))
    return command


@click.command(epilog=f"Any input or hardware flag takes {SYNTAX}. Both ends are included.")
@scenario_flags(*(name for name in SERVER_SETTINGS if name not in _SWITCHES))
@_swept_switches
@click.option("--columns", metavar="LIST", help="The result's attributes to write, or all.")
@click.option("-o", "--output", default="-", metavar="FILE", help="[default: standard output]")
def sweep(columns: str | None, output: str, **flags: Any) -> None:
    """Write a grid of design points as CSV, the last flag varying fastest."""
    for name in _SWITCHES:
        if not flags.pop(f"no_{name}"):
            continue
        if flags[name]:
            raise InputError(f"Give --{name} or --no-{name}, not both")
        flags[name] = "false"
    texts = {name: text for name, text in flags.items() if name in (*INPUTS, *HARDWARE) and text}
    given = [parse_axis(name, text) for name, text in texts.items()]
    for name in filter(lambda name: reads_two_ways(texts[name]), texts):
        echo(list_warning(name, texts[name]), err=True)
    axes = [axis for axis in given if axis.length > 1]
    points = count_points(axes, MAX_CLI_POINTS)
    flags |= {axis.name: SETTINGS[axis.name].to_text(axis.thinned(1).item()) for axis in given}
    drawn = _as_heatmap(axes, texts)
    request = Request.of(flags, "hardware" if drawn else "single", **drawn)
    scenario, axes = request.scenario, axes or [SweepAxis.of("m", [request.scenario.m])]
    if scenario.auto_tiling and not texts.keys().isdisjoint(TILING):
        raise InputError("--auto-tiling chooses the tiling, so it cannot also be given or swept")
    names = _columns(
        columns, [name for name in HARDWARE if name in {*scenario.differences(), *texts}]
    )
    _check_before_writing(scenario, axes)

    write_output(output, _csv_parts(scenario, axes, names, points))
    if request.link:
        echo(request.link, err=True)


def _csv_parts(
    setup: Setup, axes: Sequence[SweepAxis], columns: list[str], points: int
) -> Iterator[str]:
    with progress_bar(points, f"{points:,} points", long=points > _LONG_POINTS) as bar:
        for position, part in enumerate(chunks(setup, axes)):
            yield to_csv(part.to_frame(columns), header=position == 0)
            bar.update(part.shape[0])


def _as_heatmap(axes: Sequence[SweepAxis], texts: dict[str, str]) -> dict[str, str]:
    """The settings that show this sweep in the app; none unless it has two axes."""
    if len(axes) != 2 or any(len(texts[axis.name]) > MAX_TEXT_LENGTH for axis in axes):
        return {}
    changes = {"tab": "sweep"}
    for side, axis in zip("yx", axes, strict=True):
        changes |= {f"sweep_{side}": axis.name, f"sweep_{side}_values": texts[axis.name]}
    return changes


def _columns(asked: str | None, figures: Sequence[str]) -> list[str]:
    known = [*HARDWARE, *ATTRIBUTES, "rate_table"]
    if asked is None:
        return [*INPUTS, *figures, *_RESULTS]
    if asked.strip().lower() == "all":
        return known
    return [option("--columns", name, known) for name in asked.split(",")]


def _check_before_writing(setup: Setup, axes: Sequence[SweepAxis]) -> None:
    """Try each axis and the far corner, so that a bad value is refused before any output."""
    for axis in axes:
        evaluate(setup, {axis.name: axis.at(np.arange(min(axis.length, 1000)))})
    evaluate(setup, {axis.name: axis.at(axis.length - 1) for axis in axes})


COMMANDS = [sweep, fit]
