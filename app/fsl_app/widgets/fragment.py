"""A part of a page that runs again by itself, without the shell and without reading the data."""

from collections.abc import Callable

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.notices import show_errors, show_notice


def fragment(tab: Tab, draw: Callable[[], object]) -> None:
    """Call `draw` now, and alone whenever one of its own controls is used.

    It does for such a run what the shell does for a whole one. `draw` must read what its controls change from `tab`.
    """
    keys_used = tab.keys_used.copy()

    @st.fragment
    def run() -> None:
        if tab.next_page or tab.wanted:
            st.rerun()
        tab.keys_used, name = keys_used.copy(), tab.session.name
        with st.container():  # always there, so that a message moves no element to another place in the tree
            while tab.errors:
                show_notice(tab.errors.pop(0))
        try:
            with show_errors():
                draw()
        finally:
            tab.session.save()
        if tab.session.name != name:  # it carries on in a copy, whose name the shell puts into the address
            st.rerun()

    run()
