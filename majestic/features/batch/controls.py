"""The controls of the Batch screen."""

from majestic.kit.ui import controls, groups
from majestic.kit.ui.layout import Layout


def sidebar() -> None:
    controls.control("budget_us")
    groups.gemm()
    controls.control("series", "batch_chip", "gpu_basis")


LAYOUT = Layout(sidebar)
