"""The whole scenario: the shared settings, and those of every feature."""

from dataclasses import dataclass

from majestic.core.settings import own_settings, settings_of
from majestic.features import declared
from majestic.kit.settings import SharedSettings
from majestic.server.setup import Setup

FORMAT_VERSION = 3

_OF_FEATURES = declared("settings", "Settings")


@dataclass(frozen=True, kw_only=True)
class Scenario(*_OF_FEATURES, SharedSettings):  # type: ignore[misc]
    """All that a user has chosen: what a link or a scenario file holds."""

    # A dataclass would write its own, which see only the figures in force.
    __eq__ = Setup.__eq__
    __hash__ = Setup.__hash__


SETTINGS = settings_of(Scenario)
KEYS_BY_SCREEN = {kind.__module__.split(".")[-2]: own_settings(kind) for kind in _OF_FEATURES}
"""The settings that each feature's folder declares, by the folder's name."""
