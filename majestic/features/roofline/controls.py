"""The controls of the Roofline screen."""

from majestic.kit.ui import controls, groups
from majestic.kit.ui.layout import Layout


def other_roofs() -> None:
    controls.control("intensity", "every_type", "roofline_chips", "roofs")


def sidebar() -> None:
    groups.gemm()
    controls.folded("Other roofs and chips", other_roofs)


LAYOUT = Layout(sidebar)
