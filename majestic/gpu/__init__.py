"""GEMM time on comparison chips: the ideal roofline, and a model calibrated on measurements."""

from majestic.gpu._calibrate import Calibration, calibrate
from majestic.gpu._chip import Chip
from majestic.gpu._estimate import estimate
from majestic.gpu._measurements import read_measurements
from majestic.gpu._presets import chips, figures
from majestic.gpu._result import Estimate
from majestic.gpu.chip_file import load_chip, save_chip

__all__ = [
    "Calibration",
    "Chip",
    "Estimate",
    "calibrate",
    "chips",
    "estimate",
    "figures",
    "load_chip",
    "read_measurements",
    "save_chip",
]
