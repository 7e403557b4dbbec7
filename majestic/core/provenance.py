"""Shipped figures, each with the status and source that say how far to trust it."""

import tomllib
from importlib.resources import files
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Status = Literal["spec", "claim", "rule", "measured", "derived", "approximation"]

STATUS_MEANINGS: dict[Status, str] = {
    "spec": "the vendor states it",
    "claim": "the vendor has announced it for a product that nobody has measured",
    "rule": "the vendor's documentation or tools lay it down",
    "measured": "a published benchmark measured it",
    "derived": "computed from other figures",
    "approximation": "a stand-in or a second-hand figure",
}


class Figure(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    label: str
    value: int | float | str
    unit: str = ""
    status: Status
    source: str


def load_data(name: str) -> dict[str, Any]:
    """One TOML file of `majestic/data`."""
    return tomllib.loads((files("majestic") / "data" / f"{name}.toml").read_text("utf-8"))
