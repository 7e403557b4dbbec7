from majestic.ui import controls, groups, shell


def sidebar() -> None:
    groups.gemm()
    controls.folded("Chips and their roofs", lambda: controls.control("roofline_chips", "roofs"))


shell.show(__file__, sidebar)
