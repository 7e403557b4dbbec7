"""A workload's time on the Majestic server, as a "bill": a table with one row per GEMM."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from majestic import server
from majestic.core.checks import InputError, one_whole, refusal, shown
from majestic.server import inputs
from majestic.server.equations import TERMS
from majestic.server.hardware import numbers_of
from majestic.server.parts import PARTS
from majestic.server.tiling import TILING
from majestic.workload.evaluation import Progress
from majestic.workload.gemm import SIZES, WARNING, Gemm, Layers
from majestic.workload.importers import read
from majestic.workload.model import Model, presets
from majestic.workload.on_server import ServerMachine
from majestic.workload.operations import CHECKPOINT, Operations, Types
from majestic.workload.server_times import ServerTimes
from majestic.workload.work import Work

Workload: TypeAlias = str | os.PathLike[str] | bytes | Model | Layers | Sequence[Gemm]
Tiling: TypeAlias = tuple[int, int, int | None] | server.Tiling

SERVER_INPUTS = (*inputs.SERVER_INPUTS, "hardware")
STEP = ("phase", "batch", "tokens", "logits", *Types._fields)
"""The keywords that decide a workload's rows."""
TIME_COLUMNS = tuple(
    dict.fromkeys([x.attribute for x in TERMS.values()] + [x.attribute for x in PARTS.values()])
)

_SUFFIXES = (".json", ".csv", ".xlsx", ".onnx", ".gz")


def estimate(
    workload: Workload,
    *,
    phase: str = "prefill",
    batch: int = 1,
    tokens: int = 128,
    logits: str = "last",
    weights: str = CHECKPOINT,
    activations: str = "BF16",
    kv: str = CHECKPOINT,
    dims: Mapping[str, int] | None = None,
    progress: Progress | None = None,
    tiling: Tiling | None = None,
    **server_inputs: Any,
) -> pd.DataFrame:
    """Time every GEMM of a workload. Rows keep the workload's order.

    `each_ns` is one repeat of a row's `count` GEMMs; `macs`, `total_ns` and its terms cover all.
    `attrs["notes"]` holds the reader's notes, and `attrs["uncounted"]` any work that is missing,
    which makes the total a lower bound. `attrs["fault"]` is "SRAM" or "memory" where the work
    overflows that, and otherwise empty. A file's own times are in `measured_ns`.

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
    work = Work(source, phase, batch, tokens, logits, weights, activations, kv)
    times = runnable_times(work.operations, one_server(tiling, server_inputs), progress)
    frame = bill_frame(work, times)
    frame.attrs.update(fault=times.fault, held_bytes=float(times.held_bytes))
    if isinstance(source, Model):
        frame.attrs.update(notes=source.remarks(weights), uncounted=())
        return frame
    notes = source.notes
    sized_here = source.origin == "graph" and source is not workload
    if not sized_here and one_whole("batch", batch) > 1:
        notes += ("A table's sizes are fixed, so batch is not used",)
    notes += tuple(f"{WARNING}the total leaves out {missing}" for missing in source.uncounted)
    frame.attrs.update(notes=notes, uncounted=source.uncounted)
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


def one_server(tiling: Tiling | None, server_inputs: Mapping[str, Any]) -> ServerMachine:
    """From the keywords of `estimate`, each of which must be a single value."""
    for name in server_inputs.keys() - {*SERVER_INPUTS, "split_k"}:
        raise refusal("A server input", f"one of {', '.join(SERVER_INPUTS)}", name)
    settings = dict(server_inputs)
    if tiling is not None:
        if not isinstance(tiling, tuple | list) or not 3 <= len(tiling) <= len(TILING):
            raise refusal("tiling", "(tile_m, tile_n, tile_k) or None", tiling)
        settings.update(zip(TILING, tiling, strict=False))
    hardware = settings.get("hardware")
    figures = numbers_of(hardware) if isinstance(hardware, server.Hardware) else {}
    for name, value in (settings | figures).items():
        if isinstance(value, list | tuple) or np.ndim(value):
            raise refusal(name, "one value for the whole workload", value)
    return ServerMachine.of(**settings)


def runnable_times(
    operations: Operations, machine: ServerMachine, progress: Progress | None = None
) -> ServerTimes:
    """Evaluate, after refusing by name any row that no tiling can run."""
    machine.check(operations)
    return ServerTimes.of(operations, machine, progress)


def bill_frame(work: Work, times: ServerTimes) -> pd.DataFrame:
    operations, rows, macs = times.operations, times.rows, times.operations.macs
    total_ns = rows.total_ns * operations.repeat
    columns: dict[str, Any] = {"name": operations.name}
    columns |= {size: getattr(operations, size).astype(np.int64) for size in SIZES}
    columns |= {name: getattr(rows, name) for name in ("type_a", "type_b", *TILING)}
    columns |= {
        # A column whose sum would wrap around in int64 is held as Python integers.
        "macs": macs if int(macs.max()) * len(macs) < 2**63 else macs.astype(object),
        "each_ns": rows.total_ns,
        "total_ns": total_ns,
        "share": total_ns / total_ns.sum(),
        "bound": rows.bottleneck,
        "utilization": rows.utilization * operations.filled_share,
        "ideal_intensity": rows.ideal_intensity,
        "tflops": rows.tflops * operations.filled_share,
    }
    columns |= {name: getattr(rows, name) for name in ("fits", "hex_bytes", "busy_minds")}
    columns["b_on_chip"] = rows.b_on_chip
    columns |= {name: getattr(rows, name) * operations.repeat for name in TIME_COLUMNS}
    columns["floor_ns"] = times.row_floors.floor_ns * operations.repeat
    columns["floor"] = times.row_floors.floor
    if isinstance(work.source, Layers) and any(gemm.measured_ns for gemm in work.source.gemms):
        columns["measured_ns"] = np.array([x.measured_ns for x in work.source.gemms], dtype=float)
    return pd.DataFrame(columns)
