"""The Majestic server model. Private: import its public names from `majestic`."""

from majestic.server.hardware import Hardware
from majestic.server.rates import RateTable
from majestic.server.result import Estimate
from majestic.server.search import best_tiling
from majestic.server.timing import estimate

__all__ = ["Estimate", "Hardware", "RateTable", "best_tiling", "estimate"]
