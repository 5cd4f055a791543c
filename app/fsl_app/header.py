"""What stands above every page but the first screen: its question, the data, the encoder and the device."""

from pathlib import Path

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.display import safe
from fsl_app.widgets.encoders import pick_encoder
from fsl_app.widgets.notices import show_errors, show_notice
from fsl_core.base.device import describe_device, fallback_notice, pick_device
from fsl_core.data.vectors import holds_vectors
from fsl_core.methods.registry import load_plugins
from fsl_core.workspace.chosen_checkpoints import follow_checkpoints


def show_header(tab: Tab, question: str, uses_encoder: bool) -> None:
    """Bring the session's checkpoints and the plugins up to date, and draw the header."""
    tab.errors += follow_checkpoints(tab.session.state, tab.settings)
    with st.container(horizontal=True, vertical_alignment="center", key="header"):
        st.markdown(question, width="stretch")
        st.button(
            safe(tab.data.title),
            icon=":material/folder_open:",
            on_click=tab.go,
            args=["Data"],
            help="Open other data",
            key="open-data",
        )
        if uses_encoder and not holds_vectors(Path(tab.data.data)):
            pick_encoder(tab)
        st.caption(describe_device(pick_device(tab.settings)), width="content")
    if notice := fallback_notice(tab.settings):
        show_notice(notice)
    with show_errors():
        load_plugins(tab.settings.plugins)
