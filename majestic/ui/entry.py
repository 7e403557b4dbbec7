"""Settings that come from a file, an edited table or several boxes at once."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import streamlit as st

from majestic._checks import InputError
from majestic._files import to_csv
from majestic.ui import state
from majestic.ui.text import as_text

Changes = Mapping[str, Any]


def _attempt(changes: Callable[[], Changes]) -> list[str]:
    state.attempt(changes)
    return state.session().problems


def upload(label: str, key: str, changes: Callable[[bytes, str], Changes]) -> None:
    """`changes` turns the file's content and name into settings; a refusal changes nothing."""

    def uploaded() -> None:
        if file := st.session_state[key]:
            # The notice at the top of the page may be scrolled out of sight.
            for problem in _attempt(lambda: changes(file.getvalue(), file.name)):
                st.toast(as_text(f"Not applied: {problem}."), duration="long")

    st.file_uploader(label, key=key, on_change=uploaded)


def submit(label: str, changes: Callable[[], Changes]) -> None:
    """A button that applies what was typed beside it. A callback would see the last run's text."""
    if st.button(label, type="primary"):
        for problem in _attempt(changes):
            st.warning(as_text(f"Not applied: {problem}."))
        if not state.session().problems:
            st.rerun()


def table(
    frame: pd.DataFrame, key: str, label: str, changes: Callable[[bytes], Changes], **options: Any
) -> None:
    """An editor whose rows reach `changes` as CSV, to be checked as a file's are."""
    edited = st.data_editor(frame, key=key, num_rows="dynamic", hide_index=True, **options)
    if any(st.session_state.get(key, {}).values()):
        st.info("These edits are not in use yet, and are lost if you leave this tab.")

    def read() -> Changes:
        try:
            return changes(to_csv(edited).encode())
        except InputError as error:
            # In a file the header is row 1; in the editor, the first row of data is.
            renumbered = re.sub(r"(?<=\b[Rr]ow )\d+", lambda n: str(int(n[0]) - 1), str(error))
            raise InputError(renumbered) from None

    submit(label, read)
