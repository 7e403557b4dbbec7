"""One way in for every file. Its first bytes say which module reads it."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from majestic.core.checks import InputError, refusal
from majestic.core.files import MAX_FILE_BYTES, Source, check_limit, chunks, opened
from majestic.workload.gemm import Layers
from majestic.workload.importers import call_log, config, table, trace
from majestic.workload.importers._file import File
from majestic.workload.importers._nearest import UnknownType
from majestic.workload.model import Model

__all__ = ["File", "UnknownType", "is_trace", "outline", "read", "read_file"]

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
    captures: Source | Sequence[Source] = (),
) -> Model | Layers:
    """Read a config.json, an ONNX file, a trace, a log or a table, from a path or from bytes.

    Args:
        batch, tokens: The symbolic batch and sequence sizes of an ONNX file.
        dims: Its other symbolic sizes, by name.
        read_as: The family to read a config as, if its `model_type` is not known.
        captures: For a trace that replays CUDA graphs, the trace or traces of their capture.

    Raises:
        InputError: naming the key, the row or the node that cannot be used.
    """
    if not _is_source(source):
        raise refusal("The source", "a path or bytes", source)
    if not isinstance(dims, Mapping | None):
        raise refusal("dims", "a mapping of names to sizes", dims)
    if isinstance(captures, str | bytes | os.PathLike):
        captures = [captures]
    if not isinstance(captures, Sequence) or not all(map(_is_source, captures)):
        raise refusal("captures", "a path or bytes, or a list of them", captures)
    check_limit("captures", len(captures), trace.MAX_CAPTURE_FILES, "files")
    path = None if isinstance(source, bytes) else Path(source)
    file = File(
        b"", path.name if path else "", batch, tokens, dims or {}, path=path, read_as=read_as
    )
    with ExitStack() as stack:
        stream, *others = (
            stack.enter_context(opened(each, _MAX_ONNX_BYTES)) for each in (source, *captures)
        )
        return _read(stream, file, others)


def read_file(file: File) -> Model | Layers:
    check_limit("The upload", len(file.captures), trace.MAX_CAPTURE_FILES, "files of captures")
    return _read(io.BytesIO(file.content), file, [io.BytesIO(each) for each in file.captures])


def is_trace(file: File) -> bool:
    return trace.accepts(_head(io.BytesIO(file.content)))


def outline(file: File) -> tuple[File, dict[str, int | None]]:
    """An ONNX file without its weights, and its symbolic sizes. Any other file is unchanged."""
    pieces = chunks(io.BytesIO(file.content), _MAX_ONNX_BYTES)
    if not _ONNX.match(head := next(pieces, b"")):
        return file, {}
    from majestic.workload.importers import onnx_graph  # Slow to load.

    return onnx_graph.outline(file._replace(content=b"".join([head, *pieces])))


def _is_source(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def _head(stream: BinaryIO) -> bytes:
    return b"".join(islice(chunks(stream, _MAX_ONNX_BYTES), _HEAD_CHUNKS))


def _read(stream: BinaryIO, file: File, captures: Sequence[BinaryIO]) -> Model | Layers:
    head = _head(stream)
    is_graph = _ONNX.match(head)
    if file.dims and not is_graph:
        raise InputError("Only an ONNX file has symbolic sizes to give")
    if captures and not all(trace.accepts(_head(each)) for each in (stream, *captures)):
        raise InputError("A capture goes with a trace, and both must be PyTorch profiler traces")
    # Traces and logs of calls are streamed, where the others are read whole.
    if trace.accepts(head):
        return trace.read([stream, *captures], file)
    if not is_graph and call_log.accepts(head):
        return call_log.read(stream, file)
    content = io.BytesIO()
    content.writelines(chunks(stream, _MAX_ONNX_BYTES if is_graph else MAX_FILE_BYTES))
    file = file._replace(content=content.getvalue())
    if is_graph:
        from majestic.workload.importers import onnx_graph  # Slow to load.

        return onnx_graph.read(file)
    # The table reader refuses other kinds of file by name.
    return config.read(file) if config.accepts(file.content) else table.read(file.content)
