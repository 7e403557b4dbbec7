"""Settings that come from a file, an edited table or several boxes at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import streamlit as st

from majestic.core.checks import InputError
from majestic.core.files import to_csv
from majestic.kit.links import documents
from majestic.kit.ui import state
from majestic.kit.ui.state import Changes
from majestic.kit.ui.text import as_text

_USUAL_UPLOAD_MB = 20
LARGE_UPLOAD_MB = 500
"""For ONNX files and traces. .streamlit/config.toml allows as much."""


class UploadedFile(NamedTuple):
    content: bytes
    name: str


def receive(label: str, key: str, take: Callable[..., object], **options: Any) -> None:
    """An uploader that hands its file over and empties, so that it never claims to hold one."""
    turn = st.session_state.get(f"turn_{key}", 0)
    widget = f"{key}_{turn}" if turn else key

    def uploaded() -> None:
        if given := st.session_state[widget]:
            files = given if isinstance(given, list) else [given]
            take(*(UploadedFile(file.getvalue(), file.name) for file in files))
            st.session_state[f"turn_{key}"] = turn + 1

    options.setdefault("max_upload_size", _USUAL_UPLOAD_MB)
    st.file_uploader(label, key=widget, on_change=uploaded, **options)


def upload(
    label: str,
    key: str,
    changes: Callable[[bytes, str], Changes],
    holds: Sequence[str] = (),
    **options: Any,
) -> None:
    """`changes` turns the file's content and name into settings; a refusal changes nothing.

    `holds` names the settings that such a file fills. Those in use are listed, to be removed.
    """
    receive(label, key, lambda file: state.attempt(lambda: changes(*file), file.name), **options)
    loaded(holds, key)


def loaded(names: Sequence[str], key: str) -> None:
    """The scenario's documents of these names, if in use, each with a button to remove it."""
    scenario = state.scenario()
    for name in documents.loaded(documents.in_use(scenario)):
        if name in names:
            action, text = documents.removal(scenario, name), documents.described(scenario, name)
            _loaded(text, f"{key}_{name}", action.label, state.act, action)


def staged(label: str, key: str) -> UploadedFile | None:
    """A file that waits, across tabs and screens, for a button. It is no part of the scenario."""
    files: dict[str, UploadedFile] = st.session_state.setdefault("staged", {})

    def stage(file: UploadedFile) -> None:
        files[key] = file
        state.session().problems = []

    receive(label, key, stage)
    if key in files:
        _loaded(files[key].name, key, "Remove", files.pop, key, None)
    return files.get(key)


def _loaded(
    text: str, key: str, label: str, remove: Callable[..., Any], *arguments: object
) -> None:
    with st.container(horizontal=True, vertical_alignment="center", key=f"loaded_{key}"):
        st.caption(as_text(text))
        st.button(
            label, f"remove_{key}", on_click=remove, args=arguments, type="tertiary", wrap=True
        )


def submit(label: str, changes: Callable[[], Changes], **options: Any) -> None:
    """A button that applies what was typed beside it. A callback would see the last run's text."""
    # A button is true for one run, which may start over before it gets here. The flag lasts.
    flag = f"pressed_{label}"
    st.button(
        label, on_click=st.session_state.update, args=({flag: True},), type="primary", **options
    )
    if st.session_state.pop(flag, False):
        state.attempt(changes)
        st.rerun()


@dataclass
class _Draft:
    """Streamlit forgets an editor's edits when it is out of view, or when its rows change."""

    origin: pd.DataFrame
    """The table in use when the edits began."""
    mounted: pd.DataFrame
    """The rows that the editor was given, to which its edits refer."""
    edited: pd.DataFrame
    changes: Callable[[bytes], Changes]
    """That of the table which was edited, so that its rows never take another file's name."""


def table(
    frame: pd.DataFrame, key: str, label: str, changes: Callable[[bytes], Changes], **options: Any
) -> None:
    """An editor whose rows reach `changes` as CSV, to be checked as a file's are.

    Edits wait under `key` until they are used or discarded, so it must not vary with the rows.
    """
    # Cells are text: a column of numbers drops what it cannot read, such as 2,048.
    frame = frame.astype("string").reset_index(drop=True).fillna("")
    frame = frame.replace(r"^(\d+)\.0$", r"\1", regex=True)
    drafts: dict[str, _Draft] = st.session_state.setdefault("drafts", {})
    turn = st.session_state.get(f"turn_{key}", 0)
    widget = f"{key}_{turn}"
    draft = drafts.get(key) or _Draft(origin=frame, mounted=frame, edited=frame, changes=changes)
    if widget not in st.session_state:
        draft.mounted = draft.edited

    def edited() -> None:
        draft.edited = _with_edits(draft.mounted, st.session_state[widget])
        drafts[key] = draft

    def discard() -> None:
        drafts.pop(key, None)
        st.session_state[f"turn_{key}"] = turn + 1

    def read() -> Changes:
        try:
            made = draft.changes(to_csv(draft.edited).encode())
        except InputError as error:
            # In a file the header is row 1; in the editor, the first row of data is.
            raise InputError(error.message.counted_below_header()) from None
        discard()
        return made

    st.data_editor(
        draft.mounted, key=widget, on_change=edited, num_rows="dynamic", hide_index=True, **options
    )
    with st.container(horizontal=True, vertical_alignment="center"):
        submit(label, read)
        if key in drafts:
            st.button("Discard the edits", f"discard_{key}", on_click=discard)
            st.caption("These edits are not in use yet, nor in the link.")
    if not draft.origin.equals(frame):
        st.info(
            "The table in use has changed since you began. These are the rows you edited, "
            "and using them replaces it."
        )


def _with_edits(frame: pd.DataFrame, edits: Mapping[str, Any]) -> pd.DataFrame:
    rows = [
        row | edits["edited_rows"].get(position, {})
        for position, row in enumerate(frame.to_dict("records"))
        if position not in edits["deleted_rows"]
    ]
    edited = pd.DataFrame([*rows, *edits["added_rows"]], columns=frame.columns, dtype="string")
    return edited.fillna("")
