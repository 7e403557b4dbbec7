"""One way in for every file. A format is a module with `accepts` and `read`, in `_FORMATS`."""

import gzip
import io
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from majestic._checks import InputError, refusal
from majestic._files import Source, read_bytes
from majestic.workload.gemm import Layers
from majestic.workload.importers import config, onnx_graph, table, trace
from majestic.workload.importers._file import File
from majestic.workload.model import Model

__all__ = ["File", "read", "read_file"]

_FORMATS = (onnx_graph, trace, config, table)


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
    name = "" if isinstance(source, bytes) else Path(source).name
    return read_file(
        File(read_bytes(source, onnx_graph.MAX_BYTES), name, batch, tokens, dims or {})
    )


def read_file(file: File) -> Model | Layers:
    if file.content.startswith(b"\x1f\x8b"):
        try:
            unpacked = gzip.GzipFile(fileobj=io.BytesIO(file.content)).read(trace.MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"The gzip file is damaged or cut short: {error}") from None
        file = file._replace(content=read_bytes(unpacked, trace.MAX_BYTES))
    reader = next(each for each in _FORMATS if each.accepts(file.content))
    if file.dims and reader is not onnx_graph:
        raise InputError("Only an ONNX file has symbolic sizes to give")
    found: Model | Layers = reader.read(file)
    return found
