"""The controls of the Roofline screen."""

from majestic.kit.ui import controls, groups
from majestic.kit.ui.layout import Layout


def sidebar() -> None:
    groups.gemm()
    controls.folded("Chips and their roofs", lambda: controls.control("roofline_chips", "roofs"))


LAYOUT = Layout(sidebar)
