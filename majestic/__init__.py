"""GEMM time on the Majestic AI accelerator server.

The public interface is the names in `__all__` here and in `majestic.gpu`, `majestic.array`,
`majestic.serving`, `majestic.study` and `majestic.workload`. Every other module is private and may
change.
"""

from importlib.metadata import version as _version

from majestic import array, gpu, serving, study, workload
from majestic.core.checks import InputError
from majestic.server import Estimate, Hardware, RateTable, best_tiling, estimate
from majestic.server.fit.api import Fit, fit, fit_plan

__all__ = [
    "Estimate",
    "Fit",
    "Hardware",
    "InputError",
    "RateTable",
    "array",
    "best_tiling",
    "estimate",
    "fit",
    "fit_plan",
    "gpu",
    "serving",
    "study",
    "workload",
]
__version__ = _version("majestic")
