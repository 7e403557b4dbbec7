"""The controls of the SRAM screen."""

from majestic.kit.ui import controls, groups
from majestic.kit.ui.layout import Layout


def timing() -> None:
    controls.control("m", "n")
    groups.aius()


def sidebar() -> None:
    controls.control("k")
    groups.types()
    groups.tiling()
    controls.folded(
        "What-ifs", lambda: controls.control("sram_mib", "tiles_per_mind", "minds_per_hex")
    )
    controls.folded("The rest of the GEMM", timing)


LAYOUT = Layout(sidebar)
