"""The chip file: one JSON object with a version and the fields of a Chip."""

import json
import os
from contextlib import suppress
from copy import deepcopy

from majestic.core.checks import refusal, typed_number
from majestic.core.files import Source, parse_json_object, read_text, write_output
from majestic.gpu._chip import Chip

VERSION = 1


def chip_file_text(chip: Chip) -> str:
    content = {"version": VERSION, **chip.model_dump(mode="json")}
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def save_chip(chip: Chip, path: str | os.PathLike[str]) -> None:
    """Write a chip file that `load_chip` reads."""
    write_output(path, chip_file_text(chip))


def load_chip(source: Source) -> Chip:
    """Read a chip file from its path or its bytes. A file without a version is of version 1."""
    content = parse_json_object(read_text(source), "chip file")
    version = content.pop("version", 1)
    if typed_number(version) != VERSION:
        raise refusal("version", f"{VERSION}, the chip file that this release reads", version)
    return Chip.model_validate(migrated(content))


# Older chip files copied presets' fits without `shipped`. These (launch_ns, p90) identify them.
_PRESETS_FITS = (
    (1789.0, 15.27),
    (2433.0, 10.78),
    (2322.0, 10.42),
    (1522.0, 14.97),
    (12030.0, 7.04),
    (11830.0, 7.05),
    (13510.0, 8.23),
)


def migrated(chip: object) -> object:
    """A chip's JSON in which each fit says whose it is. A malformed one is refused later."""
    chip = deepcopy(chip)
    with suppress(LookupError, TypeError, AttributeError):
        for fit in chip["fits"]:  # type: ignore[index]
            figures = fit["coefficients"].get("launch_ns"), fit.get("p90_error_pct")
            fit.setdefault("shipped", figures in _PRESETS_FITS)
    return chip
