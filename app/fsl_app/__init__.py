"""The Streamlit app: it lays out and calls, and fsl_core computes."""
