"""Private: the Streamlit shell, the URL's state and the shared controls."""
