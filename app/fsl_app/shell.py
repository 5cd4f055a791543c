"""The frame around every page: navigation, the choice of data and encoder, and errors."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import streamlit as st

from fsl_app.launch import Launch
from fsl_app.state import Tab, open_tab
from fsl_app.widgets.component import mount_page_script
from fsl_app.widgets.controls import Slot, encoder_names, select, setting
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.notices import show_errors, show_notice
from fsl_app.widgets.opening import open_wanted
from fsl_core.base.device import describe_device, fallback_notice, pick_device
from fsl_core.base.errors import UserError
from fsl_core.data.vectors import holds_vectors
from fsl_core.encoders.names import PIXELS, short_name, split_name
from fsl_core.encoders.readout import Readout
from fsl_core.methods.registry import load_plugins

NAME = "Few-Shot Explorer"
START = "Start"
_STYLE = """<style>
.stMainBlockContainer { padding: 0.5rem 1.6rem 3rem }
.stAppHeader { background: none; left: auto; width: auto }
.st-key-navigation { padding: 0 2.5rem 0.4rem 0; border-bottom: 1px solid #8884 }
[class*=st-key-group-] { position: relative; padding-top: 1.1rem; border-left: 1px solid #8884; padding-left: 0.5rem }
[class*=st-key-group-] > :first-child { position: absolute; top: 0; left: 1rem }
[class*=st-key-group-] > :first-child p { font-size: 0.7rem; letter-spacing: 0.06em; text-transform: uppercase }
h3 { font-size: 1.2rem !important }
[class*=st-key-page-script], [class*=st-key-legend-of-] { display: none }
@keyframes pointed-out { from, to { outline: 2px solid #E69F00 } }
</style>"""
# The browser would fetch a `:material/...:` icon from a font server.
_ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16">
<circle cx="4" cy="11" r="3" fill="#0072B2"/><circle cx="7" cy="4" r="3" fill="#E69F00"/>
<circle cx="12" cy="12" r="3" fill="#009E73"/>
</svg>"""
_SIZES = (336, 448, 672)  # multiples of both usual patch sizes, 14 and 16


@dataclass(frozen=True)
class Page:
    """A page's group (what the user is doing), the question that it answers and the step after it."""

    group: str
    question: str
    next_page: str | None = None
    next_step: str = ""


PAGES = {
    START: Page("", ""),
    "Data": Page("Open", "What was read from your files? They are never changed.", "Overview", "See if it will work"),
    "Demo": Page("Open", "Why does the simplest method fail on an easy task? A story in five steps."),
    "Overview": Page(
        "Understand",
        "Will few-shot learning work on these images, for objects that it has not seen?",
        "Explore",
        "See how the images lie",
    ),
    "Explore": Page(
        "Understand",
        "Which images does the encoder find alike? Hover to see one, and drag to select.",
        "Diagnose",
        "Find out what makes it hard",
    ),
    "Diagnose": Page("Understand", "What makes this task hard, and what would help?", "Episode", "Try the methods"),
    "Episode": Page(
        "Experiment",
        "How does each method answer on images that you pick, and why?",
        "Compare",
        "Compare them on many episodes",
    ),
    "Compare": Page("Experiment", "Which method is best here, and how sure is that?", "Classify", "Make a classifier"),
    "Train": Page("Experiment", "Would a network trained on this data do better?", "Compare", "Compare what it gives"),
    "Label": Page(
        "Use",
        "Which class is each image? Labels are kept apart from your files.",
        "Overview",
        "See what these labels give",
    ),
    "Classify": Page("Use", "What does a classifier say of new images?", "Report", "Write a report"),
    "Evaluate": Page(
        "Use", "How good is a classifier on labelled images that it has not seen?", "Report", "Write a report"
    ),
    "Report": Page(
        "Use",
        "What can you send to a colleague? One offline file with all the findings.",
        "Data",
        "Open other data",
    ),
}


def main(launch: Launch) -> None:
    """Draw the frame and the chosen page. Streamlit calls this after every interaction."""
    st.set_page_config(NAME, _ICON, layout="wide")
    tab = open_tab(launch)
    links = {
        name: st.Page(partial(_show_page, name, tab), title=name, url_path=name.lower(), default=name == START)
        for name in PAGES
    }
    page = st.navigation(list(links.values()), position="hidden")
    tab.session.save()
    wanted = tab.next_page or ("Overview" if tab.arrives_with_data and page.title == START else None)
    tab.page, tab.next_page, tab.arrives_with_data = page.title, None, False
    tab.keys_used.clear()
    if wanted and wanted != page.title:
        st.switch_page(links[wanted])
    if tab.pointer and tab.pointer.page != tab.page:
        tab.pointer = None
    st.html(_STYLE)
    name = tab.session.name
    mount_page_script(tab, "page-script")
    _navigation_bar(links)
    if page.title != START:
        _header(tab, PAGES[page.title].question)
    with st.container():  # always there, so that a message moves no element of the page to another place in the tree
        while tab.errors:
            show_notice(tab.errors.pop(0))
        if page.title not in (START, "Data"):  # which do so beside their form
            open_wanted(tab, stay=True)
    try:
        with show_errors():
            load_plugins(tab.settings.plugins)
        with show_errors():
            page.run()
        _offer_next_step(tab, PAGES[page.title])
    finally:
        tab.session.save()
    if tab.session.name != name:  # another tab had written to its file, so it carries on in a copy
        mount_page_script(tab, "page-script-renamed")


def _show_page(name: str, tab: Tab) -> None:
    """Draw a page. It is imported on its first visit, since some need libraries that take a second to load."""
    module = ".".join(filter(None, ["fsl_app.pages", PAGES[name].group, name]))
    import_module(module.lower()).show(tab)


def _navigation_bar(links: Mapping[str, st.Page]) -> None:
    """Draw the navigation bar: the product's name, and every page under its group."""
    with st.container(horizontal=True, vertical_alignment="bottom", key="navigation"):
        st.page_link(links[START], label=f"**{NAME}**")
        for group in dict.fromkeys(page.group for page in PAGES.values() if page.group):
            with st.container(horizontal=True, gap=None, width="content", key=f"group-{group}"):
                st.caption(group, width="content")
                for name in (name for name, page in PAGES.items() if page.group == group):
                    st.page_link(links[name])


def _offer_next_step(tab: Tab, page: Page) -> None:
    """Draw the button at the end of a page that leads to the next one."""
    if page.next_page:
        with st.container(horizontal=True, horizontal_alignment="right"):
            text, icon = f"Next: {page.next_step[0].lower()}{page.next_step[1:]}", ":material/arrow_forward:"
            st.button(text, icon=icon, icon_position="right", on_click=tab.go, args=[page.next_page], key="next-step")


def _header(tab: Tab, question: str) -> None:
    with centred_row():
        st.markdown(question, width="stretch")
        st.button(
            safe(tab.data.title),
            icon=":material/folder_open:",
            on_click=tab.go,
            args=["Data"],
            help="Open other data",
            key="open-data",
        )
        # A saved classifier has its own encoders.
        if not holds_vectors(Path(tab.data.data)) and (tab.page != "Classify" or tab.makes_classifier):
            _pick_encoder(tab)
        st.caption(describe_device(pick_device(tab.settings)), width="content")
    if notice := fallback_notice(tab.settings):
        show_notice(notice)


def show_error(error: Exception) -> bool:
    """Draw an uncaught error as a message. Returning True keeps Streamlit from showing its traceback."""
    if isinstance(error, UserError):
        show_notice(error.notice)
    else:
        logging.getLogger(__name__).error("A page failed", exc_info=error)
        st.error(
            f"Something unexpected went wrong: {safe(error)}. Your work is saved, and the terminal has the details."
        )
    return True


def _pick_encoder(tab: Tab) -> None:
    """Draw the encoder's box, and beside it the read-out's menu."""
    names = encoder_names(tab)
    slot, title = Slot("encoder", tab.encoder, tab.use_encoder), partial(short_name, among=names)
    select("Encoder", slot, names, format_func=title, accept_new_options=True, label_visibility="collapsed", width=190)
    try:
        base, readout = split_name(tab.encoder, tab.settings)
    except UserError:  # the page says what is wrong with the name, and the box above can mend it
        return
    if base != PIXELS:
        with st.popover("Read-out", icon=":material/tune:"):
            _pick_readout(tab, base, readout)


def _pick_readout(tab: Tab, base: str, readout: Readout) -> None:
    def slot(name: str, off: bool | None) -> Slot:
        def store(value: Any) -> None:
            change: dict[str, Any] = {name: value or off}
            tab.use_encoder(base + replace(readout, **change).suffix)

        return Slot(f"readout-{name}", getattr(readout, name), store)

    setting(st.toggle, "Early layers too", slot("layers", False))
    st.caption("For textures, materials and aerial images. It adds colour and fine pattern to what the object is.")
    setting(st.toggle, "Small details", slot("patches", False))
    st.caption("For defects and other small things in large images. It looks at each patch by itself.")
    sizes = sorted({*_SIZES, readout.size}) if readout.size else _SIZES
    select("Image size", slot("size", None), sizes, empty="The encoder's own", format_func="{} pixels".format)
    st.caption("A larger image shows more, and is encoded again, more slowly.")
