from majestic.ui import controls, groups, shell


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


shell.show(__file__, sidebar)
