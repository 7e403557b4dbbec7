"""ONNX files. Only shapes are read: no weights, no external data, and nothing is run as code."""

import re

from majestic._checks import InputError, shown
from majestic.workload.gemm import WARNING, Layers, one_whole
from majestic.workload.importers._file import WIDE_NOTE, File, listed

MAX_BYTES = 2048 * 2**20
"""As much as protobuf holds; larger models keep their weights in other files."""

_BATCH = re.compile(r"[nb]|bs|(?:\w+_)?batch(?:_?(?:size|dim))?", re.IGNORECASE)
_TOKENS = re.compile(
    r"(?:input_|text_|decoder_|max_)?(?:seq(?:uence)?_?(?:len|length)?|(?:num_|n_)?tokens|length)",
    re.IGNORECASE,
)


def accepts(content: bytes) -> bool:
    """A model begins with the tag and the number of its format's version."""
    return re.match(rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]", content) is not None


def outline(file: File) -> tuple[File, dict[str, int | None]]:
    """To be read again and again: the file less its weights, and what it takes each size for."""
    from majestic.workload.importers import _onnx_nodes as nodes  # onnx is slow to load.

    model = nodes.parsed(file.content)
    sizes = _assumed(nodes.input_symbols(model), file)
    return file._replace(content=model.SerializeToString()), sizes


def read(file: File) -> Layers:
    from majestic.workload.importers import _onnx_nodes as nodes

    model = nodes.parsed(file.content)
    sizes = _sizes(nodes.input_symbols(model), file)
    try:
        gemms, missed = nodes.gemms(model, sizes)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The ONNX graph is malformed: {shown(str(error))}") from None
    if not gemms:
        cause = f" that can be counted: {listed(missed)}" if missed else ""
        raise InputError(f"The ONNX graph has no multiplying node{cause}")
    given = [f"{shown(name)[1:-1]} = {size:,}" for name, size in sizes.items()]
    notes = [f"Read with {', '.join(given)}" if given else "The graph's sizes are all fixed"]
    if missed:
        notes.insert(0, f"{WARNING}these nodes may multiply, and are not counted: {listed(missed)}")
    if any(None in (gemm.type_a, gemm.type_b) for gemm in gemms):
        notes.append(WIDE_NOTE)
    if any(gemm.repeat > 1 for gemm in gemms):
        notes.append("The size of the weights counts a recurrence's once for each step")
    return Layers(tuple(gemms), tuple(notes), "graph")


def _assumed(names: list[str], file: File) -> dict[str, int | None]:
    sizes: dict[str, int | None] = dict.fromkeys(names)
    sizes |= {name: one_whole("batch", file.batch) for name in filter(_BATCH.fullmatch, names)}
    sizes |= {name: one_whole("tokens", file.tokens) for name in filter(_TOKENS.fullmatch, names)}
    return sizes


def _sizes(names: list[str], file: File) -> dict[str, int]:
    for name in file.dims.keys() - names:
        known = listed([shown(known) for known in names]) or "none"
        raise InputError(f"The graph has no symbolic size {shown(name)}. It has {known}")
    sizes = {name: size for name, size in _assumed(names, file).items() if size}
    sizes |= {name: one_whole(name, size, low=0) for name, size in file.dims.items()}
    if missing := [name for name in names if name not in sizes]:
        raise InputError(
            f"The graph needs a size for {listed([shown(name) for name in missing])}. Give it "
            "in the app's sidebar, with --dim NAME=SIZE, or in dims"
        )
    return sizes
