"""Widgets whose values live in the saved session, so that they survive a change of page, a refresh and a restart."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import streamlit as st

from fsl_app.state import Tab
from fsl_core.data.dataset import Dataset, clean
from fsl_core.encoders.names import NAMES
from fsl_core.networks.checkpoint import library


def synced(
    widget: Callable[..., Any],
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


def setting(tab: Tab, widget: Callable[..., Any], label: str, key: str, default: Any, **options: Any) -> Any:
    """A widget for `tab.work[key]`. A saved value that is no longer on offer gives way to the default."""
    value = tab.work.get(key, default)
    if "options" in options and not options.get("accept_new_options"):
        if isinstance(value, list):
            value = [item for item in value if item in options["options"]]
        elif value not in options["options"]:
            value = default
    return synced(widget, label, key, value, lambda new: tab.keep(**{key: new}), **options)


def switch(tab: Tab, key: str, options: Sequence[str], label: str = "View", visible: bool = False) -> str:
    """Tabs of which only the chosen one is computed."""
    look = "visible" if visible else "collapsed"
    return str(
        setting(
            tab, st.segmented_control, label, key, options[0], options=options, required=True, label_visibility=look
        )
    )


def task_of(tab: Tab, dataset: Dataset) -> str | None:
    """The labelling that is the task, the same on every page."""
    if tab.work.get("task") in dataset.labels:
        return str(tab.work["task"])
    return dataset.column(None) if dataset.labels else None


def pick_task(tab: Tab, dataset: Dataset, label: str = "Task") -> str | None:
    if not dataset.labels:
        return None
    return synced(
        st.selectbox,
        label,
        "task",
        task_of(tab, dataset),
        lambda new: tab.keep(task=new),
        options=list(dataset.labels),
        width=150,
    )


def pick_other(
    tab: Tab, dataset: Dataset, label: str, key: str, none: str, *, guess: bool = False, extra: Sequence[str] = ()
) -> str | None:
    """A labelling other than the task, or None. With `guess`, the default is the coarsest that cuts across the task."""
    task = task_of(tab, dataset)
    others = [column for column in dataset.labels if column != task]
    crossing = [column for column in others if guess and task and column != "split" and dataset.crosses(task, column)]
    crossing.sort(key=lambda column: (len(dataset.codes(column)[0]), column == "label"))
    options = ["", *others, *(name for name in extra if name not in others)]
    return (
        setting(
            tab,
            st.selectbox,
            label,
            key,
            next(iter(crossing), ""),
            options=options,
            format_func=lambda name: name or none,
            width=150,
        )
        or None
    )


def pick_name(tab: Tab, label: str, key: str, names: Sequence[str], default: str | None, **options: Any) -> str | None:
    """One of `names`, or a new one that the user types."""
    value = tab.work.get(key) or default
    choices = list(dict.fromkeys([*names, *([value] if value else [])]))
    return synced(
        st.selectbox,
        label,
        key,
        value,
        lambda new: tab.keep(**{key: clean(new or "")}),
        options=choices,
        accept_new_options=True,
        **options,
    )


def needs_labels(tab: Tab) -> NoReturn:
    st.info("This needs labels. Give some images a class on the Label page, or open class folders or a table.")
    st.button("Label images", type="primary", on_click=tab.go, args=["Label"])
    st.stop()


def encoder_names(tab: Tab) -> list[str]:
    trained = [str(checkpoint.path) for checkpoint in library() if checkpoint.kind == "encoder"]
    return list(dict.fromkeys([*NAMES, *trained, tab.encoder]))
