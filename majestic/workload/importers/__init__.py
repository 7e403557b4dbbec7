"""One way in for every file. Its first bytes say which module reads it."""

import io
import os
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from majestic.core.checks import InputError, refusal
from majestic.core.files import MAX_FILE_BYTES, Source, chunks, opened
from majestic.workload.gemm import Layers
from majestic.workload.importers import config, table, trace
from majestic.workload.importers._file import File
from majestic.workload.importers._nearest import UnknownType
from majestic.workload.model import Model

__all__ = ["File", "UnknownType", "outline", "read", "read_file"]

_HEAD_CHUNKS = 16
_ONNX = re.compile(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]")
"""A model begins with the tag and the number of its format's version."""
_MAX_ONNX_BYTES = 2048 * 2**20
"""As much as protobuf holds; larger models keep their weights in other files."""


def read(
    source: Source,
    *,
    batch: int = 1,
    tokens: int = 128,
    dims: Mapping[str, int] | None = None,
    read_as: str | None = None,
) -> Model | Layers:
    """Read a config.json, an ONNX file, a profiler trace or a table, from a path or from bytes.

    Args:
        batch, tokens: The symbolic batch and sequence sizes of an ONNX file.
        dims: Its other symbolic sizes, by name.
        read_as: The family to read a config as, if its `model_type` is not known.

    Raises:
        InputError: naming the key, the row or the node that cannot be used.
    """
    if not isinstance(source, str | bytes | os.PathLike):
        raise refusal("The source", "a path or bytes", source)
    if not isinstance(dims, Mapping | None):
        raise refusal("dims", "a mapping of names to sizes", dims)
    path = None if isinstance(source, bytes) else Path(source)
    file = File(
        b"", path.name if path else "", batch, tokens, dims or {}, path=path, read_as=read_as
    )
    with opened(source, _MAX_ONNX_BYTES) as stream:
        return _read(stream, file)


def read_file(file: File) -> Model | Layers:
    return _read(io.BytesIO(file.content), file)


def outline(file: File) -> tuple[File, dict[str, int | None]]:
    """An ONNX file without its weights, and its symbolic sizes. Any other file is unchanged."""
    pieces = chunks(io.BytesIO(file.content), _MAX_ONNX_BYTES)
    if not _ONNX.match(head := next(pieces, b"")):
        return file, {}
    from majestic.workload.importers import onnx_graph  # Slow to load.

    return onnx_graph.outline(file._replace(content=b"".join([head, *pieces])))


def _read(stream: BinaryIO, file: File) -> Model | Layers:
    head = b"".join(islice(chunks(stream, _MAX_ONNX_BYTES), _HEAD_CHUNKS))
    is_graph = _ONNX.match(head)
    if file.dims and not is_graph:
        raise InputError("Only an ONNX file has symbolic sizes to give")
    if trace.accepts(head):
        return trace.read(stream, file)  # Streamed, where the others are read whole.
    content = io.BytesIO()
    content.writelines(chunks(stream, _MAX_ONNX_BYTES if is_graph else MAX_FILE_BYTES))
    file = file._replace(content=content.getvalue())
    if is_graph:
        from majestic.workload.importers import onnx_graph  # Slow to load.

        return onnx_graph.read(file)
    # The table reader refuses other kinds of file by name.
    return config.read(file) if config.accepts(file.content) else table.read(file.content)
