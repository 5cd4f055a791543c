"""For `streamlit run app/main.py`. `fewshot app` serves the same app."""

from fsl_app.launch import Launch
from fsl_app.server import create_app
from fsl_core.settings import Settings

app = create_app(Launch(Settings.from_environment()))
