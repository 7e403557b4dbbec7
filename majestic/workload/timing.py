"""A workload's bill on the Majestic server: one row per GEMM."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from majestic import server
from majestic._checks import InputError, exact_product, option, refusal, shown
from majestic._dtypes import TYPES
from majestic.server import inputs
from majestic.server.equations import TERMS
from majestic.server.hardware import numbers_of
from majestic.server.tiling import TILING
from majestic.workload.gemm import ONE_MORE_ROW, SIZES, Gemm, Layers, blamed, one_whole
from majestic.workload.importers import read
from majestic.workload.model import WEIGHT_TYPES, Model, presets

Workload: TypeAlias = str | os.PathLike[str] | bytes | Model | Layers | Sequence[Gemm]
Tiling: TypeAlias = tuple[int, int, int | None] | server.Tiling
Columns: TypeAlias = dict[str, NDArray[Any]]
Progress: TypeAlias = Callable[[int, int], object]
Result = TypeVar("Result")

SERVER_INPUTS = (*inputs.SERVER_INPUTS, "hardware")
BLOCK_ROWS = 2_000

_SUFFIXES = (".json", ".csv", ".xlsx", ".onnx", ".gz")
_FIGURES = ("utilization", "ideal_intensity", "tflops", "fits", "hex_bytes", "busy_minds")
_TERMS = tuple(term.attribute for term in TERMS.values())


def estimate(
    workload: Workload,
    *,
    phase: str = "prefill",
    batch: int = 1,
    tokens: int = 128,
    logits: str = "last",
    weights: str = "BF16",
    activations: str = "BF16",
    kv: str = "BF16",
    dims: Mapping[str, int] | None = None,
    progress: Progress | None = None,
    tiling: Tiling | None = None,
    **server_inputs: Any,
) -> pd.DataFrame:
    """Time every GEMM of a workload. Rows keep the workload's order.

    `each_ns` is one repeat of a row's `count` GEMMs; `macs`, `total_ns` and its terms cover all.
    `attrs["notes"]` holds the reader's notes. A file's own times are in `measured_ns`.

    Args:
        workload: A preset's key, a file's path or bytes, a Model, Layers, or a sequence of Gemm.
        phase, batch, tokens, logits: As for `Model.gemms`. A list of GEMMs has no use for them.
        weights, activations, kv: In a list of GEMMs, the types where a row names none.
        dims: With `batch` and `tokens`, an ONNX file's symbolic sizes, as for `read`.
        progress: Called as `progress(done, total)` after each block of rows.
        tiling: `(tile_m, tile_n, tile_k[, split_k])` for all rows. None finds each row's best.
        server_inputs: The other inputs of `majestic.best_tiling`, such as `aius`, `overlap`,
            `allow_split` and `hardware`, one value each.

    Raises:
        InputError: naming the field, the row of the file or the GEMM that cannot be used.
    """
    source = resolve(workload, batch=batch, tokens=tokens, dims=dims)
    if isinstance(source, Model):
        gemms = source.gemms(phase, batch, tokens, logits, weights, activations, kv)
        notes = source.remarks(weights)
    else:
        gemms, notes = source.gemms, source.notes
        sized_here = source.origin == "graph" and source is not workload
        if not sized_here and one_whole("batch", batch) > 1:
            notes += ("A table's sizes are fixed, so batch is not used",)
    rows = columns(gemms, weights, activations, kv)
    wanted = (*TILING, "total_ns", "bottleneck", *_FIGURES, *_TERMS)
    found = timed(rows, wanted, tiling, server_inputs, progress)
    total_ns = found["total_ns"] * rows["repeat"]
    macs = exact_product(*(rows[size] for size in SIZES))
    frame = pd.DataFrame(
        {
            **rows,
            **{name: found[name] for name in TILING},
            # A column whose sum would wrap around in int64 is held as Python integers.
            "macs": macs if int(macs.max()) * len(macs) < 2**63 else macs.astype(object),
            "each_ns": found["total_ns"],
            "total_ns": total_ns,
            "share": total_ns / total_ns.sum(),
            "bound": found["bottleneck"],
            **{name: found[name] for name in _FIGURES},
            **{name: found[name] * rows["repeat"] for name in _TERMS},
        }
    )
    if any(gemm.measured_ns for gemm in gemms):
        frame["measured_ns"] = np.array([gemm.measured_ns for gemm in gemms], dtype=float)
    frame.attrs["notes"] = notes
    return frame


def resolve(workload: Workload, **sizes: Any) -> Model | Layers:
    """A preset's key wins over a file of the same name; `./name` reaches the file."""
    if isinstance(workload, Model | Layers):
        return workload
    if isinstance(workload, str):
        if preset := presets().get(workload.strip().lower()):
            return preset
        if not os.path.lexists(workload) and Path(workload).suffix not in _SUFFIXES:
            raise InputError(
                f"{shown(workload)} is neither a file nor a preset. "
                f"The presets are {', '.join(presets())}"
            )
    if isinstance(workload, str | bytes | os.PathLike):
        return read(workload, **sizes)
    return Layers(workload)  # type: ignore[arg-type]  # It checks and copies any sequence.


def open_types(weights: str, activations: str, kv: str) -> dict[str, str]:
    """For rows that name no type, by what B holds. A list of GEMMs has no checkpoint."""
    weights = option("weights", weights, WEIGHT_TYPES)
    return {
        "weights": weights if weights in TYPES else "BF16",
        "activations": option("activations", activations, TYPES),
        "kv": option("kv", kv, TYPES),
    }


def columns(
    gemms: Sequence[Gemm], weights: str = "BF16", activations: str = "BF16", kv: str = "BF16"
) -> Columns:
    """The GEMMs' fields as arrays, with open types filled in."""
    types = open_types(weights, activations, kv)
    return {
        "name": np.array([gemm.name for gemm in gemms], dtype=object),
        **{size: np.array([getattr(gemm, size) for gemm in gemms], np.int64) for size in SIZES},
        "type_a": np.array([gemm.type_a or types["activations"] for gemm in gemms]),
        "type_b": np.array([gemm.type_b or types[gemm.b_holds] for gemm in gemms]),
    }


def launch_of(rows: Columns | pd.DataFrame) -> NDArray[np.intp]:
    """Numbers the launches. Experts with a row more share the passes of those before them."""
    latest: dict[tuple[Any, ...], int] = {}
    first = np.arange(len(rows["name"]))
    alike = (rows[name] for name in ("name", "m", "k", "n", "repeat", "type_a", "type_b"))
    if any(name.endswith(ONE_MORE_ROW) for name in rows["name"]):
        for row, (name, m, *rest) in enumerate(zip(*alike, strict=True)):
            if name.endswith(ONE_MORE_ROW):
                first[row] = latest.pop((name.removesuffix(ONE_MORE_ROW), m - 1, *rest), row)
            else:
                latest[name, m, *rest] = row
    return np.unique(first, return_inverse=True)[1]


def launches(rows: Columns) -> tuple[Columns, NDArray[np.intp]]:
    """The rows as they are timed, and each row's launch. A pass lasts as its largest GEMM does."""
    launch = launch_of(rows)
    _, first, sharing = np.unique(launch, return_index=True, return_counts=True)
    joined = {name: values[first] for name, values in rows.items()}
    count = np.bincount(launch, weights=rows["count"]).astype(np.int64)
    return joined | {"m": joined["m"] + sharing - 1, "count": count}, launch


def timed(
    rows: Columns,
    attributes: Sequence[str],
    tiling: Tiling | None,
    server_inputs: dict[str, Any],
    progress: Progress | None = None,
) -> Columns:
    """These attributes of the server's estimate of each row. A launch's time is shared by MACs."""
    settings = checked_settings(tiling, server_inputs)
    model = server.best_tiling if tiling is None else server.estimate

    def run(part: Columns) -> Columns:
        shapes: dict[str, Any] = {name: part[name] for name in inputs.PER_GEMM}
        result = model(**shapes, **settings)
        return {name: getattr(result, name) for name in attributes}

    joined, launch = launches(rows)
    total, blocks = len(joined["name"]), []
    for start in range(0, total, BLOCK_ROWS):
        blocks.append(naming_the_row(run, _sliced(joined, start, start + BLOCK_ROWS)))
        if progress:
            progress(min(start + BLOCK_ROWS, total), total)
    found = {name: np.concatenate([block[name] for block in blocks])[launch] for name in attributes}
    own = rows["m"] * rows["count"].astype(float)
    useful = np.bincount(launch, weights=own)[launch]
    padded = (joined["m"] * joined["count"].astype(float))[launch]
    scales = dict.fromkeys(("total_ns", *_TERMS), own / useful)
    scales |= dict.fromkeys(("utilization", "tflops"), useful / padded)
    return found | {name: found[name] * scales[name] for name in found.keys() & scales}


def naming_the_row(run: Callable[[Columns], Result], rows: Columns) -> Result:
    """`run(rows)`, where a refusal names the first GEMM that causes it, found by bisection."""
    try:
        return run(rows)
    except InputError as error:
        refused = error
    run(_sliced(rows, 0, 0))  # What is refused with no rows at all is no row's fault.
    good, bad = 0, len(rows["name"])
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            run(_sliced(rows, good, middle))
            good = middle
        except InputError as error:
            bad, refused = middle, error
    raise blamed(rows["name"][good], refused) from None


def _sliced(rows: Columns, start: int, stop: int) -> Columns:
    return {name: values[start:stop] for name, values in rows.items()}


def checked_settings(tiling: Tiling | None, server_inputs: dict[str, Any]) -> dict[str, Any]:
    for name in server_inputs.keys() - {*SERVER_INPUTS, "split_k"}:
        raise refusal("A server input", f"one of {', '.join(SERVER_INPUTS)}", name)
    settings = dict(server_inputs)
    if tiling is not None:
        if not isinstance(tiling, tuple | list) or not 3 <= len(tiling) <= len(TILING):
            raise refusal("tiling", "(tile_m, tile_n, tile_k) or None", tiling)
        settings.update(zip(TILING, tiling, strict=False))
        settings.pop("allow_split", None)
    hardware = settings.get("hardware")
    figures = numbers_of(hardware) if isinstance(hardware, server.Hardware) else {}
    # An array would broadcast against the rows, and give each GEMM another server.
    for name, value in (settings | figures).items():
        if isinstance(value, list | tuple) or np.ndim(value):
            raise refusal(name, "one value for the whole workload", value)
    return settings
