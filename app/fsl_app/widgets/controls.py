"""Widgets whose values live in the saved session, so that they survive a change of page, a refresh and a restart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import streamlit as st

from fsl_app.state import Tab
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import crossing_labelling
from fsl_core.encoders.names import NAMES
from fsl_core.encoders.networks.checkpoint import library

Widget = Callable[..., Any]
EPISODE_WORDS = (
    "An **episode** is one small trial. It has a few classes (the **ways**), a few labelled examples of each (the "
    "**shots**, which together are the **support**), and other images to classify (the **queries**)."
)


@dataclass(frozen=True)
class Slot:
    """Where in the session a widget's value lives. Its `key` is the widget's, and is stored nowhere."""

    key: str
    value: Any
    store: Callable[[Any], None]


def field(state: object, name: str) -> Slot:
    """A field of one of the session's dataclasses."""
    return Slot(f"{type(state).__name__}-{name}", getattr(state, name), lambda new: setattr(state, name, new))


def entry(family: str, values: dict[str, Any], name: str) -> Slot:
    """An entry of one of the session's dictionaries. Clearing the widget takes the entry out."""

    def store(new: object) -> None:
        values.pop(name, None)
        if new is not None:
            values[name] = new

    return Slot(f"{family}-{name}", values.get(name), store)


def synced(
    widget: Widget,
    label: str,
    key: str,
    value: Any,
    store: Callable[[Any], object],
    *,
    clearable: bool = False,
    **options: Any,
) -> Any:
    """A widget that shows `value`, and hands a new one to `store`.

    A widget that the browser draws late (on a slow load, or in a closed popover) starts from its default and reports
    that as a change, so the default is `value`. A clearable box must default to nothing, and is told on every run.
    """
    if clearable or key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    choices = list(options.get("options", ()))
    if widget is st.selectbox:
        options["index"] = choices.index(value) if value in choices else None
    else:
        options["default" if "options" in options else "value"] = None if clearable else value
    widget(label, key=key, on_change=lambda: store(st.session_state[key]), **options)
    return value


def setting(widget: Widget, label: str, slot: Slot, default: Any, **options: Any) -> Any:
    """A widget for a slot. No saved value, or one that is no longer on offer, gives way to the default."""
    value = default if slot.value is None else slot.value
    if "options" in options and not options.get("accept_new_options"):
        if isinstance(value, list):
            value = [item for item in value if item in options["options"]]
        elif value not in options["options"]:
            value = default
    return synced(widget, label, slot.key, value, slot.store, **options)


def switch(
    slot: Slot, options: Sequence[str], label: str = "View", visible: bool = False, default: str | None = None
) -> str:
    """Tabs of which only the chosen one is computed."""
    look, usual = "visible" if visible else "collapsed", default or options[0]
    return str(setting(st.segmented_control, label, slot, usual, options=options, required=True, label_visibility=look))


def pick_task(tab: Tab, dataset: Dataset) -> str | None:
    """The labelling that is the task; None if there are no labels."""
    if not dataset.labels:
        return None
    slot, columns = field(tab.work, "task"), list(dataset.labels)
    return setting(st.selectbox, "Labelling", slot, tab.task(dataset), options=columns, width=150)


def pick_other(
    tab: Tab, dataset: Dataset, label: str, slot: Slot, none: str, default: str = "", extra: Sequence[str] = ()
) -> str | None:
    """A labelling other than the task, one of `extra`, or None."""
    others = [column for column in dataset.labels if column != tab.task(dataset)]
    options = list(dict.fromkeys(["", *others, *extra]))
    chosen = setting(st.selectbox, label, slot, default, options=options, format_func=lambda n: n or none, width=150)
    return chosen or None


def pick_against(tab: Tab, dataset: Dataset) -> str | None:
    """The second labelling of the diagnostics. The default is the coarsest that cuts across the task."""
    task = tab.task(dataset)
    default = crossing_labelling(dataset, task) if task else None
    return pick_other(tab, dataset, "Other labelling", field(tab.work, "against"), "k-means clusters", default or "")


@dataclass(frozen=True)
class Name:
    """The value of a `pick_name` box."""

    key: str
    value: str | None

    def now(self) -> str | None:
        """For a callback: a name that was typed just before the click counts, though no run has drawn it yet."""
        return clean(st.session_state.get(self.key) or "") or self.value


def pick_name(label: str, slot: Slot, names: Sequence[str], default: str | None, **options: Any) -> Name:
    """One of `names`, or a new one that the user types."""
    value, key = slot.value or default, f"name-{slot.key}"
    choices = list(dict.fromkeys([*names, *([value] if value else [])]))

    def store(typed: str | None) -> None:
        slot.store(clean(typed or ""))

    synced(st.selectbox, label, key, value, store, options=choices, accept_new_options=True, **options)
    return Name(key, value)


def needs_labels(tab: Tab) -> NoReturn:
    """End the page, with the way to get some."""
    st.info("This needs labels. Give some images a class on the Label page, or open class folders or a table.")
    st.button("Label images", type="primary", on_click=tab.go, args=["Label"])
    st.stop()


def encoder_names(tab: Tab) -> list[str]:
    """The named encoders, the trained ones, and the one that is chosen."""
    trained = [str(checkpoint.path) for checkpoint in library(tab.settings) if checkpoint.kind == "encoder"]
    return list(dict.fromkeys([*NAMES, *trained, tab.encoder]))
