"""The frame around every page: navigation, the choice of data and encoder, and errors."""

import logging
from functools import partial

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.pages import classify, compare, data, diagnose, episode, explore, label, report, train
from fsl_app.state import Tab, current_tab
from fsl_app.widgets.controls import encoder_names, synced
from fsl_app.widgets.text import data_name, safe
from fsl_core.data.vectors import SUFFIXES
from fsl_core.device import describe_device, pick_device
from fsl_core.encoders.names import short_name
from fsl_core.errors import UserError

_PAGES = {
    "Data": data,
    "Explore": explore,
    "Episode": episode,
    "Diagnose": diagnose,
    "Compare": compare,
    "Label": label,
    "Classify": classify,
    "Train": train,
    "Report": report,
}
_STYLE = "<style>.stMainBlockContainer { padding: 3.9rem 1.6rem 3rem } h3 { font-size: 1.2rem !important }</style>"


def main() -> None:
    st.set_page_config("Few-Shot Explorer", ":material/scatter_plot:", layout="wide")
    tab = current_tab()
    pages = {
        name: st.Page(partial(module.show, tab), title=name, url_path=name.lower(), default=name == "Explore")
        for name, module in _PAGES.items()
    }
    page = st.navigation(list(pages.values()), position="top")
    tab.save()
    if wanted := tab.passing.pop("page", None):
        st.switch_page(pages[wanted])
    st.html(_STYLE)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(_PAGES[page.title].HINT, width="stretch")
        st.button(
            safe(data_name(tab.origin)),
            icon=":material/folder_open:",
            on_click=tab.go,
            args=["Data"],
            help="Open other data",
            key="open-data",
        )
        _encoder(tab)
        st.caption(describe_device(pick_device(LAUNCH.device)), width="content")
    page.run()
    tab.save()


def _encoder(tab: Tab) -> None:
    if not tab.origin["data"].lower().endswith(SUFFIXES):
        synced(
            st.selectbox,
            "Encoder",
            "encoder",
            tab.encoder,
            lambda name: tab.top.update(encoder=name),
            options=encoder_names(tab),
            format_func=short_name,
            accept_new_options=True,
            label_visibility="collapsed",
            width=190,
        )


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
