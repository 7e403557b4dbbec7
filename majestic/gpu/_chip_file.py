"""The chip file: one JSON object with a version and the fields of a Chip."""

import json
import os
from pathlib import Path

from majestic._checks import InputError, refusal, typed_number
from majestic._files import Source, parse_json_object, read_text
from majestic.gpu._chip import Chip

VERSION = 1


def chip_file_text(chip: Chip) -> str:
    content = {"version": VERSION, **chip.model_dump(mode="json")}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def save_chip(chip: Chip, path: str | os.PathLike[str]) -> None:
    """Write a chip file that `load_chip`, the app and the command line read."""
    try:
        Path(path).write_text(chip_file_text(chip), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)!r}: {error.strerror}") from None


def load_chip(source: Source) -> Chip:
    """Read a chip file from its path or its bytes. A file without a version is of version 1."""
    content = parse_json_object(read_text(source), "chip file")
    version = content.pop("version", 1)
    if typed_number(version) != VERSION:
        raise refusal("version", f"{VERSION}, the chip file that this release reads", version)
    return Chip.model_validate(content)
