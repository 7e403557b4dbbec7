"""The whole scenario: the shared settings, and those of every feature."""

from dataclasses import dataclass

from majestic.core.settings import settings_of
from majestic.features import declared
from majestic.kit.settings import SharedSettings
from majestic.server.setup import Setup

FORMAT_VERSION = 3


@dataclass(frozen=True, kw_only=True)
class Scenario(*declared("settings", "Settings"), SharedSettings):  # type: ignore[misc]
    """All that a user has chosen: what a link or a scenario file holds."""

    # A dataclass would write its own, which see only the figures in force.
    __eq__ = Setup.__eq__
    __hash__ = Setup.__hash__


SETTINGS = settings_of(Scenario)
