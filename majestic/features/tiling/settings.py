"""The latency target."""

from dataclasses import dataclass

from majestic.kit.settings import SharedSettings, microseconds


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    target_us: float = microseconds(20.0, "Latency target", "The time to meet with fewest AIUs")
