"""The user's own MACs/cycle table: upload, paste or edit in place."""

import streamlit as st

from majestic._files import to_csv
from majestic.server.rates import STAND_IN, RateTable
from majestic.ui import entry, state


def editor() -> None:
    scenario = state.scenario()
    st.caption("Once loaded, your table travels in the link, so the link holds your figures.")
    with st.container(horizontal=True, key="pair_rates"):
        with st.container():
            entry.upload("Upload a table with the columns k, bf16 and fp8", "rates_file", _read)
            pasted = st.text_area(
                "Or paste one", key="rates_pasted", placeholder="k,bf16,fp8\n64,2000,4000"
            )
            with st.container(horizontal=True):
                entry.submit("Use the pasted table", lambda: _read(pasted.encode(), "pasted table"))
                template = to_csv(STAND_IN.to_frame())
                st.download_button("Template", template, "rates.csv", "text/csv", on_click="ignore")
                if scenario.rates:
                    st.button("Back to the stand-in", on_click=lambda: state.apply(rates=None))
        with st.container():
            st.markdown("Or edit the table in use")
            table = scenario.rate_table
            name = "edited stand-in" if table.is_stand_in else table.name
            entry.table(
                table.to_frame(),
                f"rates_{hash(table)}",
                "Use the edited table",
                lambda csv: _read(csv, name),
            )


def _read(content: bytes, name: str) -> dict[str, RateTable]:
    return {"rates": RateTable.read(content, name)}
