"""The pages, grouped by what the user is doing, each with the question that it answers and the step after it."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module

import streamlit as st

from fsl_app.state import Tab

NAME = "Few-Shot Explorer"
START = "Start"


@dataclass(frozen=True)
class Page:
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
    "Report": Page(
        "Use",
        "What can you send to a colleague? One offline file with all the findings.",
        "Data",
        "Open other data",
    ),
}


def show_page(name: str, tab: Tab) -> None:
    """Draw a page. It is imported on its first visit, since some need libraries that take a second to load."""
    module = ".".join(filter(None, ["fsl_app.pages", PAGES[name].group, name]))
    import_module(module.lower()).show(tab)


def show_links(links: Mapping[str, st.Page]) -> None:
    """Draw the navigation bar: the product's name, and every page under its group."""
    with st.container(horizontal=True, vertical_alignment="bottom", key="navigation"):
        st.page_link(links[START], label=f"**{NAME}**")
        for group in dict.fromkeys(page.group for page in PAGES.values() if page.group):
            with st.container(horizontal=True, gap=None, width="content", key=f"group-{group}"):
                st.caption(group, width="content")
                for name in (name for name, page in PAGES.items() if page.group == group):
                    st.page_link(links[name])


def offer_next_step(tab: Tab, page: Page) -> None:
    """Draw the button at the end of a page that leads to the next one."""
    if page.next_page:
        with st.container(horizontal=True, horizontal_alignment="right"):
            text, icon = f"Next: {page.next_step[0].lower()}{page.next_step[1:]}", ":material/arrow_forward:"
            st.button(text, icon=icon, icon_position="right", on_click=tab.go, args=[page.next_page], key="next-step")
