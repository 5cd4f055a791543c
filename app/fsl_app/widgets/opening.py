"""Ask for data, and open it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import streamlit as st

from fsl_app.reading import read
from fsl_app.state import Tab
from fsl_app.widgets.controls import point_out
from fsl_app.widgets.display import safe, typed_path
from fsl_app.widgets.notices import show_errors, show_notice
from fsl_core.base.errors import UserError
from fsl_core.data.browsing import openable_near
from fsl_core.data.sources.downloads import NAMES
from fsl_core.specs.data import DEMO, DataSpec

_RECENT = 10


def ask_for_path(tab: Tab) -> None:
    """Draw the form for a path and its label table, with a list to browse in."""
    root, (turn, browsed) = tab.settings.data_root, tab.suggested_path
    with st.form("open", border=False):
        path = st.text_input(
            "Folder or file",
            browsed,
            key=f"reading-data-{turn}",  # a form would go on sending what was typed before the browsing
            placeholder=f"A path inside {root}" if root else "~/photos/parts",
            help=f"A folder of class folders, an archive or stored vectors. Or a download: {', '.join(NAMES)}.",
        )
        table = st.text_input(
            "Label table (optional)", key="reading-table", placeholder="CSV, xlsx, JSON, XML, TXT or Parquet"
        )
        point_out("reading-data", "Folder or file")
        point_out("reading-table", "Label table")
        pressed = st.form_submit_button("Open", type="primary", on_click=tab.reread)
    browse(tab, path, f"browse-{turn}", tab.suggest_path)
    if pressed:
        with show_errors():
            tab.wanted = _typed(tab, typed_path(path), typed_path(table))


def browse(tab: Tab, path: str, key: str, choose: Callable[[str], None], suffix: str = "") -> None:
    """Draw a list of the folders and the data near the path, or of the files that end in `suffix`."""
    key = f"{key}-{path}"
    beside_open_data = str(Path(tab.data.data).parent) if Path(tab.data.data).is_absolute() else ""
    folders = [*filter(None, [typed_path(path), beside_open_data]), ""]
    for folder in folders:
        if nearby := openable_near(folder, tab.settings, suffix):
            st.selectbox(
                "Browse",
                nearby,
                index=None,
                key=key,
                placeholder=f"Or browse in {folder or tab.settings.data_root or 'your home folder'}",
                label_visibility="collapsed",
                format_func=nearby.__getitem__,
                on_change=lambda: choose(st.session_state[key]),
            )
            return


def _typed(tab: Tab, path: str, table: str) -> DataSpec:
    """The spec for what was typed. Data that was open before gets back its table and filter."""
    if not path and not table:
        raise UserError("Type the path of a folder or a file, or browse to one.")
    spec = DataSpec(path or tab.data.data, table or None)
    with suppress(UserError):  # `open_wanted` reports what is wrong with the spec as it was typed
        dataset, place = read(tab, spec)
        last = tab.session.as_last_opened(dataset.spec.data, place.paths)
        if last and dataset.spec.table in (None, last.table):
            read(tab, last)
            return last
    return spec


def offer_recent(tab: Tab, with_demo: bool) -> None:
    """Draw a button for each recent data set, which opens it as it was last opened."""
    specs = [spec for spec in tab.session.state.recent if spec.data != DEMO][:_RECENT]
    if with_demo:
        specs.append(tab.session.as_last_opened(DEMO) or DataSpec())
    if specs:
        st.caption("Recent")
    with st.container(horizontal=True):
        for number, spec in enumerate(specs):
            st.button(safe(spec.title), key=f"recent-{number}", on_click=tab.want, args=[spec])


def open_wanted(tab: Tab, stay: bool) -> None:
    """Open the data that the tab wants, or say why not, and go to Overview. With `stay`, only another path goes."""
    if (spec := tab.wanted) is None:
        return
    try:
        dataset, _ = read(tab, spec)
    except UserError as error:
        tab.wanted = None
        if (spec.data, spec.table) != (tab.data.data, tab.data.table):
            tab.refused = spec
        show_notice(error.notice, spec)
    else:
        if not stay or dataset.spec.data != tab.data.data:
            tab.go("Overview")
        tab.wanted = tab.refused = None
        tab.open(dataset.spec)
        st.rerun()
