"""For `streamlit run app/main.py`. `fewshot app` serves the same app."""

import streamlit as st

from fsl_app.routes import ROUTES
from fsl_app.shell import main, show_error

app = st.App(main, routes=ROUTES, on_script_error=show_error)
