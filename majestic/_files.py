"""Users' files in, CSV out, with the limits and guards that every format shares."""

import json
import os
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from pydantic import ValidationError

from majestic._checks import InputError, shown

Source: TypeAlias = str | os.PathLike[str] | bytes
"""A file's path, or its content as bytes."""

MAX_FILE_BYTES = 20 * 2**20


def read_text(source: Source) -> str:
    if not isinstance(source, bytes):
        try:
            with Path(source).open("rb") as file:
                source = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InputError(f"Cannot read {os.fspath(source)!r}: {error.strerror}") from None
    if len(source) > MAX_FILE_BYTES:
        raise InputError(f"The file is over the limit of {MAX_FILE_BYTES // 2**20} MB")
    try:
        return source.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} is not UTF-8 text. Save the file as UTF-8 (in a spreadsheet, CSV UTF-8)"
        ) from None


def parse_json_object(text: str, what: str) -> dict[str, Any]:
    """`what` names the format in messages, as in "scenario file"."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The {what} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"The {what} must hold one JSON object; got {shown(content)}")
    return content


def explain(error: ValidationError) -> InputError:
    """Pydantic's first complaint, worded as the product's other errors are."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    field = ".".join(str(part) for part in first["loc"]) or error.title
    got = "" if first["type"] == "missing" else f"; got {shown(first['input'])}"
    return InputError(f"{field}: {first['msg'].lower()}{got}")


def to_csv(frame: pd.DataFrame, *, header: bool = True) -> str:
    """CSV in which text stays text: a cell that a spreadsheet would run gets a leading quote."""
    guarded = frame.rename(columns=_inert)
    for column in guarded.select_dtypes(exclude=["number", "bool"]):
        cells = guarded[column]
        risky = {cell: _inert(cell) for cell in cells.unique() if _inert(cell) is not cell}
        guarded[column] = cells.replace(risky) if risky else cells
    return guarded.to_csv(index=False, header=header, lineterminator="\n")


def _inert(cell: Any) -> Any:
    runs = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if runs else cell


def unguarded(cell: str) -> str:
    """Undo the leading quote that `to_csv` adds, so that an export reads back as it was."""
    return cell[1:] if cell.startswith("'") and _inert(cell[1:]) == cell else cell
