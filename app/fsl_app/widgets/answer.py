"""The parts that every page is made of: its answer, first and large, and its settings and notes, folded away."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fsl_app.state import current_tab
from fsl_app.widgets.controls import panel
from fsl_app.widgets.display import safe
from fsl_app.widgets.notices import show_notices
from fsl_core.base.notices import Notice
from fsl_core.figures.palette import BAD, COLOURS, GOOD, GREY
from fsl_core.specs.data import DataSpec

Tone = Literal["plain", "good", "caution", "bad", "waiting"]
_COLOURS = {"plain": COLOURS[0], "good": GOOD.colour, "caution": COLOURS[1], "bad": BAD.colour, "waiting": GREY}
_STYLE = """<style>
[class*=st-key-banner-] { border-left: 5px solid var(--tone); border-radius: 8px; padding: 0.9rem 1.2rem;
  background: color-mix(in srgb, var(--tone) 9%, transparent) }
[class*=st-key-banner-] h2 { font-size: 1.75rem; line-height: 1.25; padding: 0 0 0.7rem }
</style>"""


class Banner(NamedTuple):
    """The places in a banner that a page fills."""

    text: DeltaGenerator
    """Under the sentences."""
    actions: DeltaGenerator
    """At the right, for the page's one primary button and at most a plain one or two."""


def answer_banner(headline: str, *sentences: str, tone: Tone = "plain") -> Banner:
    """Draw the page's answer, with a paragraph for each sentence that is not empty. All of it is plain text."""
    key = current_tab().unique_key("banner")
    st.html(f"{_STYLE}<style>.st-key-{key} {{ --tone: {_COLOURS[tone]} }}</style>")
    with st.container(horizontal=True, vertical_alignment="center", gap="medium", key=key):
        text = st.container(gap="xsmall")
        actions = st.container(horizontal=True, vertical_alignment="center", width="content")
    text.header(safe(headline), anchor=False)
    for sentence in filter(None, sentences):
        text.markdown(safe(sentence))
    return Banner(text, actions)


@contextmanager
def settings_popover(holds: Collection[str] = (), label: str = "Settings", width: int = 520) -> Iterator[None]:
    """Fold the block's controls into a menu, which opens when a remedy leads to one of the options that it `holds`."""
    key = f"settings-{current_tab().page}-{label}"
    with panel(st.popover, label, key, holds, icon=":material/tune:"), st.container(width=width):
        yield


def show_warnings(notices: Iterable[Notice], about: DataSpec | None = None) -> None:
    """Draw the notices that limit the result. They are never folded."""
    with st.container():
        show_notices([notice for notice in dict.fromkeys(notices) if notice.severity != "info"], about)


def folded_notes(notices: Iterable[Notice], about: DataSpec | None = None, label: str = "Notes") -> None:
    """Draw the notices that `show_warnings` leaves, in one closed fold that counts them."""
    if notes := [notice for notice in dict.fromkeys(notices) if notice.severity == "info"]:
        with st.expander(f"{label} ({len(notes)})"):
            show_notices(notes, about)


def no_classifier_yet(other_way: str) -> None:
    """Draw the answer of a page that needs a saved classifier and has none."""
    way = f"Overview makes the best one that it can from your labelled images. {other_way}"
    banner = answer_banner("There is no saved classifier yet", way, tone="waiting")
    banner.actions.button("Make one on Overview", type="primary", on_click=current_tab().go, args=["Overview"])
