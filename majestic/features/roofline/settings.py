"""The chips and the roofs that are drawn beside the server."""

from dataclasses import dataclass

from majestic.core.settings import Choices, declare
from majestic.kit.settings import CHIP_NAMES, SharedSettings

_ROOFS = {name: name for name in ("BF16", "FP8", "INT8", "FP32", "L2")} | {"shared": "Shared"}


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    roofline_chips: tuple[str, ...] = declare(
        ("a100_sxm_40gb", "h100_sxm"), Choices("Chips", "Chips drawn beside Majestic", CHIP_NAMES)
    )
    roofs: tuple[str, ...] = declare(
        ("BF16",), Choices("Their roofs", "Types, and the L2 and shared-memory ceilings", _ROOFS)
    )
