"""The user's own MACs/cycle table: upload, paste or edit in place."""

import streamlit as st

from majestic.core.files import to_csv
from majestic.kit.ui import entry, state
from majestic.server.rates import STAND_IN, RateTable


def editor() -> None:
    scenario = state.scenario()
    st.markdown("**Your own MACs/cycle table.** Once loaded, it travels in the link.")
    with st.container(horizontal=True, key="pair_rates"):
        with st.container():
            label = "Upload a table with the columns k, bf16 and fp8"
            entry.upload(label, "rates_file", _read, holds=["rates"])
            pasted = st.text_area(
                "Or paste one", key="rates_pasted", placeholder="k,bf16,fp8\n64,2000,4000"
            )
            with st.container(horizontal=True):
                entry.submit("Use the pasted table", lambda: _read(pasted.encode(), "pasted table"))
                template = to_csv(STAND_IN.to_frame())
                st.download_button("Template", template, "rates.csv", "text/csv", on_click="ignore")
        with st.container():
            st.markdown("Or edit the table in use")
            table = scenario.rate_table
            entry.table(
                table.to_frame(), "rates", "Use the edited table", lambda csv: _edited(csv, table)
            )


def _edited(content: bytes, table: RateTable) -> dict[str, RateTable]:
    """Renames an edited table, so that its figures are not credited to the original file."""
    edited = RateTable.read(content, table.name)
    if edited == table:
        return {}
    origin = "stand-in" if table.is_stand_in else table.name.removeprefix("edited ")
    return {"rates": RateTable.read(content, f"edited {origin}")}


def _read(content: bytes, name: str) -> dict[str, RateTable]:
    return {"rates": RateTable.read(content, name)}
