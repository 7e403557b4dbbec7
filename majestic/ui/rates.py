"""The user's own MACs/cycle table: upload, paste or edit in place."""

import streamlit as st

from majestic._files import to_csv
from majestic.server.rates import STAND_IN, RateTable
from majestic.ui import controls, state


def editor() -> None:
    scenario = state.scenario()
    st.caption("Once loaded, your table travels in the link, so the link holds your figures.")
    with st.container(horizontal=True, key="pair_rates"):
        with st.container():
            controls.upload(
                "Upload a table with the columns k, bf16 and fp8",
                "rates_file",
                lambda content, name: {"rates": RateTable.read(content, name)},
            )
            pasted = st.text_area(
                "Or paste one", key="rates_pasted", placeholder="k,bf16,fp8\n64,2000,4000"
            )
            with st.container(horizontal=True):
                controls.submit("Use the pasted table", lambda: _read(pasted, "pasted table"))
                template = to_csv(STAND_IN.to_frame())
                st.download_button("Template", template, "rates.csv", "text/csv", on_click="ignore")
                if scenario.rates:
                    st.button("Back to the stand-in", on_click=lambda: state.apply(rates=None))
        with st.container():
            st.markdown("Or edit the table in use")
            table = scenario.rate_table
            edited = st.data_editor(
                table.to_frame(), key=f"rates_{hash(table)}", num_rows="dynamic", hide_index=True
            )
            name = "edited stand-in" if table.is_stand_in else table.name
            controls.submit("Use the edited table", lambda: _read(to_csv(edited), name))


def _read(text: str, name: str) -> dict[str, RateTable]:
    return {"rates": RateTable.read(text.encode(), name)}
