"""The output of GEMM benchmarks as a plain table, with one row for each problem at its best time.

BLAS is column-major: it computes Cᵀ = Bᵀ × Aᵀ, so its n is our m, and its B is our A.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from majestic.core.checks import InputError, refusal, shown, typed_number
from majestic.core.dtypes import is_wide, named
from majestic.core.tables import Row, Table
from majestic.core.units import counted

_HEADERS = ("name", "m", "k", "n", "count", "type_a", "type_b", "us")
_BANNER = re.compile(r"(?:hipblaslt|rocblas)_version_.*|problem_id_\d+")
_DEVICE = re.compile(r"Device ID \d+ : (.+?)(?: gfx.*)?")
_NUMBER = re.compile(r"\d[\d.,]*")
_SOLUTION_NUMBER = re.compile(r"^\d+_")
_TUNABLE_NAME = re.compile(r"(\w*?Gemm\w*?)TunableOp_(.+)_[NT]{2}")
_TUNABLE_SIZES = re.compile(r"[nt]{2}_(\d+)_(\d+)_(\d+)(?:_B_(\d+))?(?:_\w*)?")
_TUNABLE_TYPE = re.compile(r"Float[48]_e\dm\d[a-z]*(?:_x2)?|[^_]+")
_CUTLASS_GEMMS = ("gemm", "block_scaled_gemm", "blockwise_gemm")
_CUTLASS_FP4 = {"ue4m3xe2m1": "NVFP4", "ue8m0xe2m1": "MXFP4"}
_WRONG = ("failed", "incorrect")
_COLUMN_MAJOR = "The log is column-major, so its n is read as m, and its B as A"


@dataclass(frozen=True, kw_only=True)
class Log(Table):
    device: str
    notes: list[str]
    uncounted: tuple[str, ...]


class _Run(NamedTuple):
    row: Row
    sizes: tuple[int, ...]
    """Our m, k, n and count."""
    types: tuple[str, str]
    us: float
    """0 if it has no time."""
    variant: tuple[str, ...] = ()
    """What else tells one problem from another, such as the transposes."""


def begins_log(names: Sequence[str]) -> bool:
    return (
        _is_blas_header(names)
        or _is_cutlass_header(names)
        or (len(names) > 1 and bool(_TUNABLE_SIZES.fullmatch(names[1])))
        or (names[0] == "validator" and len(names) == 3)
        or bool(_BANNER.fullmatch(names[0]))
    )


def _is_blas_header(names: Sequence[str]) -> bool:
    return not {"hipblaslt_gflops", "rocblas_gflops"}.isdisjoint(names)


def _is_cutlass_header(names: Sequence[str]) -> bool:
    return {"problem", "provider", "operationkind"} <= set(names)


def read_log(rows: Sequence[Row], separator: str) -> Log:
    """`rows` start with the first for which `begins_log` is true."""
    best: dict[object, _Run] = {}
    left_out: dict[str, list[int]] = {}
    runs, column_major = 0, False
    for row, block in _results(rows, separator):
        try:
            is_cutlass = block is not None and _is_cutlass_header(block.headers)
            read_run = _cutlass if is_cutlass else _blas
            run = _tunable(row) if block is None else read_run(block, row)
            if odd := [t for t in run.types if t and not (named(t) or is_wide(t))]:
                raise _UncountedError(f"GEMMs of the type {shown(odd[0])}")
        except _UncountedError as what:
            left_out.setdefault(str(what), []).append(row.line)
            continue
        runs, column_major = runs + 1, column_major or not is_cutlass
        earlier = best.setdefault(key := (run.sizes, run.types, run.variant), run)
        if run.us and (not earlier.us or run.us < earlier.us):
            best[key] = run
    uncounted = tuple(
        f"{what} ({counted(len(at), 'row')}, from row {at[0]})" for what, at in left_out.items()
    )
    if not best:
        holds = f"only {'; '.join(uncounted[:3])}" if uncounted else "no line of results"
        raise InputError(f"This benchmark's log has no plain GEMM: it holds {holds}")
    notes = [_COLUMN_MAJOR] if column_major else []
    notes.append(
        "A log does not say how often a GEMM runs, so each counts once"
        + (f", at its best time: {len(best):,} from {runs:,} rows" if runs > len(best) else "")
    )
    plain, device = tuple(map(_plain, best.values())), _device(rows)
    return Log(_HEADERS, plain, ",", ("name",), device=device, notes=notes, uncounted=uncounted)


class _UncountedError(Exception):
    """Raised for a row that is not a plain GEMM. The message says what it is instead."""


def _plain(run: _Run) -> Row:
    name = "×".join(map(str, run.sizes[:3]))
    return Row(run.row.line, (name, *map(str, run.sizes), *run.types, str(run.us or "")))


def _device(rows: Sequence[Row]) -> str:
    for row in rows:
        if row.text(0) == "Validator" and row.text(1) == "GCN_ARCH_NAME":
            return row.text(2).partition(":")[0]
        if found := _DEVICE.fullmatch(row.text(0)[:200]):
            return found[1]
    return ""


def _results(rows: Sequence[Row], separator: str) -> Iterator[tuple[Row, Table | None]]:
    """Each line of results, with the lines under its header as a table. TunableOp has no header."""
    blocks: list[tuple[tuple[str, ...], list[Row]]] = []
    for row in rows:
        if "TunableOp_" in row.text(0) or _TUNABLE_SIZES.fullmatch(row.text(1)):
            yield row, None
        elif sum(bool(_NUMBER.fullmatch(cell)) for cell in row.cells) > 1:
            if not blocks:
                raise row.error("it holds results, but has no header above it")
            blocks[-1][1].append(row)
        elif len(row.cells) > 3:
            # hipblaslt-bench numbers its solutions, as in `[0]:transA`.
            names = tuple(_SOLUTION_NUMBER.sub("", name) for name in row.as_headers())
            if _is_blas_header(names) or _is_cutlass_header(names):
                blocks.append((names, []))
    for headers, results in blocks:
        block = Table(headers, tuple(results), separator)
        block.require_aligned(short_rows=False)
        yield from ((row, block) for row in results)


def _sizes(block: Table, row: Row, order: str) -> tuple[int, ...]:
    columns = [block.column(name) for name in order]
    if None in columns:
        raise _UncountedError("routines that are not GEMMs")
    sizes = (block.whole(row, column) for column in columns if column is not None)
    return *sizes, block.optional(row, block.column("batch_count"))


def _blas(block: Table, row: Row) -> _Run:
    """hipblaslt-bench and rocblas-bench."""
    cells = dict(zip(block.headers, row.cells, strict=False))
    if cells.get("transa", "N").upper() not in ("N", "T", "C"):
        raise row.error(refusal("transA", "N, T or C", cells["transa"]))
    if typed_number(cells.get("grouped_gemm", "0")) != 0:
        raise _UncountedError("grouped GEMMs")
    types = cells.get("b_type", ""), cells.get("a_type", "")
    variant = tuple(cells.get(name, "") for name in ("transa", "transb"))
    return _Run(row, _sizes(block, row, "nkm"), types, block.time(row, block.column("us")), variant)


def _cutlass(block: Table, row: Row) -> _Run:
    """Its m and n are those of the product, and `A` is a type and a layout: `bf16:row`."""
    cells = dict(zip(block.headers, row.cells, strict=False))
    if (kind := cells.get("operationkind", "")) not in _CUTLASS_GEMMS:
        raise _UncountedError(f"operations of the kind {shown(kind)}")
    fp4 = next((t for word, t in _CUTLASS_FP4.items() if word in cells.get("operation", "")), "")
    type_a, type_b = (cells.get(operand, "").partition(":")[0] for operand in "ab")
    type_a, type_b = (fp4 if fp4 and t.endswith("e2m1") else t for t in (type_a, type_b))
    ran = cells.get("status") == "success" and cells.get("disposition") not in _WRONG
    us = block.time(row, block.column("runtime")) * 1e3 if ran else 0.0
    return _Run(row, _sizes(block, row, "mkn"), (type_a, type_b), us)


def _tunable(row: Row) -> _Run:
    """Operator, sizes, kernel and milliseconds. A list of untuned GEMMs has only the first two."""
    name, sizes = _TUNABLE_NAME.fullmatch(row.text(0)[:200]), _TUNABLE_SIZES.fullmatch(row.text(1))
    if not name:
        raise _UncountedError(f"calls of {shown(row.text(0))}")
    if not sizes:
        raise row.error(f"{shown(row.text(1))} is not as TunableOp writes sizes: tn_M_N_K_…")
    as_row = Row(row.line, (*sizes.groups(""), row.text(3)))
    block = Table(("m", "n", "k", "batch_count", "time"), (as_row,), ",")
    types = _TUNABLE_TYPE.findall(name[2]) or [name[2]]  # A scaled GEMM names A, B and C.
    us = block.time(as_row, block.column("time")) * 1e3
    return _Run(row, _sizes(block, as_row, "nkm"), (types[:2][-1], types[0]), us, row.cells[:2])
