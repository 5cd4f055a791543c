"""Mount a JavaScript component, and deliver its events once each and in order."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import streamlit as st

from fsl_app.routes import connection_url
from fsl_app.state import Tab, current_tab
from fsl_core.base.schema import Json


class Event(msgspec.Struct, frozen=True):
    """What the user did in a component."""

    number: int
    images: str
    """The URL of the data that the component was showing."""
    action: str
    """pick, key, undo, details, map or filter"""
    rows: list[int] = []
    add: bool = False
    """Whether Shift was held."""
    name: str = ""


@cache
def _component(*scripts: str) -> Callable[..., Any]:
    def read(name: str) -> str:
        return (files("fsl_app.widgets") / "browser" / name).read_text(encoding="utf-8")

    js = "\n".join(read(f"{script}.js") for script in ("shared", *scripts))
    return st.components.v2.component(f"fewshot_{scripts[-1]}", js=js, css=read("parts.css"))


def mount_page_script(tab: Tab, key: str) -> None:
    """Mount page.js, which keeps the session in the address, reloads after a restart, and keeps typed names."""
    data = {"session": tab.session.name, "connection": connection_url(tab.connection)}
    _component("page")(key=key, data=data, on_events_change=lambda: None)


def mount(scripts: tuple[str, ...], key: str, data: Json, handle: Callable[[Event], None]) -> None:
    """Draw the component that `scripts` define, and pass its events to `handle`.

    Streamlit keeps only the last of several quick events, so the browser sends each until it is acknowledged.
    """
    seen = st.session_state.setdefault("events-seen", {})

    def receive() -> None:
        for event in msgspec.convert(st.session_state[key].get("events") or [], list[Event]):
            if event.number > seen.get(key, 0):
                seen[key] = event.number
                if event.images == data["images"]:  # a click on other data would name the wrong rows
                    current_tab().guarded(handle)(event)

    _component(*scripts)(key=key, data=data | {"seen": seen.get(key, 0)}, on_events_change=receive)
