"""An importer's input, and helpers for the importers that read lists of GEMMs."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

_LISTED = 5

WIDE_NOTE = (
    "The server has no FP32 or wider type, so such operands are timed in the types chosen for "
    "weights and activations (BF16 by default)"
)


class File(NamedTuple):
    content: bytes
    name: str
    batch: int
    tokens: int
    dims: Mapping[str, int]
    progress: Callable[[int, int], object] | None = None
    path: Path | None = None
    """None if it came as bytes."""
    sidecar: bytes | None = None
    """The hf_quant_config.json that came with a config."""
    read_as: str | None = None
    """The family to read a config as, if its own `model_type` is not known."""
    captures: tuple[bytes, ...] = ()
    """Other traces that came with a trace, to join its CUDA graphs."""

    def report(self, done: int, total: int) -> None:
        """Long loops call this, so that a caller can cancel them by raising from `progress`."""
        if self.progress:
            self.progress(done, total)


def listed(things: Collection[str], most: int = _LISTED) -> str:
    """The first few, and how many more."""
    first = ", ".join(list(things)[:most])
    return first if len(things) <= most else f"{first} and {len(things) - most:,} more"
