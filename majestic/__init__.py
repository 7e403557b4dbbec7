"""GEMM time on the Majestic AI accelerator server.

The public interface is the names in `__all__` here and in `majestic.gpu`, `majestic.array` and
`majestic.workload`. Every other module is private and may change.
"""

from majestic._checks import InputError
from majestic.server import Estimate, Hardware, RateTable, best_tiling, estimate

__all__ = ["Estimate", "Hardware", "InputError", "RateTable", "best_tiling", "estimate"]
