"""GEMM time on comparison chips: the ideal roofline, and a model calibrated on measurements."""

from majestic.gpu._chip import Chip
from majestic.gpu._chip_file import load_chip, save_chip
from majestic.gpu._estimate import Estimate, estimate
from majestic.gpu._presets import chips, figures

__all__ = ["Chip", "Estimate", "chips", "estimate", "figures", "load_chip", "save_chip"]
