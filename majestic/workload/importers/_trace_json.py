"""Stream the JSON of Chrome traces, within limits."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import ijson

from majestic.core.checks import InputError
from majestic.core.files import check_limit, chunks
from majestic.workload.importers._file import File

MAX_BYTES = 1024 * 2**20
MAX_EVENTS = 5_000_000
MAX_EVENT_BYTES = 4 * 2**20
MAX_DEPTH = 32
MAX_PHASELESS = 1_000
MAX_DIGITS = 1_000
"""ijson's C parser crashes on an integer that Python will not convert, from 4,300 digits."""

_NOT_FINITE = re.compile(r"(?:NaN|-?Infinity)(?=\s*(?:[,\]}]|\Z))")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_PARSED_AT_ONCE = 2**12  # Few enough tokens to stay in the processor's cache.
_OPENING = ("start_map", "start_array")

_Tokens = Iterator[tuple[str, Any]]


class Item(NamedTuple):
    file_index: int
    section: str
    """`traceEvents` or `deviceProperties`."""
    content: dict[str, Any]
    number: int
    """How many events its file has had."""


def items(streams: Sequence[BinaryIO], file: File) -> Iterator[Item]:
    """Each device, and each event that has a `ph`, of each file in turn."""
    total_bytes = _checked_size(streams, file)
    done = events = phaseless = 0

    def pieces(stream: BinaryIO) -> Iterator[bytes]:
        nonlocal done
        done_at_last_event, events_before = done, events
        for chunk in _strict_json(stream):
            if events > events_before:
                done_at_last_event, events_before = done, events
            if done - done_at_last_event > MAX_EVENT_BYTES:
                raise InputError(
                    "The trace has an event, or a stretch without one, over the limit of "
                    f"{MAX_EVENT_BYTES // 2**20} MB"
                )
            file.report(done, total_bytes)
            # ijson reads an unfinished string again with each piece, so a long one comes in few.
            step = _PARSED_AT_ONCE if done == done_at_last_event else MAX_EVENT_BYTES
            yield from (chunk[at : at + step].encode() for at in range(0, len(chunk), step))
            done += len(chunk)

    for index, stream in enumerate(streams):
        events = 0
        try:
            for section, content in _sections(ijson.basic_parse(ijson.from_iter(pieces(stream)))):
                if section == "traceEvents" and "ph" not in content:
                    phaseless += 1
                    check_limit("The trace", phaseless, MAX_PHASELESS, "events without a 'ph'")
                    continue
                events += section == "traceEvents"
                yield Item(index, section, content, events)
        except (ijson.JSONError, ArithmeticError, UnicodeError) as error:
            which = f"Trace {index + 1} of {len(streams)}" if len(streams) > 1 else "The trace"
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{which} is cut short, or not valid JSON, after {events:,} events: {cause}"
            ) from None


def _checked_size(streams: Sequence[BinaryIO], file: File) -> int:
    """A quick pass, so that traces past a limit are refused before they are parsed."""
    size = events = 0
    for stream in streams:
        for chunk in chunks(stream, MAX_BYTES):
            file.report(0, 1)
            size += len(chunk)
            events += chunk.count(b'"ph"')
            check_limit("The trace, with its captures,", size, MAX_BYTES, "bytes")
            check_limit("The trace", events, MAX_EVENTS, "events")
            if b"0" * MAX_DIGITS in chunk.translate(_DIGITS_TO_ZERO):
                raise InputError(f"The trace has a number over the limit of {MAX_DIGITS:,} digits")
    return size


def _strict_json(stream: BinaryIO) -> Iterator[str]:
    """The text in pieces. NaN and Infinity, which Python writes and ijson refuses, become null."""
    held = ""
    # Kernels' names are written as they come, and some are not UTF-8.
    for chunk in codecs.iterdecode(chunks(stream, MAX_BYTES), "utf-8-sig", "replace"):
        text = held + chunk
        # A last word waits for the next chunk, which may complete it.
        end = max(len(text.rstrip("-NaInfity")), len(text) - len("-Infinity"))
        text, held = text[:end], text[end:]
        yield _NOT_FINITE.sub("null", text) if "NaN" in text or "Infinity" in text else text
    yield held


def _sections(tokens: _Tokens) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each event and each device, with the key of its list. A bare list is one of events.

    `ijson.items` follows one list only, and its cost is the square of a file's depth.
    """
    if next(tokens)[0] == "start_array":
        yield from _listed(tokens, "traceEvents")
    for kind, key in tokens:
        if kind == "map_key":
            kind, _ = next(tokens)
            if kind == "start_array" and key in ("traceEvents", "deviceProperties"):
                yield from _listed(tokens, key)
            elif kind in _OPENING:
                _built(tokens, kind, depth=2)


def _listed(tokens: _Tokens, key: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, _ in tokens:
        if kind == "end_array":
            return
        if kind != "start_map":
            raise InputError(f"The trace's {key} must be a list of JSON objects")
        yield key, _built(tokens, kind, depth=3)


def _built(tokens: _Tokens, opening: str, depth: int) -> Any:
    """The object or the list that has just been opened."""
    if depth > MAX_DEPTH:
        raise InputError(f"The trace's JSON nests deeper than the limit of {MAX_DEPTH} levels")
    is_list = opening == "start_array"
    built: Any = [] if is_list else {}
    key = None
    for kind, value in tokens:
        if value is None and kind != "null":
            if kind not in _OPENING:
                break
            value = _built(tokens, kind, depth + 1)
        if is_list:
            built.append(value)
        elif key is None:
            key = value
        else:
            built[key], key = value, None
    return built
