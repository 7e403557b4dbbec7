"""What surrounds every screen in Streamlit."""
