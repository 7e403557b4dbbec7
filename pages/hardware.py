from majestic.ui import controls, groups, rates, shell

COUNTS = ("cores_per_mind", "minds_per_hex", "hexes_per_tile", "tiles_per_aiu", "aius_per_server")


def sidebar() -> None:
    controls.control("clock_ghz", "rate_scale", "bandwidth_gbps", "bandwidth_scope", "memory_gbps")
    controls.control("sram_mib", "tiles_per_mind")
    controls.folded("Hierarchy", lambda: controls.control(*COUNTS, "sxm_mib", "tile_step"))
    controls.folded("The GEMM", lambda: groups.gemm(what_ifs=()))
    controls.folded("Schedule", lambda: controls.control("count", "overlap", "edge"))


def axes() -> None:
    controls.row("sweep_x", "sweep_x_values", "sweep_y", "sweep_y_values")


shell.show(__file__, sidebar, above={"sweep": axes}, below={"rates": rates.editor})
