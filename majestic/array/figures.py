"""The figures of `data/array.toml`."""

from functools import cache

from majestic.core.provenance import Figure, load_data


@cache
def _sections() -> dict[str, dict[str, Figure]]:
    return {
        section: {key: Figure(**entry) for key, entry in entries.items()}
        for section, entries in load_data("array").items()
    }


def figures() -> dict[str, dict[str, Figure]]:
    """Every shipped figure with its status and source, by section and key."""
    return {section: dict(entries) for section, entries in _sections().items()}


def values(section: str) -> dict[str, float]:
    return {key: float(figure.value) for key, figure in _sections()[section].items()}
