"""The Majestic server model. Private: import its public names from `majestic`."""

from majestic.server.api import best_tiling, estimate
from majestic.server.hardware import Hardware
from majestic.server.rates import RateTable
from majestic.server.result import Estimate
from majestic.server.tiling import Tiling

__all__ = ["Estimate", "Hardware", "RateTable", "Tiling", "best_tiling", "estimate"]
