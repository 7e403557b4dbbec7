"""Choosing and editing a workload."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import streamlit as st

from majestic.core.checks import InputError
from majestic.core.dtypes import TYPES
from majestic.kit.analysis.subject import Subject, workload_of
from majestic.kit.scenario import SETTINGS
from majestic.kit.ui import controls, entry, state, work
from majestic.kit.ui.text import as_text
from majestic.kit.workload_settings import (
    SYMBOLIC_SIZE,
    GemmTable,
    open_rows,
    renamed,
    workload_changes,
)
from majestic.workload import Gemm, Layers, Model, presets, read
from majestic.workload.caveats import DOUBTFUL
from majestic.workload.gemm import B_HOLDS, OP_KINDS, OPERAND_TYPES, WARNING
from majestic.workload.importers import File, UnknownType, config, is_trace, outline, read_file
from majestic.workload.importers.gemm_table import table_frame
from majestic.workload.work import Work

_KEY = "workload_file"
_MOST_BYTES_AT_ONCE = 2**16
_MOST_EDITED_ROWS = 10_000
_HEADINGS = {"op_kind": "Kind", "unmasked_share": "Share unmasked", "b_new_share": "Share of B new"}


@dataclass
class _Upload:
    """A file that may be read again: an ONNX graph at other sizes, or a config with its types.

    The session keeps it, since a scenario holds only what came of it.
    """

    file: File
    sizes: dict[str, str]
    """A graph's symbolic sizes, as they were typed."""
    gave: Model | GemmTable | None = None
    nearest_family: str = ""
    """For a config of an unknown type, what the user may choose to read it as."""

    def read(self, progress: work.Progress | None) -> Model | Layers:
        if missing := [name for name, text in self.sizes.items() if not text.strip()]:
            raise InputError(f"In the sidebar, give it a size for {' and '.join(missing)}")
        dims = {name: SYMBOLIC_SIZE.parse(name, text) for name, text in self.sizes.items()}
        return read_file(self.file._replace(dims=dims, progress=progress))


_Outcome = tuple[_Upload, Model | Layers | InputError]


def chooser(*, step: bool = True) -> None:
    """Without `step`, only a model's name: for a screen that sets the phase and sizes itself."""
    scenario = state.scenario()
    controls.control("source")
    if scenario.source == "preset":
        controls.control("preset")
    if scenario.source == "config" and (model := scenario.config):
        state.bind("config_name", model.name, lambda name: {"config": renamed(model, name)})
        st.text_input("Name", model.name, key="config_name")
    if step and scenario.source == "config" and scenario.config and scenario.config.image:
        controls.control("batch")
    elif step and scenario.source in ("preset", "config"):
        controls.row("phase", "logits")
        controls.control("batch", "tokens")
    if step and scenario.source == "conv":
        controls.control("batch", *(name for name in SETTINGS if name.startswith("conv_")))
    _graph_sizes()
    label = "Or upload a config.json, an ONNX file, a profiler trace or a table"
    entry.receive(
        label, _KEY, _take, max_upload_size=entry.LARGE_UPLOAD_MB, accept_multiple_files=True
    )
    _offer_nearest_family()
    entry.loaded(("config", "gemms"), _KEY)


def _take(*uploads: entry.UploadedFile) -> None:
    scenario = state.scenario()
    files = [File(*upload, scenario.batch, scenario.tokens, {}) for upload in uploads]
    try:
        file = _as_one(files)
    except InputError as error:
        state.session().problems = [str(error)]
        return

    def opened(progress: work.Progress | None) -> _Outcome:
        held, sizes = outline(file._replace(progress=progress))
        upload = _Upload(held, {name: str(size or "") for name, size in sizes.items()})
        return _outcome(upload, progress)

    _run(file, opened)


def _as_one(files: list[File]) -> File:
    """Traces that come together are a run and the captures of its CUDA graphs."""
    first, *others = files
    if not (others and all(map(is_trace, files))):
        return _with_sidecar(files)
    rest = others[0].name if len(others) == 1 else f"{len(others)} more"
    return first._replace(
        name=f"{first.name} and {rest}", captures=tuple(file.content for file in others)
    )


def _with_sidecar(files: list[File]) -> File:
    """The one file to read. A checkpoint's types may come with its config, or after it."""
    sidecars = [file for file in files if config.is_sidecar(file)]
    others = [file for file in files if not config.is_sidecar(file)]
    if len(others) > 1 or len(sidecars) > 1:
        raise InputError(
            f"Upload one file at a time, a config.json with its {config.SIDECAR}, or a trace with "
            "those of its CUDA graphs' capture"
        )
    if not sidecars:
        return others[0]
    if not others and (held := _unknown_config() or _in_use()):
        others = [held.file]
    if not others or not config.accepts(others[0].content):
        raise InputError(f"{sidecars[0].name} holds no sizes. Upload it with its config.json")
    return others[0]._replace(sidecar=sidecars[0].content)


def _run(file: File, function: Callable[[work.Progress | None], _Outcome]) -> None:
    """A large or packed file is read on a thread, which the user can stop."""
    contents = (file.content, file.sidecar or b"", *file.captures)
    is_packed = any(content.startswith(b"\x1f\x8b") for content in contents)
    if sum(map(len, contents)) <= _MOST_BYTES_AT_ONCE and not is_packed:
        state.attempt(lambda: _changes(function(None)), file.name)
    else:
        work.start(_KEY, f"Reading {file.name}", function, _changes)


def _outcome(upload: _Upload, progress: work.Progress | None) -> _Outcome:
    try:
        return upload, upload.read(progress)
    except InputError as error:
        return upload, error


def _changes(outcome: _Outcome) -> dict[str, Any]:
    """A file that may yet be read another way waits beside the one in use, displacing nothing."""
    upload, source = outcome
    if isinstance(source, UnknownType):
        st.session_state["waiting_upload"] = replace(upload, nearest_family=source.family)
        raise InputError(f"{source.finding}. To read it as that, use the button under the uploader")
    if isinstance(source, InputError):
        if upload.sizes and upload is not _in_use():
            st.session_state["waiting_upload"] = upload
        raise source
    changes = workload_changes(source, upload.file.name)
    upload.gave = changes.get("gemms", source)
    st.session_state.pop("waiting_upload", None)
    st.session_state["upload"] = upload if upload.sizes or isinstance(source, Model) else None
    return changes


def _in_use() -> _Upload | None:
    upload: _Upload | None = st.session_state.get("upload")
    scenario = state.scenario()
    if upload and isinstance(upload.gave, GemmTable):
        return upload if (scenario.source, scenario.gemms) == ("table", upload.gave) else None
    model = {"config": scenario.config, "preset": presets()[scenario.preset]}.get(scenario.source)
    if upload and isinstance(upload.gave, Model) and model:
        return upload if renamed(upload.gave, model.name) == model else None
    return None


def _size_boxes(upload: _Upload) -> None:
    def typed(name: str, key: str) -> None:
        upload.sizes[name] = st.session_state[key]
        _run(upload.file, partial(_outcome, upload))

    st.caption(as_text(f"Sizes of {upload.file.name}"))
    for name, text in upload.sizes.items():
        key = f"size_{id(upload)}_{name}"
        st.text_input(as_text(name), text, key=key, on_change=typed, args=(name, key))


def _graph_sizes() -> None:
    if (upload := _in_use()) and upload.sizes:
        _size_boxes(upload)
    if (waiting := st.session_state.get("waiting_upload")) and waiting.sizes:
        _size_boxes(waiting)
        st.button("Remove", on_click=_forget_waiting, type="tertiary")


def _forget_waiting() -> None:
    st.session_state.pop("waiting_upload", None)


def _unknown_config() -> _Upload | None:
    waiting: _Upload | None = st.session_state.get("waiting_upload")
    return waiting if waiting and waiting.nearest_family else None


def _offer_nearest_family() -> None:
    if not (waiting := _unknown_config()):
        return
    chosen = _Upload(waiting.file._replace(read_as=waiting.nearest_family), sizes={})
    st.caption(as_text(f"{waiting.file.name} is of an unknown type, and is not in use."))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            as_text(f"Read it as {waiting.nearest_family}"),
            on_click=lambda: _run(chosen.file, partial(_outcome, chosen)),
        )
        st.button("Discard", on_click=_forget_waiting, type="tertiary")


def prepare(*, one_aiu: bool = False) -> None:
    """Time a long table behind a progress bar; the screen then finds it cached."""
    bar = st.empty()

    def progress(done: int, total: int) -> None:
        if done < total:
            bar.progress(done / total, f"Tiling {done:,} of {total:,} GEMMs")

    # The screen itself reports a refusal, with its remedies.
    with suppress(InputError):
        subject = Subject.of(state.scenario(), "workload")
        subject.prepare(progress)
        if one_aiu or "measured_ns" in subject.frame:
            subject.one_aiu.prepare(progress)
    bar.empty()


def editor() -> None:
    try:
        before, gemms = workload_of(state.scenario()), open_rows(state.scenario())
    except InputError:
        return
    if len(gemms) > _MOST_EDITED_ROWS:
        st.caption(f"A table of over {_MOST_EDITED_ROWS:,} rows is edited in its file.")
        return
    st.caption(
        "Count is GEMMs that share passes, as heads do. Repeat is how often they run in turn, as "
        "layers do. An empty type follows Types in the sidebar, by what B holds."
    )
    choices: dict[str, tuple[str, ...]] = dict.fromkeys(OPERAND_TYPES, ("", *TYPES))
    choices |= {"b_holds": B_HOLDS, "op_kind": OP_KINDS}
    columns: dict[str, Any] = {f.name: _heading(f.name) for f in fields(Gemm)}
    for name, options in choices.items():
        columns[name] = st.column_config.SelectboxColumn(columns[name], options=options)
    table = state.scenario().gemms if state.scenario().source == "table" else None
    entry.table(
        table_frame([replace(gemm, measured_ns=None) for gemm in gemms]),
        "gemms",
        "Use this table",
        lambda csv: workload_changes(_as_edited(read(csv), before), table.name if table else ""),
        column_config=columns,
        placeholder="",
    )


def _heading(column: str) -> str:
    """Such as "Type B" for type_b."""
    return _HEADINGS.get(column) or column.replace("_", " ").title()


def _as_edited(edited: Model | Layers, before: Work) -> Model | Layers:
    """Edited rows keep the caveats of those that they came from.

    A measured time stays with its row for as long as that is the work that was measured.
    """

    def unnamed(gemm: Gemm) -> Gemm:
        return replace(gemm, name="any", measured_ns=None)

    if isinstance(edited, Model):
        return edited
    warnings = [WARNING + caveat.about for caveat in before.caveats if caveat.kind == DOUBTFUL]
    notes = tuple(dict.fromkeys([*warnings, *edited.notes]))
    if isinstance(before.source, Model):
        return replace(edited, notes=notes)
    times: dict[Gemm, list[float | None]] = {}
    for gemm in before.source.gemms:
        times.setdefault(unnamed(gemm), []).append(gemm.measured_ns)
    gemms = [replace(g, measured_ns=(times.get(unnamed(g)) or [None]).pop(0)) for g in edited.gemms]
    return replace(before.source, gemms=tuple(gemms), notes=notes)
