"""The model's inputs, each declared once with its default, range and help.

Every way of giving one, from a keyword argument to a link's key, and its attribute of the result,
come from these. Names and defaults are part of the link format, since a link omits defaults.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from majestic.core.dtypes import TYPES
from majestic.core.settings import Choice, Flag, Limit, Number, declare, settings_of
from majestic.server.hardware import MAX_AIUS, PUBLISHED, SCOPE_NAMES
from majestic.server.tiling import TILING

MAX_SPLIT = 4096
TYPE_OPTIONS = {name: name for name in TYPES}
EDGES = ("pad", "clip")
MEMORY_GBPS = Limit(
    "Memory per AIU",
    f"Memory bandwidth for each AIU in use. A claim of {PUBLISHED['memory_gbps'].source}",
    low=0.001,
    high=1e9,
    unit="GB/s",
    usual_range=(64, 65_536),
    published=float(PUBLISHED["memory_gbps"].value),
)
MEMORY_GIB = Limit(
    "Memory size",
    f"One pool, however many AIUs are in use. A claim of {PUBLISHED['memory_gib'].source}",
    low=0.001,
    high=1e9,
    unit="GiB",
    usual_range=(16, 262_144),
    published=float(PUBLISHED["memory_gib"].value),
)
OP_KINDS = {
    "gemm": "Plain GEMM",
    "expert": "Experts",
    "scores": "Attention scores",
    "values": "Attention values",
    "state": "Recurrent state",
}
"""`scores` and `values` are the halves of a fused attention, whose score matrix is never moved.

`state` reads a recurrent layer's state and writes it back. FLOP counters give it no MACs.
"""


def _dimension(label: str, help: str) -> Any:
    return declare(256, Number(label, help, usual_range=(1, 65_536)))


@dataclass(frozen=True, kw_only=True)
class Inputs:
    m: int = _dimension("M", "Rows of A and C: the batch")
    k: int = _dimension("K", "The inner dimension: columns of A, rows of B")
    n: int = _dimension("N", "Columns of B and C")
    tile_m: int = declare(256, Number("Tile M", "Rows of an output tile", usual_range=(128, 1024)))
    tile_n: int = declare(
        256, Number("Tile N", "Columns of an output tile", usual_range=(128, 1024))
    )
    tile_k: int | None = declare(
        None,
        Number(
            "K chunk",
            "Stream K through SRAM in chunks this deep, while C stays resident",
            none="all",
            usual_range=(64, 8192),
        ),
    )
    type_a: str = declare("BF16", Choice("Type of A", "How A is stored and moved", TYPE_OPTIONS))
    type_b: str = declare("BF16", Choice("Type of B", "How B is stored and moved", TYPE_OPTIONS))
    aius: int | None = declare(
        None,
        Number(
            "AIUs", "AIUs given to this GEMM, of 192 MINDs each", low=1, high=MAX_AIUS, none="all"
        ),
    )
    count: int = declare(
        1,
        Number(
            "Count", "GEMMs of this shape that share passes, as heads do", usual_range=(1, 4096)
        ),
    )
    overlap: bool = declare(
        False, Flag("Overlap", "Transfer hides behind compute: the optimistic bound")
    )
    edge: str = declare(
        "pad",
        Choice(
            "Edge tiles",
            "pad: whole tiles are paid for. clip: a matrix smaller than its tile pays for itself",
            {edge: edge for edge in EDGES},
        ),
    )
    bandwidth_scope: str = declare(
        "mind", Choice("One link per", "Who shares one link's bandwidth", SCOPE_NAMES)
    )
    memory_gbps: float | None = declare(None, MEMORY_GBPS)
    memory_gib: float | None = declare(None, MEMORY_GIB)
    b_on_chip: float = declare(
        0.0,
        Number(
            "Share of B on chip",
            "The share of B that is in SXM already, as far as there is room; memory holds the rest",
            low=0,
            high=1,
            integral=False,
        ),
    )
    op_kind: str = declare(
        "gemm",
        Choice(
            "Operation",
            "Attention is fused, so its scores never move. A state is read and written back",
            OP_KINDS,
        ),
    )
    unmasked_share: float = declare(
        1.0,
        Number(
            "Share unmasked",
            "The part of the work that a causal mask or a window leaves",
            low=1e-12,
            high=1,
            integral=False,
            usual_range=(1 / 64, 1),
        ),
    )
    b_reused: bool = declare(
        False, Flag("B reused", "The GEMM before has just loaded this B, so it does not move again")
    )
    split_k: int = declare(
        1,
        Number(
            "Split K",
            "Cut K into this many slices, each on its own MIND, and add their partial sums",
            high=MAX_SPLIT,
            usual_range=(1, 1024),
        ),
    )
    multicast: bool = declare(
        False,
        Flag("Multicast", "MINDs on one link receive what they share once: an optimistic bound"),
    )
    allow_split: bool = declare(
        True,
        Flag(
            "Allow split-K",
            "The search for a tiling may split K among MINDs. Off is the vendor's schedule",
        ),
    )


INPUT_SETTINGS = settings_of(Inputs)
INPUTS = tuple(name for name in INPUT_SETTINGS if name not in ("allow_split", "memory_gib"))
"""The keyword arguments of `estimate`, which searches for nothing and holds no workload."""
IN_A_MODEL = ("b_on_chip", "op_kind", "unmasked_share", "b_reused")
"""The inputs that say how a GEMM behaves among a model's others."""
PER_GEMM = ("m", "k", "n", "count", "type_a", "type_b", *IN_A_MODEL)
"""The inputs that differ between the rows of a workload."""
SERVER_INPUTS = tuple(name for name in INPUT_SETTINGS if name not in (*PER_GEMM, *TILING))
"""The inputs that all rows of a workload share."""


def holding_split(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A search keeps a `split_k` that its caller names, unless `allow_split` is named too."""
    if "split_k" in keywords:
        return {"allow_split": False, **keywords}
    return dict(keywords)
