"""One generic systolic array and its links. None of it describes a disclosed Majestic CORE."""

from majestic.array._data import figures
from majestic.array._energy import ENERGY_DATAFLOWS, LEVELS, Energy, energy
from majestic.array._grid import PHASES
from majestic.array._link import Link, link
from majestic.array._mind import MindLink, mind_link
from majestic.array._published import PublishedCase, eyeriss_cases, published_agreement, tpu_cases
from majestic.array._row_stationary import RowStationary, row_stationary
from majestic.array._schedule import DATAFLOWS
from majestic.array._search import best_shape
from majestic.array._simulate import Frame, Simulation, sample_matrices, simulate
from majestic.array._systolic import FoldMap, Systolic, systolic

__all__ = [
    "DATAFLOWS",
    "ENERGY_DATAFLOWS",
    "LEVELS",
    "PHASES",
    "Energy",
    "FoldMap",
    "Frame",
    "Link",
    "MindLink",
    "PublishedCase",
    "RowStationary",
    "Simulation",
    "Systolic",
    "best_shape",
    "energy",
    "eyeriss_cases",
    "figures",
    "link",
    "mind_link",
    "published_agreement",
    "row_stationary",
    "sample_matrices",
    "simulate",
    "systolic",
    "tpu_cases",
]
