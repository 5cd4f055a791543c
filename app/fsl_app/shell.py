"""The frame around every page: navigation, the choice of data and encoder, and errors."""

import logging
from functools import partial
from pathlib import Path

import streamlit as st

from fsl_app.launch import Launch
from fsl_app.pages import classify, compare, data, diagnose, episode, explore, label, overview, report, train
from fsl_app.state import Tab, open_tab
from fsl_app.widgets.component import mount_page_script
from fsl_app.widgets.readout import pick_encoder
from fsl_app.widgets.text import refusals, safe
from fsl_core.data.vectors import holds_vectors
from fsl_core.device import describe_device, fallback_note, pick_device
from fsl_core.errors import UserError
from fsl_core.methods.registry import load_plugins

PAGES = {
    "Data": data,
    "Overview": overview,
    "Explore": explore,
    "Episode": episode,
    "Diagnose": diagnose,
    "Compare": compare,
    "Label": label,
    "Classify": classify,
    "Train": train,
    "Report": report,
}
_STYLE = """<style>
.stMainBlockContainer { padding: 3.9rem 1.6rem 3rem }
h3 { font-size: 1.2rem !important }
[class*=st-key-page-script] { display: none }
</style>"""
# The browser would fetch a `:material/...:` icon from a font server.
_ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">
<circle cx="4" cy="11" r="3" fill="#0072B2"/><circle cx="7" cy="4" r="3" fill="#E69F00"/>
<circle cx="12" cy="12" r="3" fill="#009E73"/>
</svg>"""


def main(launch: Launch) -> None:
    """One run of the script."""
    st.set_page_config("Few-Shot Explorer", _ICON, layout="wide")
    tab = open_tab(launch)
    pages = {
        name: st.Page(partial(module.show, tab), title=name, url_path=name.lower(), default=name == "Explore")
        for name, module in PAGES.items()
    }
    page = st.navigation(list(pages.values()), position="top")
    tab.session.save()
    if wanted := tab.page:
        tab.page = None
        st.switch_page(pages[wanted])
    st.html(_STYLE)
    name = tab.session.name
    mount_page_script(tab, "page-script")
    _header(tab, PAGES[page.title].HINT)
    with st.container():  # always there, so that a message moves no element of the page to another place in the tree
        while tab.refusals:
            st.error(safe(tab.refusals.pop(0)))
    try:
        with refusals():
            load_plugins(tab.settings.plugins)
        with refusals():
            page.run()
    finally:
        tab.session.save()
    if tab.session.name != name:  # another tab had written to its file, so it carries on in a copy
        mount_page_script(tab, "page-script-renamed")


def _header(tab: Tab, hint: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(hint, width="stretch")
        st.button(
            safe(tab.data.title),
            icon=":material/folder_open:",
            on_click=tab.go,
            args=["Data"],
            help="Open other data",
            key="open-data",
        )
        if not holds_vectors(Path(tab.data.data)):
            pick_encoder(tab)
        st.caption(describe_device(pick_device(tab.settings)), width="content")
    if note := fallback_note(tab.settings):
        st.warning(safe(note))


def show_error(error: Exception) -> bool:
    """Instead of a traceback."""
    if isinstance(error, UserError):
        st.error(safe(error))
    else:
        logging.getLogger(__name__).error("A page failed", exc_info=error)
        st.error(
            f"Something unexpected went wrong: {safe(error)}. Your work is saved, and the terminal has the details."
        )
    return True
