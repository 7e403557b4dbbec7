"""One way in for every file. A format is a module with `accepts` and `read`, in `_FORMATS`.

Traces are handled separately, as they are streamed rather than read whole.
"""

import io
import os
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from majestic.core.checks import InputError, refusal
from majestic.core.files import MAX_FILE_BYTES, Source, chunks, opened
from majestic.workload.gemm import Layers
from majestic.workload.importers import config, onnx_graph, table, trace
from majestic.workload.importers._file import File
from majestic.workload.model import Model

__all__ = ["File", "outline", "read", "read_file"]

_FORMATS = (onnx_graph, config, table)
_HEAD_CHUNKS = 16
_MOST_PIPED = onnx_graph.MAX_BYTES + 1


def read(
    source: Source, *, batch: int = 1, tokens: int = 128, dims: Mapping[str, int] | None = None
) -> Model | Layers:
    """Read a config.json, an ONNX file, a profiler trace or a table, from a path or from bytes.

    Args:
        batch, tokens: The symbolic batch and sequence sizes of an ONNX file.
        dims: Its other symbolic sizes, by name.

    Raises:
        InputError: naming the key, the row or the node that cannot be used.
    """
    if not isinstance(source, str | bytes | os.PathLike):
        raise refusal("The source", "a path or bytes", source)
    if not isinstance(dims, Mapping | None):
        raise refusal("dims", "a mapping of names to sizes", dims)
    if isinstance(source, bytes):
        return read_file(File(source, "", batch, tokens, dims or {}))
    file = File(b"", Path(source).name, batch, tokens, dims or {}, path=Path(source))
    with opened(source) as stream:
        # A pipe cannot be read twice.
        return _read(stream if stream.seekable() else io.BytesIO(stream.read(_MOST_PIPED)), file)


def read_file(file: File) -> Model | Layers:
    return _read(io.BytesIO(file.content), file)


def outline(file: File) -> tuple[File, dict[str, int | None]]:
    """An ONNX file without its weights, and its symbolic sizes. Any other file is unchanged."""
    pieces = chunks(io.BytesIO(file.content), onnx_graph.MAX_BYTES)
    if not onnx_graph.accepts(head := next(pieces, b"")):
        return file, {}
    return onnx_graph.outline(file._replace(content=b"".join([head, *pieces])))


def _read(stream: BinaryIO, file: File) -> Model | Layers:
    head = b"".join(islice(chunks(stream, onnx_graph.MAX_BYTES), _HEAD_CHUNKS))
    is_graph = onnx_graph.accepts(head)
    if file.dims and not is_graph:
        raise InputError("Only an ONNX file has symbolic sizes to give")
    if trace.accepts(head):
        return trace.read(stream, file)
    content = io.BytesIO()
    content.writelines(chunks(stream, onnx_graph.MAX_BYTES if is_graph else MAX_FILE_BYTES))
    file = file._replace(content=content.getvalue())
    found: Model | Layers = next(f for f in _FORMATS if f.accepts(file.content)).read(file)
    return found
