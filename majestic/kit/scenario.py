"""The whole scenario: the shared settings, and those of every feature."""

from dataclasses import dataclass

from majestic.core.settings import settings_of
from majestic.features import declared
from majestic.kit.settings import SharedSettings

FORMAT_VERSION = 3


@dataclass(frozen=True, kw_only=True)
class Scenario(*declared("settings", "Settings"), SharedSettings):  # type: ignore[misc]
    """All that a user has chosen: what a link or a scenario file holds."""


SETTINGS = settings_of(Scenario)
