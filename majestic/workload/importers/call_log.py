"""The logs that hipBLASLt and rocBLAS write of a program's calls, streamed a line at a time."""

import codecs
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import BinaryIO

from majestic.core.blas_calls import BEGINNING, COLUMN_MAJOR, BlasCall, LoggedGemm, UncountedError
from majestic.core.checks import InputError
from majestic.core.dtypes import named
from majestic.core.files import check_limit, chunks
from majestic.core.tables import MAX_ROWS
from majestic.core.units import counted
from majestic.workload.gemm import WARNING, Gemm, Layers
from majestic.workload.importers._file import WIDE_NOTE, File, listed
from majestic.workload.importers._operations import (
    guessed_weights,
    lm_head,
    passes_note,
    with_b_share,
    with_batched_b_guessed,
)

MAX_BYTES = 1024 * 2**20
MAX_LINE = 2**20
"""In characters."""

_HEADER_SEARCH_LINES = 100
_LONGEST_CALL = 4096
_RESULTS = re.compile(r"(?:rocblas|hipblaslt)-gflops", re.IGNORECASE)
_TRACE_LAYER = re.compile(r"^rocblas_\w*gemm\w*,[NTC],|\]\[rocblaslt_matmul\]", re.MULTILINE)
_COUNT = re.compile(r"\s*(\d{1,18})\s+(?:\./)?")
"""What `sort | uniq -c` puts before a line."""
_ONE_LIBRARY = "The log holds only BLAS calls, so the total has no fused attention or other kernel"


def accepts(head: bytes) -> bool:
    """Whether it lists calls. A benchmark's results, or a table, may quote a command too."""
    text = head.decode(json.detect_encoding(head), "replace")
    if not (BEGINNING.search(text) or _TRACE_LAYER.search(text)) or _RESULTS.search(text):
        return False
    if head.startswith(b"PK") or text.lstrip().startswith('{"'):
        return False
    lines = text.splitlines()[:_HEADER_SEARCH_LINES]
    return not any({"m", "k", "n"} <= set(re.split(r'[\s,;|"]+', line.lower())) for line in lines)


class _Tally:
    """One library's calls, in one of the two forms that it logs."""

    def __init__(self) -> None:
        self.problems: Counter[LoggedGemm] = Counter()
        self.left_out: Counter[str] = Counter()


def read(stream: BinaryIO, file: File) -> Layers:
    tallies = _tallies(stream, file)
    problems: Counter[LoggedGemm] = Counter()
    left_out: Counter[str] = Counter()
    for tally in tallies:
        problems.update(tally.problems)
        left_out.update(tally.left_out)
    uncounted = [f"{what} ({counted(times, 'call')})" for what, times in left_out.most_common()]
    if not problems:
        cause = f", only {listed(uncounted)}" if uncounted else ""
        raise InputError(
            f"This log of BLAS calls has no GEMM that can be read{cause}. Record it with "
            "HIPBLASLT_LOG_MASK=32 or 64, or with ROCBLAS_LAYER=2 or 4"
        )
    gemms = [_gemm(problem, times) for problem, times in problems.items()]
    batched = {gemm.name for gemm in gemms if gemm.count > 1}
    gemms = with_batched_b_guessed(gemms, batched)
    passes = _passes(gemms)
    gemms = [g if g.b_holds == "activations" else with_b_share(g, 1 / passes) for g in gemms]
    notes = [COLUMN_MAJOR, _ONE_LIBRARY]
    if passes > 1:
        notes.append(passes_note("log", passes))
    elif any(gemm.repeat > 1 for gemm in gemms):
        notes.append(
            "The log is read as one step, so each call has weights of its own. If it holds "
            "several, the weights are overstated: log one step"
        )
    if any(None in (gemm.type_a, gemm.type_b) for gemm in gemms):
        notes.append(WIDE_NOTE)
    if len(tallies) > 1:
        notes.append(f"{WARNING}a call that rocBLAS hands on to hipBLASLt is in both their logs")
    notes += guessed_weights(gemms, batched)
    phrases = (listed(uncounted),) if uncounted else ()
    return Layers(tuple(gemms), tuple(notes), origin="report", uncounted=phrases)


def _gemm(problem: LoggedGemm, times: int) -> Gemm:
    return Gemm(
        problem.name if problem.count == 1 else f"batched {problem.name}",
        m=problem.m,
        k=problem.k,
        n=problem.n,
        count=problem.count,
        repeat=times,
        type_a=named(problem.type_a),
        type_b=named(problem.type_b),
    )


def _passes(gemms: list[Gemm]) -> int:
    """A profile has no order, so an LM head is the only sign of steps."""
    uses: Counter[tuple[int, int]] = Counter()
    for gemm in gemms:
        if gemm.count == 1:
            uses[gemm.k, gemm.n] += gemm.repeat
    head = lm_head(uses)
    return uses[head] if head else 1


def _tallies(stream: BinaryIO, file: File) -> list[_Tally]:
    """One for each library. Where it logged both forms, its profile only repeats its lines."""
    found: dict[tuple[str, bool], _Tally] = defaultdict(_Tally)
    parsed = lru_cache(maxsize=1024)(_parsed)
    for number, line in enumerate(_lines(stream, file), start=1):
        try:
            for text, copies in _calls(line):
                call, work = parsed(text)
                tally = found[call.library, call.is_profile]
                if isinstance(work, LoggedGemm):
                    tally.problems[work] += copies * call.times
                elif work:
                    tally.left_out[work] += copies * call.times
                kinds = len(tally.problems) + len(tally.left_out)
                check_limit("the log", kinds, MAX_ROWS, "different calls")
        except InputError as error:
            raise InputError(f"Line {number:,}: {error}") from None
    return [
        tally
        for (library, is_profile), tally in found.items()
        if not (is_profile and (library, False) in found)
    ]


def _calls(line: str) -> Iterator[tuple[str, int]]:
    """Each call and how often it ran. Processes that share a stream may run lines together."""
    starts = [match.start() for match in BEGINNING.finditer(line)]
    for start, end in pairwise([*starts, len(line)]):
        count = _COUNT.fullmatch(line, 0, start)
        yield line[start : min(end, start + _LONGEST_CALL)], int(count[1]) if count else 1


def _parsed(text: str) -> tuple[BlasCall, LoggedGemm | str | None]:
    """The call, and its GEMM, or what it does instead."""
    call = BlasCall(text)
    try:
        if problem := call.problem():
            problem.require_known_types()
    except UncountedError as what:
        return call, str(what)
    return call, problem


def _lines(stream: BinaryIO, file: File) -> Iterator[str]:
    total = 0
    for chunk in chunks(stream, MAX_BYTES):  # A quick pass, to refuse a log past its limit.
        file.report(0, 1)
        total += len(chunk)
    encoding = json.detect_encoding(next(chunks(stream, MAX_BYTES)))
    done, unfinished = 0, ""
    for text in codecs.iterdecode(chunks(stream, MAX_BYTES), encoding, "replace"):
        done += len(text)
        file.report(done, total)
        *lines, unfinished = (unfinished + text).splitlines(keepends=True)
        check_limit("A line of the log", len(unfinished), MAX_LINE, "characters")
        yield from lines
    yield unfinished
