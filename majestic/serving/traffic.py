"""A user's own requests, as the five numbers of a load; and the loads that come ready."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from majestic.core.checks import (
    InputError,
    Values,
    common_shape,
    number,
    refusal,
    shown,
    spread,
    typed_number,
)
from majestic.core.files import Source, check_limit, read_bytes, read_text
from majestic.core.table_files import Wanted, open_table
from majestic.core.tables import MAX_ROWS, TIME_UNITS_NS, FileTable, Row, is_blank
from majestic.serving.load import MAX_TOKENS, PAUSE_S
from majestic.serving.lru import Reuse

BLOCK_TOKENS = 512
"""Each of Mooncake's hashes stands for so many tokens."""

LOADS: dict[str, dict[str, float]] = {
    "chat": {
        "prompt_tokens": 12_035,
        "cached_tokens": 4497,
        "output_tokens": 343,
        "pause_s": 114.0,
        "mean_pause_s": 213.0,
    },
    "documents": {
        "prompt_tokens": 65_536,
        "cached_tokens": 64_880,
        "output_tokens": 512,
        "pause_s": 120.0,
        "mean_pause_s": 120.0,
    },
    "agents": {
        "prompt_tokens": 129_289,
        "cached_tokens": 124_748,
        "output_tokens": 436,
        "pause_s": 10.0,
        "mean_pause_s": 201.0,
    },
}
"""`read_traffic` of Mooncake's conversations (FAST '25), and of callanjfox/kv-cache-tester's coding
agents, both Apache-2.0. We chose the documents."""

_COLUMNS = {
    "prompt_tokens": ("input_tokens", "input_length", "contexttokens", "request_tokens"),
    "output_tokens": ("completion_tokens", "output_length", "generatedtokens", "response_tokens"),
    "cached_tokens": ("cached_input_tokens", "cached_prompt_tokens"),
    "session": ("session_id", "conversation", "conversation_id"),
}
"""Each column's other names."""
_LAST_TIMESTAMP_MS = 1e15
_HEAD = 4096
_JSON_LINE = re.compile(r"^[\s\[]*\{", re.MULTILINE)
_COMMENT_MARKS = ("#", "//", "```")


@dataclass(frozen=True)
class Traffic:
    """The lengths are means, to the nearest token."""

    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    pause_s: float
    mean_pause_s: float
    """The median and the mean. A mean below the median is raised to it."""
    answer_s: float
    """The mean time of an answer, where a table gives it. In a log it is part of the pause."""
    requests: int
    requests_per_s: float
    """NaN where the file does not tell."""
    notes: tuple[str, ...]

    @property
    def load(self) -> dict[str, float]:
        """As keywords of `capacity`."""
        return {name: getattr(self, name) for name in LOADS["chat"]}

    def found_share(
        self, cache_tokens: ArrayLike, requests_per_s: ArrayLike | None = None
    ) -> Values:
        """The share of prompts' tokens that an LRU cache of this size finds. Both broadcast."""
        is_unlimited = np.equal(np.array(cache_tokens, dtype=object), math.inf)
        limited = np.where(is_unlimited, 0, np.array(cache_tokens, dtype=object))
        room = np.where(is_unlimited, math.inf, number("cache_tokens", limited, low=0, high=1e30))
        if requests_per_s is None and math.isnan(self.requests_per_s):
            raise InputError("The file does not tell its rate of requests. Give requests_per_s")
        rate = np.array(self.requests_per_s)
        if requests_per_s is not None:
            rate = number("requests_per_s", requests_per_s, low=1e-9, high=1e12)
        shape = common_shape(cache_tokens=room, requests_per_s=rate)
        seen_share = self.cached_tokens / self.prompt_tokens
        reuse = Reuse(self.pause_s, self.mean_pause_s, seen_share)
        tokens_per_s = rate * self.prompt_tokens
        idle_room = room - tokens_per_s * self.answer_s
        kept_share = reuse.kept_share(idle_room, tokens_per_s)
        return spread(np.where(room > 0, seen_share * kept_share, 0.0), shape)


class _Turns(NamedTuple):
    prompt_tokens: Sequence[int]
    cached_tokens: Sequence[int]
    output_tokens: Sequence[int]
    pauses_s: Sequence[float]
    pause_weights: Sequence[float]
    answer_s: float
    requests_per_s: float
    notes: Sequence[str]


def read_traffic(file: Source) -> Traffic:
    """Read Mooncake's JSON lines, or a table with a row for each turn. Either may be gzipped.

    Raises:
        InputError: naming the line or row, the value and the cause.
    """
    content = read_bytes(file)
    text = "" if content.startswith(b"PK") else read_text(content)
    turns = _of_json_lines(text) if _JSON_LINE.search(text[:_HEAD]) else _of_table(content)
    median_s, mean_s = 0.0, 0.0
    if turns.pauses_s:
        weights = turns.pause_weights
        median_s = float(np.quantile(turns.pauses_s, 0.5, weights=weights, method="inverted_cdf"))
        mean_s = float(np.average(turns.pauses_s, weights=weights))
    return Traffic(
        prompt_tokens=round(fmean(turns.prompt_tokens)),
        cached_tokens=round(fmean(turns.cached_tokens)),
        output_tokens=max(round(fmean(turns.output_tokens)), 1),
        pause_s=_tidy(median_s),
        mean_pause_s=_tidy(max(mean_s, median_s)),
        answer_s=turns.answer_s,
        requests=len(turns.prompt_tokens),
        requests_per_s=turns.requests_per_s,
        notes=tuple(turns.notes),
    )


def _tidy(seconds: float) -> float:
    """Three figures, which read well in a link, and no longer than a load allows."""
    return min(float(f"{seconds:.3g}"), PAUSE_S.high)


class _Request(NamedTuple):
    at_s: float
    prompt_tokens: int
    output_tokens: int
    hash_ids: list[int]


def _of_json_lines(text: str) -> _Turns:
    """The log names no conversations, so a pause is the time between two uses of a block."""
    requests = sorted(_requests(text), key=lambda request: request.at_s)
    if not requests:
        raise InputError("The log holds no requests")
    last_used_s: dict[int, float] = {}
    cached, pauses_s, weights = [], [], []
    for request in requests:
        seen_tokens = 0
        for block in request.hash_ids:
            if block not in last_used_s:
                break
            tokens = min(BLOCK_TOKENS, request.prompt_tokens - seen_tokens)
            seen_tokens += tokens
            pauses_s.append(request.at_s - last_used_s[block])
            weights.append(tokens)
        cached.append(seen_tokens)
        last_used_s.update(dict.fromkeys(request.hash_ids, request.at_s))
    span_s = requests[-1].at_s - requests[0].at_s
    return _Turns(
        prompt_tokens=[request.prompt_tokens for request in requests],
        cached_tokens=cached,
        output_tokens=[request.output_tokens for request in requests],
        pauses_s=pauses_s,
        pause_weights=weights,
        answer_s=0.0,
        requests_per_s=len(requests) / span_s if span_s >= 1e-6 else math.nan,
        notes=[],
    )


def _requests(text: str) -> Iterator[_Request]:
    lines = text.splitlines()
    check_limit("The log", sum(1 for line in lines if line.strip()), MAX_ROWS, "requests")
    for at, line in enumerate(lines, start=1):
        if line.strip() and not line.lstrip().startswith(_COMMENT_MARKS):
            try:
                yield _request(line)
            except InputError as error:
                raise InputError(f"Line {at}: {error}") from None


def _request(line: str) -> _Request:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise InputError(f"each line must hold one whole JSON object; got {shown(line)}")
    for key in ("timestamp", "input_length", "output_length", "hash_ids"):
        if key not in record:
            raise InputError(f"{key} is missing, which each request of Mooncake's format has")
    prompt_tokens = int(_field(record, "input_length", low=1, high=MAX_TOKENS, is_whole=True))
    blocks, hash_ids = math.ceil(prompt_tokens / BLOCK_TOKENS), record["hash_ids"]
    if not isinstance(hash_ids, list) or not all(
        type(each) in (int, float, str) for each in hash_ids
    ):
        raise refusal("hash_ids", "a list of numbers or of strings", hash_ids)
    # A log may leave a last, partial block without a hash.
    if not prompt_tokens // BLOCK_TOKENS <= len(hash_ids) <= blocks:
        raise InputError(
            f"hash_ids must have one for each {BLOCK_TOKENS} tokens, so {blocks:,} for an "
            f"input_length of {prompt_tokens:,}; got {len(hash_ids):,}"
        )
    return _Request(
        at_s=_field(record, "timestamp", low=0, high=_LAST_TIMESTAMP_MS, is_whole=False) / 1000,
        prompt_tokens=prompt_tokens,
        output_tokens=int(_field(record, "output_length", low=0, high=MAX_TOKENS, is_whole=True)),
        hash_ids=hash_ids,
    )


def _field(record: dict[str, Any], key: str, *, low: float, high: float, is_whole: bool) -> float:
    value = typed_number(record[key])
    if not low <= value <= high or (is_whole and value % 1):
        kind = "a whole number" if is_whole else "a number"
        raise refusal(key, f"{kind} from {low:,.0f} to {high:,.0f}", record[key])
    return value


def _of_table(content: bytes) -> _Turns:
    def is_header(headers: Sequence[str]) -> bool:
        needed = ("prompt_tokens", "output_tokens")
        return all({name, *_COLUMNS[name]} & set(headers) for name in needed)

    expected = "the columns prompt_tokens and output_tokens"
    table = open_table(content, Wanted(is_header, expected, ("session", *_COLUMNS["session"])))
    table.require_aligned()
    prompt, output, cached, session = (_column(table, name) for name in _COLUMNS)
    assert prompt is not None and output is not None
    for row in table.rows:
        if row.cells[0].lower() in ("total", "totals", "sum", "average", "mean"):
            raise row.error(f"{shown(row.cells[0])} sums up other rows, and is no turn. Delete it")
    prompts = [table.whole(row, prompt, high=MAX_TOKENS) for row in table.rows]
    outputs = [table.whole(row, output, low=0, high=MAX_TOKENS) for row in table.rows]
    seen = [table.optional(row, cached, low=0) for row in table.rows]
    for row, prompt_tokens, cached_tokens in zip(table.rows, prompts, seen, strict=True):
        if cached_tokens > prompt_tokens:
            most = f"at most the {prompt_tokens:,} prompt_tokens, which include them"
            raise row.error(refusal("cached_tokens", most, cached_tokens))
    pauses_s, answers_s = _seconds(table, "pause"), _seconds(table, "answer")

    # A table has no clock, so all its sessions are taken to be open at once.
    sessions = len({row.text(session) for row in table.rows} - {""})
    answer_s = fmean(answers_s or [0])
    round_s = answer_s + fmean(pauses_s or [0])
    notes = []
    if cached is None:
        notes.append("The table has no column cached_tokens, so every prompt is taken to be new")
    if not pauses_s:
        notes.append("The table gives no pause_s, so conversations are taken never to pause")
    if table.hidden_rows:
        notes.append(f"The sheet's {len(table.hidden_rows):,} hidden rows are counted too")
    return _Turns(
        prompt_tokens=prompts,
        cached_tokens=seen,
        output_tokens=outputs,
        pauses_s=pauses_s,
        pause_weights=[1.0] * len(pauses_s),
        answer_s=answer_s,
        requests_per_s=sessions / round_s if sessions and pauses_s and round_s else math.nan,
        notes=notes,
    )


def _column(table: FileTable, name: str) -> int | None:
    return _only_one(table, [each for each in (name, *_COLUMNS[name]) if each in table.headers])


def _only_one(table: FileTable, headers: Sequence[str]) -> int | None:
    if len(headers) > 1:
        raise InputError(f"The columns {' and '.join(headers)} mean the same. Keep only one")
    return table.column(headers[0]) if headers else None


def _seconds(table: FileTable, name: str) -> list[float]:
    """The times that the column has, whose header gives their unit. A first turn has no pause."""
    headers = [each for each in dict.fromkeys(table.headers) if each.partition("_")[0] == name]
    with_units = [each for each in headers if each.partition("_")[2] in TIME_UNITS_NS]
    column = _only_one(table, with_units)
    if column is None:
        if name == "pause" and headers:
            raise InputError(f"The column {headers[0]} needs its unit: name it pause_s or pause_ms")
        return []
    unit_s = TIME_UNITS_NS[with_units[0].partition("_")[2]] / 1e9

    def is_given(row: Row) -> bool:
        return row.has_time(column) and not is_blank(row.text(column))

    return [table.time(row, column, high=1e18) * unit_s for row in table.rows if is_given(row)]
