"""Whole models and layer lists as a bill of GEMMs."""

from majestic.workload._conv import Conv
from majestic.workload._estimate import estimate
from majestic.workload._gemm import Gemm, Layers
from majestic.workload._model import Model, presets
from majestic.workload._read import read

__all__ = ["Conv", "Gemm", "Layers", "Model", "estimate", "presets", "read"]
