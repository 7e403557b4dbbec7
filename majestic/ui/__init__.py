"""Views and controls in Streamlit."""
