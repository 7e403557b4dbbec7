from majestic.ui import controls, groups, shell


def sidebar() -> None:
    groups.gemm()
    controls.control("roofline_chips", "roofs")


shell.show(__file__, sidebar)
