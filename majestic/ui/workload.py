"""Choosing and editing a workload."""

from contextlib import suppress
from pathlib import PurePath
from typing import Any

import streamlit as st

from majestic._checks import InputError
from majestic._dtypes import TYPES
from majestic.analysis.workload import Job, bill
from majestic.scenario import SETTINGS
from majestic.scenario.workload import workload_changes
from majestic.ui import controls, entry, state
from majestic.workload import Model, read
from majestic.workload.gemm import OPERAND_TYPES
from majestic.workload.importers.gemm_table import table_frame
from majestic.workload.model import MAX_NAME_LENGTH

_MOST_EDITED_ROWS = 10_000


def chooser() -> None:
    scenario = state.scenario()
    controls.control("source")
    if scenario.source == "preset":
        controls.control("preset")
    if scenario.source in ("preset", "config"):
        controls.row("phase", "logits")
        controls.control("batch", "tokens")
    if scenario.source == "conv":
        controls.control("batch", *(name for name in SETTINGS if name.startswith("conv_")))
    entry.upload("Or upload a config.json or a layer list", "workload_file", _changes)


def _changes(content: bytes, file_name: str) -> dict[str, Any]:
    source, stem = read(content), PurePath(file_name).stem[:MAX_NAME_LENGTH]
    if isinstance(source, Model) and stem not in ("", "config"):
        source = source.model_copy(update={"name": stem})
    return workload_changes(source)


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
    scenario = state.scenario()
    try:
        source = scenario.workload
        gemms = source.gemms(**scenario.step) if isinstance(source, Model) else source.gemms
    except InputError:
        return
    if len(gemms) > _MOST_EDITED_ROWS:
        st.caption(f"A table of over {_MOST_EDITED_ROWS:,} rows is edited in its file.")
        return
    st.caption("count GEMMs share passes, as heads do; repeat ones run in turn, as layers do.")
    types = st.column_config.SelectboxColumn(options=TYPES)
    entry.table(
        table_frame(gemms).astype(dict.fromkeys(OPERAND_TYPES, "string")),
        f"gemms_{hash(gemms)}",
        "Use this table",
        lambda csv: workload_changes(read(csv)),
        column_config=dict.fromkeys(OPERAND_TYPES, types),
    )
