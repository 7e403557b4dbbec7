"""Controls, state and the parts of a view, in Streamlit."""
