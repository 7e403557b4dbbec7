"""ONNX files. Only shapes are read: no weights, no external data, and nothing is run as code."""

import re
from collections.abc import Iterator
from contextlib import suppress

import onnx

from majestic.core.checks import InputError, one_whole, shown
from majestic.core.files import check_limit
from majestic.workload.gemm import Gemm, Layers
from majestic.workload.importers._file import WIDE_NOTE, File, listed
from majestic.workload.importers._onnx_flow import steering_inputs
from majestic.workload.importers._onnx_model import MAX_SYMBOLS, all_nodes, input_symbols, parsed
from majestic.workload.importers._onnx_nodes import Lowering

MAX_ASKED = 8
"""The most data-dependent lengths to ask the user for. Beyond it, their nodes go uncounted."""

_TRIAL_SIZE = 64
_CACHE_BRANCH, _TOTAL, _PAST = "use_cache_branch", "total_sequence_length", "past_"
_BATCH = re.compile(r"[nb]|bs|(?:\w+_)?batch(?:_?(?:size|dim))?", re.IGNORECASE)
_TOKENS = re.compile(
    r"(?:input_|text_|decoder_|max_)?(?:seq(?:uence)?_?(?:len|length)?|(?:num_|n_)?tokens|length)",
    re.IGNORECASE,
)


def outline(file: File) -> tuple[File, dict[str, int | None]]:
    """The file without its weights, quick to read again; and each symbolic size's assumed value."""
    model = parsed(file)
    names = input_symbols(model)
    sizes = {n: size for n, size in _assumed(names, file).items() if n not in _implied(names, {})}
    sizes |= dict.fromkeys(_optional(model, names))
    declared = len(sizes)
    # One length that depends on the data may hide another, until it is given.
    with suppress(InputError):
        while True:
            trial = {name: size or _TRIAL_SIZE for name, size in sizes.items()}
            lacking = _lowering(model, _implied(names, trial) | trial, file).lacking
            if not lacking or len(sizes) - declared + len(lacking) > MAX_ASKED:
                break
            sizes |= lacking
    return file._replace(content=model.SerializeToString()), sizes


def read(file: File) -> Layers:
    model = parsed(file)
    names = input_symbols(model)
    outputs = {name for node in all_nodes(model.graph) for name in node.output}
    lengths = {name for name in file.dims if str(name).rpartition("[")[0] in outputs}
    optional = _optional(model, names)
    _refuse_unknown(set(file.dims) - lengths, [*names, *optional])
    sizes = _sizes(names, file)
    found = _lowering(model, sizes, file)
    _refuse_unknown(set(file.dims), [*names, *optional, *found.tensors.lengths])
    if found.lacking and len(lengths) + len(found.lacking) <= MAX_ASKED:
        raise InputError(_needs(list(found.lacking), ", which depends on the data"))
    not_given = [name for name in optional if name not in sizes]
    advice = []
    if not_given and found.uncounted:
        advice.append(_needs(not_given, ", to tell which branch runs or how many trips"))
    if not (gemms := tuple(found.gemms())):
        cause = f" that can be counted, only {listed(found.uncounted)}" if found.uncounted else ""
        raise InputError(". ".join([f"The ONNX graph has no multiplying node{cause}", *advice]))
    notes = (*advice, *_notes(found, gemms, sizes))
    return Layers(gemms, notes, origin="graph", uncounted=tuple(found.uncounted))


def _optional(model: onnx.ModelProto, required: list[str]) -> list[str]:
    """The inputs that steer an If or a Loop. Without them the rest of the graph still counts."""
    names = [name for name in steering_inputs(model) if name not in required]
    check_limit("The graph", len(required) + len(names), MAX_SYMBOLS, "symbolic sizes")
    return names


def _lowering(model: onnx.ModelProto, sizes: dict[str, int], file: File) -> Lowering:
    try:
        return Lowering(model, sizes, file)
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"The ONNX graph is malformed: {shown(str(error))}") from None


def _notes(found: Lowering, gemms: tuple[Gemm, ...], sizes: dict[str, int]) -> Iterator[str]:
    given = [f"{shown(name)[1:-1]} = {size:,}" for name, size in sizes.items()]
    yield f"Read with {', '.join(given)}" if given else "The graph's sizes are all fixed"
    if any(None in (gemm.type_a, gemm.type_b) for gemm in gemms):
        yield WIDE_NOTE
    if widened := listed(sorted(found.operands.widened)):
        yield f"The server has no {widened}, so such operands are timed as its next wider type"


def _assumed(names: list[str], file: File) -> dict[str, int | None]:
    sizes: dict[str, int | None] = dict.fromkeys(names)
    sizes |= {name: one_whole("batch", file.batch) for name in filter(_BATCH.fullmatch, names)}
    sizes |= {name: one_whole("tokens", file.tokens) for name in filter(_TOKENS.fullmatch, names)}
    return sizes


def _implied(names: list[str], sizes: dict[str, int]) -> dict[str, int]:
    """What a decoder's cached length implies: its mask's length, and which branch runs."""
    pasts = [sizes.get(name, 0) for name in names if name.startswith(_PAST)]
    if not pasts:
        return {}
    implied = {_CACHE_BRANCH: int(any(pasts))}
    if "sequence_length" in names:
        implied[_TOTAL] = pasts[0] + sizes.get("sequence_length", 0)
    return {name: size for name, size in implied.items() if name in names}


def _sizes(names: list[str], file: File) -> dict[str, int]:
    sizes = {name: size for name, size in _assumed(names, file).items() if size}
    sizes |= {name: one_whole(name, size, low=0) for name, size in file.dims.items()}
    for name, size in _implied(names, sizes).items():
        sizes.setdefault(name, size)
    if missing := [name for name in names if name not in sizes]:
        raise InputError(_needs(missing))
    return sizes


def _refuse_unknown(given: set[str], names: list[str]) -> None:
    for name in given.difference(names):
        known = listed([shown(known) for known in names]) or "none"
        raise InputError(f"The graph has no symbolic size {shown(name)}. It has {known}")


def _needs(names: list[str], why: str = "") -> str:
    """Names are not shortened, since the user has to type them."""
    return (
        f"The graph needs a size for {listed([repr(name[:200]) for name in names])}{why}. Give it "
        "with --dim NAME=SIZE, or in dims"
    )
