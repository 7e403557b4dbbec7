"""Private: one typed, frozen description of all that the user chose, and its link and file."""

from majestic.scenario.scenario import SETTINGS, Scenario

__all__ = ["SETTINGS", "Scenario"]
