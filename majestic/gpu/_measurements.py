"""Measured GEMM times as a chip's fit needs them: in µs, by the type that they were computed in."""

import re

import pandas as pd

from majestic.core.checks import InputError, option, shown
from majestic.core.files import Source
from majestic.core.timings import OPERANDS, read_timings
from majestic.core.units import counted
from majestic.gpu._chip import Chip
from majestic.gpu.dtypes import STORED_TYPES, operands

# What tells chips apart in names such as "NVIDIA A100-SXM4-80GB", "h100_sxm" or "RTX 4090".
_PART = r"\b(?:(?:g?[abh]|[lpv]|mi|[gr]tx ?)\d{2,4}|[lt]4\b|v\d[ep]\b|cpu\b)"
_FORM = r"\b(?:sxm|pcie|nvl)"
_MEMORY = r"\b\d+ ?gb\b"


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
    """The rows of `dtype`. If the table has no type column, all rows are taken to be of it."""
    wanted = None if dtype is None else operands(option("dtype", dtype, STORED_TYPES)).dtype
    if "dtype" not in rows:
        return rows.assign(dtype=wanted or "BF16")
    if wanted and not (rows["dtype"] == wanted).any():
        present = ", ".join(rows["dtype"].unique()) or "none"
        raise InputError(f"dtype: the table has no {wanted} rows; it has {present}")
    return rows[rows["dtype"] == wanted] if wanted else rows


def check_device(chip: Chip, device: str) -> list[str]:
    """Refuse a `device` that contradicts the chip's name; note one that does not confirm it."""
    for pattern in (_PART, _FORM, _MEMORY):
        of_device, of_chip = _found(pattern, device), _found(pattern, chip.name)
        if of_device and of_chip and of_device.isdisjoint(of_chip):
            raise InputError(
                f"chip: the table was measured on {shown(device)}, not on {chip.name}. Choose that "
                "chip, or define it with its own peaks, bandwidth and SMs"
            )
    if device in ("", chip.name) or _found(_PART, device) & _found(_PART, chip.name):
        return []
    return [f"The table names its device {shown(device)}, which is taken to be {chip.name}."]


def _found(pattern: str, name: str) -> set[str]:
    return {word.replace(" ", "") for word in re.findall(pattern, name.lower().replace("_", " "))}
