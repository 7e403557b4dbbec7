"""The baseline: Streamlit's own slider, and `?charts=N` of its own plotly charts."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

st.set_page_config(layout="wide")
m = st.sidebar.slider("M", 1, 4096, 256)
x = np.arange(1, 101)
for position, column in enumerate(st.columns(int(st.query_params.get("charts", 1)))):
    figure = go.Figure([go.Scatter(x=x, y=np.sqrt(x * m))], {"title": f"M = {m}", "height": 430})
    column.plotly_chart(figure, key=f"chart_{position}")
