"""What an importer is given, and what those that read lists of GEMMs share."""

import gzip
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from majestic.core.checks import InputError, refusal
from majestic.core.dtypes import TYPES, is_wide, named

MAX_PACKING = 300
"""How many times its size a file may unpack to, once past `_ANY_PACKING_BYTES`."""

_ANY_PACKING_BYTES = 2 * 2**20
_CHUNK_BYTES = 2**18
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
    """Where it lies, unless it came as bytes."""
    sidecar: bytes | None = None
    """The hf_quant_config.json that came with a config."""

    def report(self, done: int, total: int) -> None:
        """Long loops call this: it raises once the user has left."""
        if self.progress:
            self.progress(done, total)


def most_unpacked(packed_bytes: int) -> int:
    return max(_ANY_PACKING_BYTES, MAX_PACKING * packed_bytes)


def chunks(stream: BinaryIO, limit_bytes: int) -> Iterator[bytes]:
    """The content from its start, unpacked if it is gzipped."""
    packed_bytes, done = stream.seek(0, 2), 0
    stream.seek(0)
    is_packed = stream.read(2) == b"\x1f\x8b"
    stream.seek(0)
    source = gzip.GzipFile(fileobj=stream, mode="rb") if is_packed else stream
    try:
        while chunk := source.read(_CHUNK_BYTES):
            done += len(chunk)
            if max(done, packed_bytes) > limit_bytes:
                raise InputError(f"The file is over the limit of {limit_bytes // 2**20:,} MB")
            if done > most_unpacked(packed_bytes):
                raise InputError(
                    f"The gzip file unpacks to more than the limit of {MAX_PACKING} times its size"
                )
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The gzip file is damaged or cut short: {error}") from None


def operand_type(field: str, text: str) -> str | None:
    """None leaves the type open, as an empty cell does."""
    if text and not named(text) and not is_wide(text):
        raise refusal(field, f"one of {', '.join(TYPES)} or FP32", text)
    return named(text)


def listed(things: Collection[str]) -> str:
    """The first few, and how many more."""
    first = ", ".join(list(things)[:_LISTED])
    return first if len(things) <= _LISTED else f"{first} and {len(things) - _LISTED:,} more"
