"""The figures of `data/array.toml`."""

from collections.abc import Mapping
from functools import cache

from majestic.core.provenance import Figure, load_data


@cache
def figures() -> Mapping[str, Mapping[str, Figure]]:
    """Every shipped figure with its status and source, by section and key."""
    return {
        section: {key: Figure(**entry) for key, entry in entries.items()}
        for section, entries in load_data("array").items()
    }


def values(section: str) -> dict[str, float]:
    return {key: float(figure.value) for key, figure in figures()[section].items()}
