"""Users' files in and out, with the limits and guards that every format shares."""

import errno
import gzip
import io
import json
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import pandas as pd
from pydantic import ValidationError

from majestic.core.checks import InputError, printable, shown

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FilePath | bytes
"""A file's path, or its content as bytes."""

MAX_FILE_BYTES = 20 * 2**20
MAX_PACKING = 300
"""How many times its size a gzip file may unpack to. Up to `_ANY_PACKING_BYTES` is always fine."""
_ANY_PACKING_BYTES = 2 * 2**20
_CHUNK_BYTES = 2**18

_in_use: ContextVar[dict[Path, str]] = ContextVar("files that this command has read or written")


@contextmanager
def one_command() -> Iterator[None]:
    """Within this, `write_output` refuses a file that has already been read or written."""
    token = _in_use.set({})
    try:
        yield
    finally:
        _in_use.reset(token)


def check_limit(subject: str, found: int, limit: int, things: str) -> None:
    if found > limit:
        raise InputError(f"{subject} has more than the limit of {limit:,} {things}")


@contextmanager
def opened(source: Source, limit_bytes: int) -> Iterator[BinaryIO]:
    """Open an input for `chunks`, and record it so that no output overwrites it."""
    if isinstance(source, bytes):
        yield io.BytesIO(source)
        return
    path = Path(source)
    try:
        with path.open("rb") as file:
            _in_use.get({})[path] = "an input"
            # A pipe cannot be read twice.
            yield file if file.seekable() else io.BytesIO(file.read(limit_bytes + 1))
    except OSError as error:
        raise InputError(f"Cannot read {os.fspath(path)!r}: {error.strerror}") from None


def read_bytes(source: Source) -> bytes:
    with opened(source, MAX_FILE_BYTES) as stream:
        return b"".join(chunks(stream, MAX_FILE_BYTES))


def most_unpacked(packed_bytes: int) -> int:
    return max(_ANY_PACKING_BYTES, MAX_PACKING * packed_bytes)


def chunks(stream: BinaryIO, limit_bytes: int) -> Iterator[bytes]:
    """The stream's content in pieces, from its start, unpacked if it is gzipped."""
    packed_bytes, done = stream.seek(0, 2), 0
    stream.seek(0)
    is_packed = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    source = gzip.GzipFile(fileobj=stream, mode="rb") if is_packed else stream
    try:
        while chunk := source.read(_CHUNK_BYTES):
            done += len(chunk)
            if max(done, packed_bytes) > limit_bytes:
                raise InputError(f"The file is over the limit of {limit_bytes // 2**20:,} MB")
            if is_packed and done > most_unpacked(packed_bytes):
                raise InputError(
                    f"The gzip file unpacks to more than the limit of {MAX_PACKING} times its size"
                )
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short: {error}") from None


def read_text(source: Source) -> str:
    """Decoded by its byte-order mark; or else as UTF-8; or else as Excel's Windows-1252."""
    from bs4 import UnicodeDammit  # Slow to load.

    if not (content := read_bytes(source)):
        return ""  # UnicodeDammit would log a warning for empty content.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def write_output(
    path: FilePath, content: str | bytes | Iterable[str], *, updates: FilePath | None = None
) -> None:
    """Write a file whole or not at all. Text is UTF-8, and may come in parts; `-` is stdout.

    `updates` names the one input that this output is allowed to overwrite.
    """
    parts = [content] if isinstance(content, str | bytes) else content
    encoded = (p if isinstance(p, bytes) else p.encode("utf-8", "replace") for p in parts)
    target = Path(path)
    if path == "-":
        sys.stdout.buffer.writelines(encoded)
        sys.stdout.buffer.flush()
        return
    try:
        if _is_stream(target):
            with target.open("ab") as stream:
                stream.writelines(encoded)
        else:
            _refuse_if_in_use(target, updates)
            _replace(Path(os.path.realpath(target)), encoded)
            _in_use.get({})[target] = "another output"
    except BrokenPipeError:
        raise  # The reader closed the pipe, as `head` does: not a fault to report.
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """A device, a pipe or an open descriptor such as /dev/stdout cannot be swapped for a file."""
    return str(path.parent) in ("/dev", "/dev/fd") or (path.exists() and not path.is_file())


def _refuse_if_in_use(path: Path, updates: FilePath | None) -> None:
    for used, role in _in_use.get({}).items():
        allowed = updates is not None and used == Path(updates)
        if not allowed and path.exists() and used.exists() and path.samefile(used):
            raise InputError(f"Writing {os.fspath(path)!r} would overwrite {role} of this command")


def _replace(path: Path, parts: Iterable[bytes]) -> None:
    """Write a temporary file and rename it over the target, which is atomic."""
    if os.path.lexists(path) and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = path.with_name(f".majestic-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def parse_json(text: str | bytes) -> Any:
    """JSON can spell half of a surrogate pair, which no output could encode; it becomes `?`."""
    return json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode("utf-8", "replace"))


def parse_json_object(text: str, what: str) -> dict[str, Any]:
    """`what` names the format in messages, as in "scenario file"."""
    try:
        content = parse_json(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"The {what} must hold one JSON object; got {shown(content)}")
    return content


def explain(error: ValidationError) -> InputError:
    """Pydantic's first error, worded as the product's other errors are."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    field = ".".join(str(part) for part in first["loc"]) or error.title
    got = "" if first["type"] == "missing" else f"; got {shown(first['input'])}"
    return InputError(f"{field}: {first['msg'].lower()}{got}")


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """CSV with no terminal codes, and a quote before any text that would run as a formula."""
    guarded = frame.rename(columns=_guarded)
    for column in guarded.select_dtypes(exclude=["number", "bool"]):
        cells = guarded[column]
        texts = (cell for cell in cells.unique() if isinstance(cell, str))
        risky = {cell: _guarded(cell) for cell in texts if _guarded(cell) != cell}
        guarded[column] = cells.replace(risky) if risky else cells
    return guarded.to_csv(index=False, header=header, lineterminator="\n")


def _guarded(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def unguarded(cell: str) -> str:
    """Undo the leading quote that `to_csv` adds, so that an export reads back as it was."""
    return cell[1:] if cell.startswith("'") and _guarded(cell[1:]) == cell else cell
