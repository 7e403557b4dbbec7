"""The lines that are drawn over batch size, and the latency budget."""

from dataclasses import dataclass

from majestic.core.settings import Choice, declare
from majestic.kit.settings import CHIP_NAMES, SharedSettings, microseconds


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    series: str = declare(
        "one",
        Choice("Series", "What gets a line each", {"one": "One", "type": "Types", "aius": "AIUs"}),
    )
    batch_chip: str = declare("h100_sxm", Choice("Beside", "The chip drawn beside it", CHIP_NAMES))
    budget_us: float = microseconds(50.0, "Latency budget", "The longest that a batch may take")
