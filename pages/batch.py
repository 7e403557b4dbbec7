from majestic.ui import controls, groups, shell


def sidebar() -> None:
    controls.control("budget_us")
    groups.gemm()
    controls.control("series", "batch_chip", "gpu_basis")


shell.show(__file__, sidebar)
