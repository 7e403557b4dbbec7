"""Measured GEMM times as a chip's fit needs them: in µs, by the type that they were computed in."""

import re

import pandas as pd

from majestic._checks import InputError, option, shown
from majestic._files import Source
from majestic._timings import OPERANDS, read_timings
from majestic._units import counted
from majestic.gpu._chip import Chip
from majestic.gpu.dtypes import STORED_TYPES, operands

# A part's number, as in "NVIDIA A100-SXM4-80GB", "h100_sxm", "MI300X" or "RTX 4090".
_PART = re.compile(r"\b(?:(?:g?[abh]|[lv]|mi|[gr]tx ?)\d{2,4}|[lt]4\b|v\d[ep]\b)")


def read_measurements(source: Source | pd.DataFrame) -> pd.DataFrame:
    """Read m, k, n and time_us, with count and dtype where given, from a path or from bytes.

    `attrs` has the `device` that the table names, and `notes` on what was left out.
    """
    rows, device, notes = read_timings(source, types=STORED_TYPES, unit="us")
    if typed := [name for name in OPERANDS if name in rows]:
        pairs = [operands(*names) for names in rows[typed].to_numpy()]
        rows = rows.drop(columns=typed).assign(dtype=[pair.dtype for pair in pairs])
        if widened := sum(pair.widened for pair in pairs):
            rows = rows[[not pair.widened for pair in pairs]]
            notes += (
                f"Left out {counted(widened, 'row')} whose type_a and type_b differ in width: "
                "a fit is of one type's kernels.",
            )
    earlier = source.attrs if isinstance(source, pd.DataFrame) else {}
    rows.attrs = {
        "device": device or earlier.get("device", ""),
        "notes": (*earlier.get("notes", ()), *notes),
    }
    return rows.reset_index(drop=True)


def of_type(rows: pd.DataFrame, dtype: str | None) -> pd.DataFrame:
    """`dtype` picks rows of a typed table, or types an untyped one."""
    wanted = None if dtype is None else operands(option("dtype", dtype, STORED_TYPES)).dtype
    if "dtype" not in rows:
        return rows.assign(dtype=wanted or "BF16")
    if wanted and not (rows["dtype"] == wanted).any():
        present = ", ".join(rows["dtype"].unique()) or "none"
        raise InputError(f"dtype: the table has no {wanted} rows; it has {present}")
    return rows[rows["dtype"] == wanted] if wanted else rows


def require_measured_on(chip: Chip, device: str) -> None:
    """Refuse where the table and the chip each name a part, and not the same one."""
    theirs, ours = (_parts(name) for name in (device, chip.name))
    if theirs and ours and theirs.isdisjoint(ours):
        raise InputError(
            f"chip: the table was measured on {shown(device)}, not on {chip.name}. Choose that "
            "chip, or define it with its own peaks, bandwidth and SMs"
        )


def _parts(name: str) -> set[str]:
    return {part.replace(" ", "") for part in _PART.findall(name.lower().replace("_", " "))}
