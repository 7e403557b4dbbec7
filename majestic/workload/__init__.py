"""Whole models and lists of layers, timed GEMM by GEMM."""

from majestic.workload._conv import Conv
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers import read
from majestic.workload.model import Model, presets
from majestic.workload.timing import estimate

__all__ = ["Conv", "Gemm", "Layers", "Model", "estimate", "presets", "read"]
