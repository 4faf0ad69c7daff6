"""The Streamlit app. It draws; the engine computes."""
