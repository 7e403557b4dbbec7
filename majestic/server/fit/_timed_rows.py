"""A table of timings as the server's inputs: checked by row, and completed from the scenario."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from majestic.core.checks import InputError, shown
from majestic.core.files import Source
from majestic.core.settings import settings_of
from majestic.core.timings import read_timings
from majestic.core.units import counted
from majestic.server import Hardware
from majestic.server.design import Design, checked_design
from majestic.server.fit import FITTED
from majestic.server.fit.record import MACHINE
from majestic.server.inputs import PER_GEMM
from majestic.server.rates import STAND_IN
from majestic.server.search import work_limit
from majestic.server.setup import Setup
from majestic.server.tiling import TILING

_GEMM = tuple(name for name in PER_GEMM if name != "b_on_chip")
PER_ROW = (*_GEMM, *TILING, "aius")

_MOST_TILINGS = 50_000_000


def timed_rows(timings: Source | pd.DataFrame, setup: Setup) -> tuple[pd.DataFrame, list[str]]:
    """Every column of PER_ROW and `time_ns`, by the row's number in the file; and notes on them."""
    rows, device, notes = read_timings(timings, (*TILING, "aius"), clock_ghz=setup.clock_ghz)
    for name in rows.columns.intersection(["tile_m", "tile_n", "split_k", "aius"]):
        for line, value in rows[name].dropna().drop_duplicates().items():
            try:
                setup.changed(**{name: value})
            except InputError as error:
                raise InputError(f"Row {line}: {error}") from None

    is_tiled = any(name in rows for name in TILING)
    searched = TILING if setup.auto_tiling and not is_tiled else ()
    absent = [name for name in PER_ROW if name not in rows and name not in searched]
    blank = [name for name in ("tile_m", "tile_n") if name in rows and rows[name].hasnans]
    rows = rows.assign(**{name: getattr(setup, name) or np.nan for name in absent})
    rows = rows.fillna({"aius": setup.aius_per_server})
    if searched:
        with work_limit(_MOST_TILINGS):
            best = setup.best(**{name: rows[name].to_numpy() for name in (*_GEMM, "aius")})
        rows = rows.assign(**{name: getattr(best, name) for name in TILING})
    blanks = {"tile_m": setup.tile_m, "tile_n": setup.tile_n, "tile_k": rows["k"], "split_k": 1}
    rows = rows.fillna(blanks).astype(dict.fromkeys((*TILING, "aius"), int))

    said = list(notes)
    if device:
        said.append(f"The table says that it was measured on {shown(device)}.")
    if searched:
        said.append("The table has no tiling, so each row takes its best, as the scenario does.")
    if taken := absent + blank:
        said.append(f"Not in the table, so taken from the scenario: {_listed(setup, taken)}.")
    if own := [name for name in setup.differences() if name in MACHINE and name not in FITTED]:
        said.append(f"The machine is taken to have the scenario's {_listed(setup, own)}.")
    if overflowing := int(np.sum(~design_of_rows(rows, setup.hardware).fits)):
        said.append(
            f"{counted(overflowing, 'row')} would overflow SRAM with that tiling, and may have "
            "run with another: tile_m, tile_n and tile_k can say which."
        )
    return rows[[*PER_ROW, "time_ns"]].rename_axis("row"), said


def _listed(setup: Setup, names: list[str]) -> str:
    return "; ".join(f"{settings_of(Setup)[name].label} {setup.display(name)}" for name in names)


def design_of_rows(rows: pd.DataFrame, hardware: Hardware, **inputs: Any) -> Design:
    return checked_design(hardware, **inputs, **{name: rows[name].to_numpy() for name in PER_ROW})


def with_rate_columns(hardware: Hardware, rows: pd.DataFrame) -> Hardware:
    """Add rates for each type that a row's A and B share, so that the row computes in that type."""
    alike = rows["type_a"][rows["type_a"] == rows["type_b"]]
    lacking = {*STAND_IN.types, *alike} - {*hardware.rates.types}
    added: dict[str, Any] = {
        t.lower(): getattr(STAND_IN, t.lower()) or STAND_IN.bf16 for t in lacking
    }
    return replace(hardware, rates=replace(hardware.rates, **added))
