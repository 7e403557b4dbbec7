"""One generic systolic array and its links. None of it describes a disclosed Majestic CORE."""

from majestic.array._row_stationary import RowStationary, row_stationary
from majestic.array.accesses import Energy, energy
from majestic.array.bandwidth import Link, link
from majestic.array.cycles import Systolic, systolic
from majestic.array.search import best_shape
from majestic.array.simulation import Frame, Simulation, simulate

__all__ = [
    "Energy",
    "Frame",
    "Link",
    "RowStationary",
    "Simulation",
    "Systolic",
    "best_shape",
    "energy",
    "link",
    "row_stationary",
    "simulate",
    "systolic",
]
