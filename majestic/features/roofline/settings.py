"""What is drawn besides the server's own roof."""

from dataclasses import dataclass

from majestic.core.settings import Choice, Choices, Flag, declare
from majestic.kit.settings import CHIP_NAMES, SharedSettings

_ROOFS = {name: name for name in ("BF16", "FP8", "INT8", "FP32", "L2")} | {"shared": "Shared"}


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    intensity: str = declare(
        "memory",
        Choice(
            "Bytes counted",
            "Those that memory carries, those that the links carry, or each number once",
            {"memory": "Memory", "links": "Links", "ideal": "Ideal"},
        ),
    )
    every_type: bool = declare(False, Flag("Every type", "Draw the server's roof in each type"))
    roofline_chips: tuple[str, ...] = declare(
        (), Choices("Chips", "Chips drawn beside Majestic", CHIP_NAMES)
    )
    roofs: tuple[str, ...] = declare(
        ("BF16",), Choices("Their roofs", "Types, and the L2 and shared-memory ceilings", _ROOFS)
    )
