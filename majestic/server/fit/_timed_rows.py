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
from majestic.server.inputs import IN_A_MODEL, PER_GEMM
from majestic.server.rates import STAND_IN
from majestic.server.search import work_limit
from majestic.server.setup import Setup
from majestic.server.tiling import TILING

_GEMM = tuple(name for name in PER_GEMM if name not in IN_A_MODEL)
PER_ROW = (*_GEMM, *TILING, "aius")

_MOST_TILINGS = 50_000_000


def timed_rows(
    timings: Source | pd.DataFrame, setup: Setup, *, may_split: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Every column of PER_ROW and `time_ns`, by the row's number in the file; and notes on them.

    A time does not show whether K was split. So where a row's tiling has to be guessed, it is
    guessed among those that split only if the user has said that the kernels `may_split`.
    """
    rows, device, file_notes = read_timings(timings, (*TILING, "aius"), clock_ghz=setup.clock_ghz)
    _check_against(setup, rows)
    notes = list(file_notes)
    if device:
        notes.append(f"The table says that it was measured on {shown(device)}.")

    is_searched = setup.auto_tiling and not any(name in rows for name in TILING)
    needed = (*_GEMM, "aius") if is_searched else PER_ROW
    absent = [name for name in needed if name not in rows]
    with_blanks = [name for name in ("tile_m", "tile_n") if name in rows and rows[name].hasnans]
    rows = rows.assign(**{name: getattr(setup, name) or np.nan for name in absent})
    rows = rows.fillna({"aius": setup.aius_per_server})
    if is_searched:
        rows = _with_best_tilings(rows, setup, may_split)
        notes.append(_on_best_tilings(rows))
    blanks = {"tile_m": setup.tile_m, "tile_n": setup.tile_n, "tile_k": rows["k"], "split_k": 1}
    rows = rows.fillna(blanks).astype(dict.fromkeys((*TILING, "aius"), int))

    if taken := [*absent, *with_blanks, *behaviour_of(setup)]:
        notes.append(f"Not in the table, so taken from the scenario: {_listed(setup, taken)}.")
    if own := [name for name in setup.differences() if name in MACHINE and name not in FITTED]:
        notes.append(f"The machine is taken to have the scenario's {_listed(setup, own)}.")
    if overflowing := int(np.sum(~design_of_rows(rows, setup.hardware).fits)):
        notes.append(
            f"{counted(overflowing, 'row')} would overflow SRAM with that tiling, and may have "
            "run with another: tile_m, tile_n and tile_k can say which."
        )
    return rows[[*PER_ROW, "time_ns"]].rename_axis("row"), notes


def behaviour_of(setup: Setup) -> dict[str, Any]:
    """The inputs that no table has a column for, where they are not those of a plain GEMM."""
    return {x: getattr(setup, x) for x in IN_A_MODEL if getattr(setup, x) != getattr(Setup, x)}


def _check_against(setup: Setup, rows: pd.DataFrame) -> None:
    """Refuse, by row, a tile or a count that this server cannot have."""
    for name in rows.columns.intersection(["tile_m", "tile_n", "split_k", "aius"]):
        for line, value in rows[name].dropna().drop_duplicates().items():
            try:
                setup.changed(**{name: value})
            except InputError as error:
                raise InputError(f"Row {line}: {error}") from None


def _with_best_tilings(rows: pd.DataFrame, setup: Setup, may_split: bool) -> pd.DataFrame:
    gemms = {name: rows[name].to_numpy() for name in (*_GEMM, "aius")}
    with work_limit(_MOST_TILINGS):
        best = setup.best(**gemms, allow_split=may_split, split_k=1)
    return rows.assign(**{name: getattr(best, name) for name in TILING})


def _on_best_tilings(rows: pd.DataFrame) -> str:
    if split := int((rows["split_k"] > 1).sum()):
        which = f"its best, which splits K in {counted(split, 'row')}"
    else:
        which = "its best that does not split K"
    return (
        f"The table has no tiling, so each row is taken to have run with {which}. "
        "The columns tile_m, tile_n, tile_k and split_k can say otherwise."
    )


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
