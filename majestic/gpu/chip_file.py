"""The chip file: one JSON object with a version and the fields of a Chip."""

import json
import os

from majestic._checks import refusal, typed_number
from majestic._files import Source, parse_json_object, read_text, write_output
from majestic.gpu._chip import Chip

VERSION = 1


def chip_file_text(chip: Chip) -> str:
    content = {"version": VERSION, **chip.model_dump(mode="json")}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def save_chip(chip: Chip, path: str | os.PathLike[str]) -> None:
    """Write a chip file that `load_chip`, the app and the command line read."""
    write_output(path, chip_file_text(chip))


def load_chip(source: Source) -> Chip:
    """Read a chip file from its path or its bytes. A file without a version is of version 1."""
    content = parse_json_object(read_text(source), "chip file")
    version = content.pop("version", 1)
    if typed_number(version) != VERSION:
        raise refusal("version", f"{VERSION}, the chip file that this release reads", version)
    return Chip.model_validate(content)
