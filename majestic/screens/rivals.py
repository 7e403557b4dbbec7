"""What a screen owes its reader wherever it puts a comparison chip beside Majestic."""

from collections.abc import Sequence
from typing import Any

from majestic import gpu
from majestic._units import duration
from majestic.analysis.compare import bases
from majestic.charts.chart import RIVALS
from majestic.gpu.notes import FP8_CAVEAT

FLATTERY = (
    "Majestic's time is an unmeasured model with no launch cost. Set against a calibrated GPU, "
    "that flatters Majestic; against the ideal GPU, both are on paper."
)


def caveats(chips: Sequence[gpu.Chip], *dtypes: str) -> list[str]:
    """One paragraph, or none."""
    said = [
        f"{chip.name} has no {dtype}, so it is left out."
        for chip in chips
        for dtype in dtypes
        if dtype not in chip.dtypes
    ]
    if any("calibrated" in bases(chip, *dtypes) for chip in chips):
        said += [FLATTERY, *[FP8_CAVEAT] * ("FP8" in dtypes)]
    return [" ".join(said)] if said else []


def color(chip: gpu.Chip) -> str:
    """A chip keeps its colour on every screen; the user's own has the last."""
    names = [preset.name for preset in gpu.chips().values()]
    return RIVALS[names.index(chip.name) % (len(RIVALS) - 1) if chip.name in names else -1]


def footnote(*dtypes: str) -> str:
    quantising = "; its FP8 includes quantising A" * ("FP8" in dtypes)
    return f"Majestic is unmeasured, so a calibrated GPU flatters it{quantising}"


def band(row: Any) -> str:
    """Of a row with `low_ns` and `high_ns`; empty on the ideal basis."""
    return f"{duration(row.low_ns)} to {duration(row.high_ns)}" * bool(row.low_ns < row.high_ns)
