"""What a tiling keeps in SRAM, from one tile to a whole HEX."""

from typing import Any

import pandas as pd

from majestic.core.units import size
from majestic.kit.view import Table
from majestic.server import Estimate


def buffers(result: Estimate) -> list[dict[str, Any]]:
    """Bytes of A, B and C at each level, the HEX last."""
    h = result.hardware
    held = {"Tile": 1, "MIND": h.tiles_per_mind, "HEX": h.tiles_per_hex}
    tile = {"A": result.tile_a_bytes, "B": result.tile_b_bytes, "C": result.tile_c_bytes}
    tile["total"] = sum(tile.values())
    return [
        {"level": level, "tiles": tiles} | {f"{name}_bytes": tiles * b for name, b in tile.items()}
        for level, tiles in held.items()
    ]


def buffer_table(r: Estimate) -> Table:
    levels = buffers(r)
    rows = [[name, f"{tiles}", *map(size, held)] for name, tiles, *held in map(dict.values, levels)]
    rows[-1][-1] += f" {'✓ within' if r.fits else '✗ over'} {size(r.hardware.sram_bytes)}"
    headers = ["", "Tiles held", "A", "B", "C", "Total"]
    return Table(
        "sram",
        "What a tile, a MIND and a HEX hold in SRAM",
        headers,
        rows,
        data=lambda: pd.DataFrame(levels),
    )
