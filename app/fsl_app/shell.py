"""The frame around every page: navigation, the header, and errors. It imports no torch."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import streamlit as st

from fsl_app.launch import Launch
from fsl_app.state import Tab, open_tab
from fsl_app.widgets.component import mount_page_script
from fsl_app.widgets.display import safe
from fsl_app.widgets.notices import show_errors, show_notice
from fsl_app.widgets.opening import open_wanted
from fsl_core.base.errors import UserError

NAME = "Few-Shot Explorer"
START = "Start"
_STYLE = """<style>
.stMainBlockContainer { padding: 0 1.6rem 3rem }
.stAppHeader { background: none; left: auto; width: auto }
.stApp :has(.st-key-navigation) { background-color: inherit }
:has(> .st-key-navigation) { position: sticky; top: 0; z-index: 1000; margin: 0 -1.6rem; width: auto; max-width: none }
.st-key-navigation { padding: 0.3rem 4rem 0.5rem 1.6rem; border-bottom: 1px solid #8884 }
.stMain { scroll-padding-top: 4.5rem }
.st-key-header { margin: -0.4rem 0 }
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


@dataclass(frozen=True)
class Page:
    """A page's group (what the user is doing), the question that it answers and the step after it."""

    group: str
    question: str
    next_page: str | None = None
    next_step: str = ""
    uses_encoder: bool = True
    """A saved classifier has its own encoders."""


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
    "Classify": Page(
        "Use", "What does a classifier say of new images?", "Report", "Write a report", uses_encoder=False
    ),
    "Evaluate": Page(
        "Use",
        "How good is a classifier on labelled images that it has not seen?",
        "Report",
        "Write a report",
        uses_encoder=False,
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
        _header(tab, PAGES[page.title])
    with st.container():  # always there, so that a message moves no element of the page to another place in the tree
        while tab.errors:
            show_notice(tab.errors.pop(0))
        if page.title not in (START, "Data"):  # which do so beside their form
            open_wanted(tab, stay=True)
    try:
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


def _header(tab: Tab, page: Page) -> None:
    """Draw the header. It imports torch, so the navigation is on the screen before it."""
    from fsl_app.header import show_header

    show_header(tab, page.question, page.uses_encoder)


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
