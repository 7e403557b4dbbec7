"""The controls of the SRAM screen."""

from functools import partial
from typing import Any

from majestic import InputError
from majestic.kit.scenario import Scenario
from majestic.kit.ui import controls, groups, state
from majestic.kit.ui.layout import Layout


def in_use(name: str, s: Scenario) -> Any:
    """A field of the tiling, whether the user or the search chose it."""
    try:
        return getattr(s.tiling, name)
    except InputError:
        return getattr(s, name)  # The screen itself says why no tiling was found.


def tiling() -> None:
    """Its sliders are here under automatic tiling too. Moving one takes over from it."""
    for side in ("tile_m", "tile_n"):
        controls.slider(side, groups.tile_sides(), partial(in_use, side), rests_on="tile_step")
    for name in ("tile_k", "split_k"):
        controls.slider(name, value=partial(in_use, name))
    controls.control("auto_tiling")
    if state.scenario().auto_tiling:
        controls.control("allow_split")


def timing() -> None:
    controls.control("m", "n")
    groups.aius()


def sidebar() -> None:
    controls.control("k")
    tiling()
    groups.types()
    controls.folded(
        "What-ifs", lambda: controls.control("sram_mib", "tiles_per_mind", "minds_per_hex")
    )
    controls.folded("The rest of the GEMM", timing)


LAYOUT = Layout(sidebar)
