"""Widgets whose values live in the saved session, so that they survive a change of page, a refresh and a restart."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import streamlit as st

from fsl_app.state import Tab, current_tab
from fsl_app.widgets.display import safe
from fsl_core.base.storage import fingerprint
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import crossing_labelling
from fsl_core.specs.request import DUPLICATES, NO_GROUP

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
    """The slot for a field of one of the session's dataclasses."""
    return Slot(f"{type(state).__name__}-{name}", getattr(state, name), lambda new: setattr(state, name, new))


def entry(family: str, values: dict[str, Any], name: str) -> Slot:
    """The slot for an entry of one of the session's dictionaries. Clearing the widget removes the entry."""

    def store(new: object) -> None:
        values.pop(name, None)
        if new is not None:
            values[name] = new

    return Slot(f"{family}-{name}", values.get(name), store)


def point_out(key: str, label: str) -> None:
    """Name and outline a control, if a remedy has led the user to it. `key` may be the start of the widget's."""
    tab = current_tab()
    if tab.pointer and tab.pointer.key in key:
        st.toast(safe(f"{tab.pointer.text}: see “{label}”."), icon=":material/arrow_forward:", duration="long")
        st.html(f"<style>[class*=st-key-{key}] {{ animation: pointed-out 10s; outline-offset: 4px }}</style>")
        tab.pointer = None


def panel(kind: Widget, label: str, key: str, holds: Collection[str], **options: Any) -> Any:
    """An expander or a popover, which opens when a remedy leads to one of the options that it `holds`."""
    pointer = current_tab().pointer
    if pointer and pointer.option in holds:
        st.session_state[key] = True
    return kind(label, key=key, on_change="rerun", **options)


def setting(
    widget: Widget, label: str, slot: Slot, default: Any = None, clearable: bool = False, **options: Any
) -> Any:
    """Draw a widget for a slot, and return its value. A value that is missing or not on offer becomes the default."""
    value, choices = default if slot.value is None else slot.value, options.get("options")
    if choices is not None and not options.get("accept_new_options"):
        if isinstance(value, list):
            value = [item for item in value if item in choices]
        elif value not in choices:
            value = default
    # A widget that the browser draws late (on a slow load, or in a closed popover) starts from its default and reports
    # that as a change, so its default is the value. A clearable box must default to nothing, so each run sets it.
    if clearable or slot.key not in st.session_state or st.session_state[slot.key] != value:
        st.session_state[slot.key] = value
    if widget is st.selectbox:
        options["index"] = options["options"].index(value) if value in options["options"] else None
    else:
        options["value" if choices is None else "default"] = None if clearable else value
    if widget is st.multiselect:
        options["select_all"] = False  # or Enter after "fsn" would choose everything that matches
    point_out(slot.key, label)
    widget(label, key=slot.key, on_change=lambda: slot.store(st.session_state[slot.key]), **options)
    return value


def select(
    label: str, slot: Slot, choices: Iterable[Any], default: str = "", *, empty: str = "", **options: Any
) -> Any:
    """A select box, whose default is the first choice unless one is given.

    With `empty`, the first choice is that text, and stands for "".
    """
    choices = list(dict.fromkeys(["", *choices] if empty else choices))
    title = options.pop("format_func", str)
    options["format_func"] = lambda choice: title(choice) if choice else empty
    return setting(st.selectbox, label, slot, default or next(iter(choices), None), options=choices, **options)


def select_by_title(label: str, slot: Slot, titles: dict[str, str], **options: Any) -> str:
    """A select box for names that are shown by their titles, which must differ from each other.

    The browser keeps an option's first text, so other titles make another widget.
    """
    slot = replace(slot, key=f"{slot.key}-{fingerprint(titles)}")
    return select(label, slot, titles, format_func=titles.get, **options)


def number(label: str, slot: Slot, default: Any, least: float, most: float | None = None, **options: Any) -> Any:
    """A number box, for whole numbers if `least` is one."""
    digits = "%g" if isinstance(least, float) else None
    return setting(st.number_input, label, slot, default, min_value=least, max_value=most, format=digits, **options)


def switch(
    slot: Slot, options: Sequence[str], label: str = "View", visible: bool = False, default: str | None = None
) -> str:
    """A segmented control, used in place of tabs so that only the chosen view is computed."""
    look, usual = "visible" if visible else "collapsed", default or options[0]
    return str(setting(st.segmented_control, label, slot, usual, options=options, required=True, label_visibility=look))


def pick_task(tab: Tab, dataset: Dataset) -> str | None:
    """Choose the labelling that is the task. Draws nothing and returns None if there are no labels."""
    if not dataset.labels:
        return None
    return select("Labelling", field(tab.work, "task"), dataset.labels, tab.task(dataset) or "", width=150)


def pick_other(
    tab: Tab, dataset: Dataset, label: str, slot: Slot, none: str, default: str = "", extra: Sequence[str] = ()
) -> str | None:
    """Choose a labelling other than the task, or one of `extra`. The choice that `none` names gives None."""
    others = [column for column in dataset.labels if column != tab.task(dataset)]
    return select(label, slot, [*others, *extra], default, empty=none, width=150) or None


def pick_group(tab: Tab, dataset: Dataset, slot: Slot) -> str | None:
    """Choose what stays on one side of a test. Without a choice, it is what Overview keeps together."""
    overview = tab.group(dataset)
    default = overview or dataset.default_group(tab.task(dataset))
    usual = f"{default} (automatic)" if default else "Find repeat shots"
    return pick_other(tab, dataset, "Keep together", slot, usual, extra=[DUPLICATES, NO_GROUP]) or overview


def pick_against(tab: Tab, dataset: Dataset) -> str | None:
    """Choose the diagnostics' second labelling. The default is the coarsest that cuts across the task."""
    task = tab.task(dataset)
    default = crossing_labelling(dataset, task) if task else None
    return pick_other(tab, dataset, "Other labelling", field(tab.work, "against"), "k-means clusters", default or "")


@dataclass(frozen=True)
class Name:
    """The value of a `pick_name` box."""

    key: str
    value: str | None

    def now(self) -> str | None:
        """The name as a callback must read it, with what was typed just before the click."""
        return clean(st.session_state.get(self.key) or "") or self.value


def pick_name(label: str, slot: Slot, names: Sequence[str], default: str | None, **options: Any) -> Name:
    """Choose one of `names`, or type a new one."""
    value = slot.value or default
    cleaned = Slot(f"name-{slot.key}", value, lambda typed: slot.store(clean(typed or "")))
    choices = list(dict.fromkeys([*names, *([value] if value else [])]))
    setting(st.selectbox, label, cleaned, options=choices, accept_new_options=True, **options)
    return Name(cleaned.key, value)


def pick_class(slot: Slot, names: Sequence[str], default: str | None = None) -> Name:
    """Choose or make up the class that a click on an image gives."""
    tip = "Type a new name to make up a class."
    return pick_name("Class", slot, names, default, width=190, placeholder="Type a name", help=tip)


def needs_labels(tab: Tab) -> NoReturn:
    """Stop the page, and offer to label images."""
    st.info("This needs labels. Give some images a class on the Label page, or open class folders or a table.")
    st.button("Label images", type="primary", on_click=tab.go, args=["Label"])
    st.stop()
