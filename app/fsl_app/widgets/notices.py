"""Draw the core's notes, warnings and errors, with a button for each remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import streamlit as st

from fsl_app.state import current_tab
from fsl_app.widgets.remedies import action_for
from fsl_app.widgets.text import safe
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, Remedy
from fsl_core.base.storage import fingerprint
from fsl_core.specs.data import DataSpec


def show_notice(notice: Notice, about: DataSpec | None = None, *, boxed: bool = False) -> None:
    """Draw a notice by its severity. A plain note is a caption, unless it is `boxed`.

    `about` is the data that the notice concerns, if that may be other than the open data.
    """
    tab = current_tab()
    about = about or tab.data
    actions = {remedy: action_for(tab, remedy, about) for remedy in notice.remedies}
    advice = [_as_advice(remedy) for remedy, action in actions.items() if action is None]
    draw = {"info": st.info if boxed else st.caption, "warning": st.warning, "error": st.error}[notice.severity]
    with st.container(horizontal=True, vertical_alignment="center"):
        draw(safe(" ".join([notice.text, *advice])), width="stretch")
        for remedy, action in actions.items():
            if action:
                key = tab.unique_key(f"remedy-{fingerprint(about, notice.code, remedy)}")
                st.button(safe(remedy.text), key=key, on_click=action)


def show_notices(notices: Iterable[Notice], about: DataSpec | None = None, *, boxed: bool = False) -> None:
    """Draw each notice in turn."""
    for notice in notices:
        show_notice(notice, about, boxed=boxed)


@contextmanager
def show_errors(about: DataSpec | None = None) -> Iterator[None]:
    """Draw a `UserError` in place of the rest of the block, and go on with the page."""
    try:
        yield
    except UserError as error:
        show_notice(error.notice, about)


def _as_advice(remedy: Remedy) -> str:
    """The sentence for a remedy that the app cannot carry out."""
    return f"On the command line: {remedy}" if remedy.options or remedy.command else str(remedy)
