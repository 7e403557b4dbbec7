"""What an importer is given, and what those that read lists of GEMMs share."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from majestic._checks import refusal
from majestic._dtypes import TYPES, named

_LISTED = 5
_WIDE = re.compile(r"float(?:32|64)?|fp?(?:32|64)|single|double|[tx]f32|r(?:32|64)f")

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


def is_wide(text: str) -> bool:
    """FP32 or FP64, as in `float`, `torch.float32`, `f32_r` or `CUDA_R_32F`."""
    word = text.strip().lower().rpartition(".")[2].removeprefix("cuda_").removeprefix("hip_")
    return bool(_WIDE.fullmatch(word.removesuffix("_r").replace("_", "")))


def operand_type(field: str, text: str) -> str | None:
    """None leaves the type open, as an empty cell does."""
    if text and not named(text) and not is_wide(text):
        raise refusal(field, f"one of {', '.join(TYPES)} or FP32", text)
    return named(text)


def listed(things: Collection[str]) -> str:
    """The first few, and how many more."""
    first = ", ".join(list(things)[:_LISTED])
    return first if len(things) <= _LISTED else f"{first} and {len(things) - _LISTED:,} more"
