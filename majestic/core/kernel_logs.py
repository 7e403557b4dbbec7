"""The output of GEMM benchmarks as a plain table: one row for each problem at its best time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from majestic.core.blas_calls import BEGINNING, COLUMN_MAJOR, BlasCall, LoggedGemm, UncountedError
from majestic.core.checks import InputError, refusal, shown, typed_number
from majestic.core.tables import FileTable, Row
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
_NO_TYPE = (
    "Runs that name no type are kept apart, and taken to be of the default type. Keep each "
    "command above its result, or run rocblas-bench with --log_datatype"
)


@dataclass(frozen=True, kw_only=True)
class Log(FileTable):
    device: str
    notes: list[str]
    uncounted: tuple[str, ...]


class _Run(NamedTuple):
    row: Row
    problem: LoggedGemm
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


def is_command(row: Row) -> bool:
    """Whether the row echoes a benchmark's command."""
    return bool(BEGINNING.search(" ".join(row.cells)))


def read_log(rows: Sequence[Row], separator: str) -> Log:
    """`rows` start with any commands, and then the first for which `begins_log` is true."""
    best: dict[object, _Run] = {}
    left_out: dict[str, list[int]] = {}
    runs, is_column_major = 0, False
    for row, block, command in _results(rows, separator):
        is_cutlass = block is not None and _is_cutlass_header(block.headers)
        try:
            if block is None:
                run = _tunable(row)
            elif is_cutlass:
                run = _cutlass(block, row)
            else:
                run = _blas(block, row, command)
            run.problem.require_known_types()
        except UncountedError as what:
            left_out.setdefault(str(what), []).append(row.line)
            continue
        runs += 1
        is_column_major = is_column_major or not is_cutlass
        key = run.problem, run.variant
        earlier = best.setdefault(key, run)
        if run.us and (not earlier.us or run.us < earlier.us):
            best[key] = run
    uncounted = tuple(
        f"{what} ({counted(len(at), 'row')}, from row {at[0]})" for what, at in left_out.items()
    )
    if not best:
        holds = f"only {'; '.join(uncounted[:3])}" if uncounted else "no line of results"
        raise InputError(f"This benchmark's log has no plain GEMM: it holds {holds}")
    notes = [COLUMN_MAJOR] if is_column_major else []
    once = "A log does not say how often a GEMM runs, so each counts once"
    if runs > len(best):
        once += f", at its best time: {len(best):,} from {runs:,} rows"
    notes.append(once)
    if not all(run.problem.type_a for run in best.values()):
        notes.append(_NO_TYPE)
    return Log(
        headers=_HEADERS,
        rows=tuple(map(_plain, best.values())),
        separator=",",
        text_columns=("name",),
        device=_device(rows),
        notes=notes,
        uncounted=uncounted,
    )


def _plain(run: _Run) -> Row:
    return Row(run.row.line, (run.problem.name, *map(str, run.problem), str(run.us or "")))


def _device(rows: Sequence[Row]) -> str:
    for row in rows:
        if row.text(0) == "Validator" and row.text(1) == "GCN_ARCH_NAME":
            return row.text(2).partition(":")[0]
        if found := _DEVICE.fullmatch(row.text(0)[:200]):
            return found[1]
    return ""


def _results(rows: Sequence[Row], separator: str) -> Iterator[tuple[Row, FileTable | None, str]]:
    """Each line of results, the table of those under its header, and the command above it.

    TunableOp has no header.
    """
    blocks: list[tuple[tuple[str, ...], list[Row]]] = []
    command_above: dict[Row, str] = {}
    command = ""
    for row in rows:
        text = " ".join(row.cells)
        if "TunableOp_" in row.text(0) or _TUNABLE_SIZES.fullmatch(row.text(1)):
            yield row, None, ""
        elif found := BEGINNING.search(text):
            command = text[found.start() :]
        elif sum(bool(_NUMBER.fullmatch(cell)) for cell in row.cells) > 1:
            if not blocks:
                raise row.error("it holds results, but has no header above it")
            blocks[-1][1].append(row)
            command_above[row] = command
            command = ""  # The next run's command may not have been echoed.
        elif len(row.cells) > 3:
            # hipblaslt-bench numbers its solutions, as in `[0]:transA`.
            names = tuple(_SOLUTION_NUMBER.sub("", name) for name in row.as_headers())
            if _is_blas_header(names) or _is_cutlass_header(names):
                blocks.append((names, []))
    for headers, results in blocks:
        block = FileTable(headers, tuple(results), separator)
        block.require_aligned(short_rows=False)
        yield from ((row, block, command_above[row]) for row in results)


def _problem(block: FileTable, row: Row, type_a: str, type_b: str) -> LoggedGemm:
    """With m, k and n as the log names them."""
    columns = [block.column(name) for name in "mkn"]
    if None in columns:
        raise UncountedError("routines that are not GEMMs")
    m, k, n = (block.whole(row, column) for column in columns if column is not None)
    count = block.optional(row, block.column("batch_count"))
    return LoggedGemm(m=m, k=k, n=n, count=count, type_a=type_a, type_b=type_b)


def _row_major(given: LoggedGemm) -> LoggedGemm:
    """BLAS computes Cᵀ = Bᵀ × Aᵀ."""
    return given._replace(m=given.n, n=given.m, type_a=given.type_b, type_b=given.type_a)


def _blas(block: FileTable, row: Row, command: str) -> _Run:
    """hipblaslt-bench and rocblas-bench. The second prints no types, but its command has them."""
    cells = dict(zip(block.headers, row.cells, strict=False))
    if cells.get("transa", "N").upper() not in ("N", "T", "C"):
        raise row.error(refusal("transA", "N, T or C", cells["transa"]))
    if typed_number(cells.get("grouped_gemm", "0")) != 0:
        raise UncountedError("grouped GEMMs")
    problem = _row_major(_problem(block, row, cells.get("a_type", ""), cells.get("b_type", "")))
    variant = cells.get("transa", ""), cells.get("transb", "")
    if command and not problem.type_a:
        problem = _typed_by(command, problem)
    us = block.time(row, block.column("us"))
    # Runs of unknown types may be different problems, so neither's time stands for the other.
    return _Run(row, problem, us, variant if problem.type_a else (str(row.line),))


def _typed_by(command: str, problem: LoggedGemm) -> LoggedGemm:
    """A command that has variables for its sizes, or takes them from a file, tells nothing."""
    with suppress(InputError):
        asked = BlasCall(command).problem()
        if asked and asked.name == problem.name and "$" not in asked.type_a + asked.type_b:
            return problem._replace(type_a=asked.type_a, type_b=asked.type_b)
    return problem


def _cutlass(block: FileTable, row: Row) -> _Run:
    """Its m and n are those of the product, and `A` is a type and a layout: `bf16:row`."""
    cells = dict(zip(block.headers, row.cells, strict=False))
    if (kind := cells.get("operationkind", "")) not in _CUTLASS_GEMMS:
        raise UncountedError(f"operations of the kind {shown(kind)}")
    fp4 = next((t for word, t in _CUTLASS_FP4.items() if word in cells.get("operation", "")), "")
    type_a, type_b = (cells.get(operand, "").partition(":")[0] for operand in "ab")
    type_a, type_b = (fp4 if fp4 and t.endswith("e2m1") else t for t in (type_a, type_b))
    ran = cells.get("status") == "success" and cells.get("disposition") not in _WRONG
    us = block.time(row, block.column("runtime")) * 1e3 if ran else 0.0
    return _Run(row, _problem(block, row, type_a, type_b), us)


def _tunable(row: Row) -> _Run:
    """Operator, sizes, kernel and milliseconds. A list of untuned GEMMs has only the first two."""
    name = _TUNABLE_NAME.fullmatch(row.text(0)[:200])
    sizes = _TUNABLE_SIZES.fullmatch(row.text(1))
    if not name:
        raise UncountedError(f"calls of {shown(row.text(0))}")
    if not sizes:
        raise row.error(f"{shown(row.text(1))} is not as TunableOp writes sizes: tn_M_N_K_…")
    as_row = Row(row.line, (*sizes.groups(""), row.text(3)))
    block = FileTable(("m", "n", "k", "batch_count", "time"), (as_row,), ",")
    types = _TUNABLE_TYPE.findall(name[2]) or [name[2]]  # A scaled GEMM names A, B and C.
    us = block.time(as_row, block.column("time")) * 1e3
    type_b = types[1] if len(types) > 1 else types[0]
    return _Run(row, _row_major(_problem(block, as_row, types[0], type_b)), us, row.cells[:2])
