"""Choosing and editing a workload."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from majestic.ui import controls, entry, state, work
from majestic._checks import InputError
from majestic._dtypes import TYPES
from majestic.analysis.workload import Job, bill
from majestic.scenario import SETTINGS
from majestic.scenario.link import carried
from majestic.scenario.workload import (
    SYMBOLIC_SIZE,
    GemmTable,
    open_rows,
    renamed,
    workload_changes,
)
from majestic.ui.text import as_text
from majestic.workload import Gemm, Layers, Model, read
from majestic.workload.gemm import B_HOLDS, OPERAND_TYPES
from majestic.workload.importers import File, onnx_graph, read_file
from majestic.workload.importers.gemm_table import table_frame

_KEY = "workload_file"
_MOST_BYTES_AT_ONCE = 2**19
_MOST_EDITED_ROWS = 10_000


@dataclass
class _Graph:
    """An ONNX file with symbolic sizes. The session keeps it: a scenario holds only GEMMs."""

    file: File
    sizes: dict[str, str]
    """As they were typed."""
    table: GemmTable | None = None
    """What it last gave."""

    def changes(self) -> dict[str, Any]:
        if missing := [name for name, text in self.sizes.items() if not text.strip()]:
            raise InputError(f"Give it a size for {', '.join(missing)}, in the sidebar")
        dims = {name: SYMBOLIC_SIZE.parse(name, text) for name, text in self.sizes.items()}
        changes = workload_changes(read_file(self.file._replace(dims=dims)))
        self.table = changes["gemms"]
        return changes


def chooser(*, step: bool = True) -> None:
    """Without `step`, only a model's name: for a screen that sets the phase and sizes itself."""
    scenario = state.scenario()
    controls.control("source")
    if scenario.source == "preset":
        controls.control("preset")
    if scenario.source == "config" and (model := scenario.config):
        state.bind("config_name", model.name, lambda name: {"config": renamed(model, name)})
        st.text_input("Name", model.name, key="config_name")
    if step and scenario.source in ("preset", "config"):
        controls.row("phase", "logits")
        controls.control("batch", "tokens")
    if step and scenario.source == "conv":
        controls.control("batch", *(name for name in SETTINGS if name.startswith("conv_")))
    _graph_sizes()
    label = "Or upload a config.json, an ONNX file, a profiler trace or a table"
    entry.receive(label, _KEY, _take, max_upload_size=entry.LARGE_UPLOAD_MB)
    entry.documents([name for name in carried(scenario) if name in ("config", "gemms")], _KEY)


def _take(upload: entry.File) -> None:
    scenario = state.scenario()
    file = File(*upload, scenario.batch, scenario.tokens, {})
    st.session_state.pop("graph", None)
    if onnx_graph.accepts(file.content):
        state.attempt(lambda: _graph_changes(file), file.name)
    elif len(file.content) <= _MOST_BYTES_AT_ONCE:
        state.attempt(lambda: _changes(file), file.name)
    else:
        label = f"Reading {file.name}"
        work.start(_KEY, label, lambda report: _changes(file._replace(progress=report)), dict)


def _changes(file: File) -> dict[str, Any]:
    source = read_file(file)
    if isinstance(source, Model) and source.checkpoint:
        return workload_changes(source) | {"weights": "checkpoint"}
    return workload_changes(source)


def _graph_changes(file: File) -> dict[str, Any]:
    file, sizes = onnx_graph.outline(file)
    graph = _Graph(file, {name: str(size or "") for name, size in sizes.items()})
    if sizes:
        st.session_state["graph"] = graph
    return graph.changes()


def _graph_sizes() -> None:
    graph: _Graph | None = st.session_state.get("graph")
    scenario = state.scenario()
    if not graph or (graph.table and (scenario.source, scenario.gemms) != ("table", graph.table)):
        return

    def typed(name: str, key: str) -> None:
        graph.sizes[name] = st.session_state[key]
        state.attempt(graph.changes, graph.file.name)

    st.caption(as_text(f"Sizes of {graph.file.name}"))
    for name, text in graph.sizes.items():
        key = f"size_{id(graph)}_{name}"
        st.text_input(as_text(name), text, key=key, on_change=typed, args=(name, key))
    if not graph.table:
        st.button("Remove", on_click=st.session_state.pop, args=("graph", None), type="tertiary")


def prepare() -> None:
    """Time a long table behind a progress bar; the screen then finds it cached."""
    bar = st.empty()

    def progress(done: int, total: int) -> None:
        if done < total:
            bar.progress(done / total, f"Tiling {done:,} of {total:,} GEMMs")

    # The screen itself reports a refusal, with its remedies.
    with suppress(InputError):
        bill(Job.of(state.scenario()), progress)
    bar.empty()


def editor() -> None:
    try:
        source, gemms = state.scenario().workload, open_rows(state.scenario())
    except InputError:
        return
    if len(gemms) > _MOST_EDITED_ROWS:
        st.caption(f"A table of over {_MOST_EDITED_ROWS:,} rows is edited in its file.")
        return
    st.caption(
        "count GEMMs share passes, as heads do; repeat ones run in turn, as layers do. An empty "
        "type follows Types in the sidebar, by what B holds."
    )
    config = dict.fromkeys(OPERAND_TYPES, st.column_config.SelectboxColumn(options=("", *TYPES)))
    config["b_holds"] = st.column_config.SelectboxColumn(options=B_HOLDS)
    entry.table(
        table_frame([replace(gemm, measured_ns=None) for gemm in gemms]),
        "gemms",
        "Use this table",
        lambda csv: workload_changes(_with_times(read(csv), source)),
        column_config=config,
    )


def _with_times(edited: Model | Layers, before: Model | Layers) -> Model | Layers:
    """A measured time stays with its row for as long as that is the work that was measured."""

    def work_of(gemm: Gemm) -> Gemm:
        return replace(gemm, name="any", measured_ns=None)

    if isinstance(edited, Model) or isinstance(before, Model):
        return edited
    times: dict[Gemm, list[float | None]] = {}
    for gemm in before.gemms:
        times.setdefault(work_of(gemm), []).append(gemm.measured_ns)
    gemms = [replace(g, measured_ns=(times.get(work_of(g)) or [None]).pop(0)) for g in edited.gemms]
    return Layers(tuple(gemms), edited.notes, before.origin, before.device)
