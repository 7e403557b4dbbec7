"""The subject's time over any two inputs or hardware figures."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from majestic.core.checks import InputError, Values
from majestic.core.units import sig
from majestic.features.hardware import charts, sweep
from majestic.kit.analysis.subject import Subject
from majestic.kit.content import wording
from majestic.kit.scenario import SETTINGS, Scenario
from majestic.kit.view import Action, Block, Notice
from majestic.server.hardware import HARDWARE
from majestic.server.inputs import INPUTS
from majestic.server.tiling import TILING
from majestic.workload.server_times import ServerTimes

_MOST_DRAWN_VALUES = 40
_MOST_GEMMS = 200_000


def sweep_blocks(s: Scenario) -> list[Block]:
    if s.sweep_x == s.sweep_y:
        raise InputError(f"The sweep's two axes must differ; both are {s.display('sweep_x')}")
    subject = Subject.of(s)
    asked = ((s.sweep_x, s.sweep_x_values), (s.sweep_y, s.sweep_y_values))
    axes = [
        sweep.parse_axis(name, text) if text else sweep.axis_around(s, name) for name, text in asked
    ]
    points = sweep.count_points(axes, sweep.MAX_APP_POINTS)
    x, y = (_swept(s, axis) for axis in axes)
    values = {x.name: x.values, y.name: y.values[:, None]}
    notes: list[Block] = [
        sweep.list_warning(name, text) for name, text in asked if sweep.reads_two_ways(text)
    ]
    sweep.check_axes(s, values)
    grid = _grid(subject, x, y, values)
    if (rows := len(grid.operations)) < len(subject.operations):
        notes.append(f"The table is taken to move as a sample of {rows} of its rows does.")
    # The file is then that of `majestic sweep`, with every point, and not only those drawn.
    writes_all = subject.kind == "gemm" and values.keys() <= {*INPUTS, *HARDWARE}

    def data() -> pd.DataFrame:
        if writes_all:
            columns = [*values, "total_ns", "bottleneck", "fits"]
            return pd.concat(part.to_frame(columns) for part in sweep.chunks(s, axes))
        drawn = values | {
            "total_ns": grid.total_ns,
            "bottleneck": grid.bottleneck,
            "fits": grid.runs,
        }
        return pd.DataFrame(
            {n: np.broadcast_to(v, grid.runs.shape).ravel() for n, v in drawn.items()}
        )

    if points > grid.total_ns.size:
        whole = "; the CSV of all data holds them all" if writes_all else ""
        notes.append(f"The picture samples {points:,} points{whole}.")
    if "sram_mib" in values and not subject.setup.auto_tiling:
        text = "With the tiling held, SRAM decides only whether it fits."
        notes.append(Notice(text, actions=[Action("Tile automatically", {"auto_tiling": True})]))
    held = s.tiling.changes if values.keys() & set(TILING) else None
    return [charts.sweep_chart(grid, x, y, data, _footnote(s, values), held), *notes]


def _footnote(s: Scenario, swept: Collection[str]) -> list[str]:
    """It names the scenario's tiling only where every cell has that one."""
    if s.subject == "workload":
        return wording.workload_footnote(s)
    tiling = f"tile {s.tiling}"
    if not set(swept).isdisjoint(TILING):
        tiling += " except as swept"
    elif s.auto_tiling:
        tiling = "best tiling in each cell"
    return wording.footnote(s, f"M×K×N {wording.shape(s)}, {wording.types(s)}, {tiling}")


def _grid(
    subject: Subject, x: charts.SweptAxis, y: charts.SweptAxis, values: Mapping[str, Values]
) -> ServerTimes:
    def timed(rows: Subject) -> ServerTimes:
        _check_size(rows, x, y)
        return rows.under(retile=None, **values)

    # With a tiling held, a sample could miss the one row that overflows.
    return subject.sampled(timed) if subject.setup.auto_tiling else timed(subject)


def _check_size(subject: Subject, x: charts.SweptAxis, y: charts.SweptAxis) -> None:
    held = {x.name, y.name} & set(TILING)
    if held and subject.kind == "workload" and subject.setup.auto_tiling:
        raise InputError(f"A workload's GEMMs each get their own best {min(held)}")
    gemms = len(x.values) * len(y.values) * len(subject.operations)
    if gemms > _MOST_GEMMS:
        raise InputError(f"The sweep would time {gemms:,} GEMMs, past the limit of {_MOST_GEMMS:,}")


def _swept(s: Scenario, axis: sweep.SweepAxis) -> charts.SweptAxis:
    setting, values = SETTINGS[axis.name], axis.thinned(_MOST_DRAWN_VALUES)
    labels = [
        sig(v) if type(v) in (int, float) and v < np.inf else setting.display(v)
        for v in values.tolist()
    ]
    in_use = s.tiling._asdict() | {"aius": s.aius_in_use}
    now = in_use.get(axis.name, s.in_force(axis.name))
    matches = np.flatnonzero([value == now for value in values.tolist()])
    current = int(matches[0]) if matches.size else None
    return charts.SweptAxis(axis.name, setting.title, values, labels, current)
