"""What an option of a study is called. An automatic name follows the option's value."""

import math
import re
from collections.abc import Mapping
from typing import Any

from majestic.core.settings import settings_of
from majestic.core.units import typed
from majestic.kit.workload_settings import WorkloadSettings
from majestic.server.assumptions import figure_of
from majestic.server.setup import Setup
from majestic.study.comparison import COST, NAME
from majestic.study.multiples import SCALABLE, Multiple, worked_out
from majestic.study.timing import SHARE

MAX_NAME_LENGTH = 150

SETTINGS = {**settings_of(Setup), **settings_of(WorkloadSettings)}
SETTINGS |= {"name": NAME, "share": SHARE, "cost": COST}
"""Of every key that a job or an option may have."""

_NOUNS = {key: SETTINGS[key].label.lower() for key in SCALABLE} | {
    "cores_per_mind": "COREs",
    "minds_per_hex": "MINDs",
    "hexes_per_tile": "HEXes",
    "tiles_per_aiu": "majestic_tiles",
    "aius_per_server": "AIUs",
    "aius": "AIUs in use",
    "bandwidth_gbps": "link",
    "memory_gbps": "memory bandwidth",
    "sram_mib": "SRAM",
    "sxm_mib": "SXM",
    "rate_scale": "rates",
    "tiles_per_mind": "tiles held",
    "tile_step": "tile step",
}
"""What follows the multiple, as in "2× link"."""
_MULTIPLE_AND_NOUN = re.compile(r"(?:[\d.,]+×|\+[\d.]+%) (.+)")


def name_to_store(name: str, changes: Mapping[str, Any]) -> str:
    """Empty for an automatic name, which would otherwise outlive the value that it tells of."""
    if any(isinstance(value, Multiple) for value in changes.values()):
        return "" if _claims_a_multiple(name, changes) else name
    return "" if name == _in_full(changes) else name


def name_of(name: str, changes: Mapping[str, Any], today: Mapping[str, Any]) -> str:
    """The user's name, or else what the changes do to today's server once they are rounded.

    A fixed figure that the user called "2× link" is renamed when it is no longer twice today's.
    """
    if name and not _claims_a_multiple(name, changes):
        return name
    figures, parts = worked_out(changes, today), []
    for key, value in changes.items():
        factor = math.nan
        if (name or isinstance(value, Multiple)) and (before := figure_of(key, today)):
            factor = figure_of(key, {**today, **figures}) / before
        is_multiple = 0 < factor < math.inf
        parts.append(_as_multiple(key, factor) if is_multiple else _in_full({key: figures[key]}))
    return "; ".join(parts)[:MAX_NAME_LENGTH]


def changes_in_words(figures: Mapping[str, Any]) -> str:
    """Rounded, for a table."""
    return _in_full(
        {n: float(f"{x:.4g}") if isinstance(x, float) else x for n, x in figures.items()}
    )


def _claims_a_multiple(name: str, changes: Mapping[str, Any]) -> bool:
    parts = _MULTIPLE_AND_NOUN.fullmatch(name)
    nouns = [_NOUNS.get(key) for key in changes]
    return parts is not None and nouns == [parts[1]]


def _as_multiple(key: str, factor: float) -> str:
    if 1 < round(factor, 3) < 2:
        return f"+{round(100 * (factor - 1), 1):g}% {_NOUNS[key]}"
    return f"{typed(float(f'{factor:.3g}'))}× {_NOUNS[key]}"


def _in_full(figures: Mapping[str, Any]) -> str:
    return "; ".join(f"{SETTINGS[n].label} {SETTINGS[n].display(x)}" for n, x in figures.items())
