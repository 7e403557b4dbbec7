"""A screen's view as terminal text, or a command's result as JSON."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import click
import pandas as pd
from pydantic_core import to_jsonable_python

from majestic.core.checks import printable
from majestic.core.files import to_csv, write_output
from majestic.kit.analysis.diagnosis import diagnose
from majestic.kit.analysis.subject import Subject
from majestic.kit.catalogue import SCREENS, view_of
from majestic.kit.cli.options import Request
from majestic.kit.content import caveats, wording
from majestic.kit.content.export import labelled
from majestic.kit.scenario import SETTINGS
from majestic.kit.view import Block, Notice, Table, once
from majestic.server import Estimate
from majestic.server.inputs import MEMORY_GBPS
from majestic.server.result import ATTRIBUTES


def echo(text: str = "", *, err: bool = False) -> None:
    """Commands print through this, so that a user's file cannot send codes to the terminal."""
    click.echo(printable(text), err=err)


def _columns(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, str):
            echo()
            echo(block)
        elif isinstance(block, Notice):
            echo()
            echo(block.text)
            for action in block.actions:
                if flags := _flags(action.changes):
                    echo(f"  {action.label}: {flags}")
        elif isinstance(block, Table):
            echo()
            echo(block.title)
            _columns([block.headers, *block.rows])


def _flags(changes: Mapping[str, Any]) -> str:
    """The changes as flags of the running command; empty if it lacks a flag for any of them."""
    options = {option.name: option for option in click.get_current_context().command.params}
    if not changes.keys() <= options.keys():
        return ""

    def flag(name: str, value: object) -> str:
        if isinstance(value, bool):
            return (options[name].opts if value else options[name].secondary_opts)[0]
        return f"{options[name].opts[0]} {SETTINGS[name].to_text(value)}"

    return " ".join(flag(name, value) for name, value in changes.items())


def print_view(
    request: Request, screen_name: str, *panels: str, more: Sequence[Block] = ()
) -> None:
    """The screen's answer, and the words and tables of these of its panels."""
    screen = SCREENS[screen_name]
    view = view_of(screen, request.scenario)
    echo(view.headline)
    echo()
    _columns(view.metrics)
    print_blocks(view.notices)
    shown = dict.fromkeys(filter(None, map(view.panel, panels)))
    print_blocks(once([*(block for panel in shown for block in panel.build()), *more]))
    if screen.times_majestic:
        changed = "; ".join(wording.what_ifs(request.scenario, screen.what_ifs).values())
        basis = f"{wording.rests_on(request.scenario)}."
        print_blocks([f"{basis} What-ifs: {changed}." if changed else basis])
    if request.link:
        print_blocks([request.link])


def verdict_of(subject: Subject) -> dict[str, Any]:
    """What stands beside a time in JSON: any fault, the floor, and the vendor's schedule."""
    now, found = subject.now, diagnose(subject)
    vendors = found.vendors_schedule if found.schedules_are_exact else None
    return {
        "fault": now.fault or None,
        "held_bytes": float(now.held_bytes),
        "floor_ns": now.floor_ns,
        "floor": now.floor,
        "vendor_schedule_ns": vendors.total_ns if vendors else None,
    }


def attributes_of(result: Estimate) -> dict[str, Any]:
    values = {name: getattr(result, name) for name in (*ATTRIBUTES, "rate_table")}
    return values | {"memory_gbps": MEMORY_GBPS.to_json(result.memory_gbps)}


def print_json(request: Request, content: Mapping[str, Any]) -> None:
    whole = dict(content)
    if request.scenario.fit:
        whole.setdefault("fit", wording.fitted(request.scenario))
    if found := caveats.of_screen(request.screen, request.scenario):
        whole["caveats"] = [{"kind": x.caveat.kind, "text": str(x)} for x in found]
    if request.link:
        whole["link"] = request.link
    plain = to_jsonable_python(whole, inf_nan_mode="null", fallback=lambda x: x.tolist())
    echo(json.dumps(plain, indent=2))


def write_csv(request: Request, path: str, frame: pd.DataFrame) -> None:
    """With what its times rest on, and any caveats."""
    found = caveats.of_screen(request.screen, request.scenario)
    write_output(path, to_csv(caveats.labelled(labelled(frame, request.scenario), found)))


def progress_bar(length: int, label: str, *, long: bool) -> AbstractContextManager[Any]:
    return click.progressbar(length=length, label=label, file=sys.stderr, hidden=not long)
