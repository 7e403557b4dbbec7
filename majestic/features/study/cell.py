"""What opening a cell of the study replaced in the scenario, so that it can be put back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from majestic.core.checks import option, refusal
from majestic.core.settings import Document, Setting

FILES = ("config", "gemms")
"""The settings that hold a workload's file."""

Values = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class OpenedCell:
    values: Values
    """What the cell set. A setting that no longer has this value was changed by the user."""
    replaced: Values
    """What those settings held before, where that was not the default or the fit's figure."""
    file: str | None = None
    """The setting, of `FILES`, that now holds the job's file."""
    replaced_file: object = field(default=None, compare=False)
    """The user's own file. Like any file that is not in use, it stays out of links."""

    def dumped(self, settings: Mapping[str, Setting]) -> dict[str, Any]:
        def written(values: Values) -> dict[str, Any]:
            return {name: settings[name].to_json(value) for name, value in values}

        return {
            "values": written(self.values),
            "replaced": written(self.replaced),
            "file": self.file,
        }


def loaded(raw: object, settings: Mapping[str, Setting]) -> OpenedCell:
    if not isinstance(raw, dict) or not all(
        isinstance(raw.get(part), dict) for part in ("values", "replaced")
    ):
        raise refusal("an opened cell", "an object with values and replaced", raw)

    def read(values: Mapping[str, object]) -> Values:
        for name in values:
            if name not in settings or isinstance(settings[name], Document):
                raise refusal("each of its keys", "the name of a setting", name)
        return tuple((name, settings[name].parse(name, value)) for name, value in values.items())

    file = None if raw.get("file") is None else option("file", raw["file"], FILES)
    return OpenedCell(read(raw["values"]), read(raw["replaced"]), file)
