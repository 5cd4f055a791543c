"""For `streamlit run app/main.py`. `fewshot app` serves the same app."""

import streamlit as st

from fsl_app.launch import Launch
from fsl_app.server import app_arguments
from fsl_core.base.settings import Settings

# Streamlit searches this file's text for the call of `st.App`, and without it serves an empty page.
app = st.App(**app_arguments(Launch(Settings.from_environment())))
