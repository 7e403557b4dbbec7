"""One generic systolic array and its links. None of it describes a disclosed Majestic CORE."""

from majestic.array._energy import Energy, energy
from majestic.array._link import Link, link
from majestic.array._row_stationary import RowStationary, row_stationary
from majestic.array._search import best_shape
from majestic.array._simulate import Frame, Simulation, simulate
from majestic.array._systolic import Systolic, systolic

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
