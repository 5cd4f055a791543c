"""What a remedy's button does: it sets the app's controls, or leads to the one that the user must fill in."""

from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from fsl_app.state import Pointer, Tab
from fsl_app.widgets.controls import field
from fsl_core.base.notices import OptionValue, Remedy
from fsl_core.encoders.names import DEFAULT
from fsl_core.specs.data import DataSpec

READING_PANEL, READING_TABS, MORE_PANEL, SETTINGS_PANEL = "reading", "reading-tabs", "more", "settings"
"""The keys of the expanders, tabs and popovers that hide controls."""
READING = {
    "regions": ("Files", "Make each annotated box an item"),
    "masks": ("Files", "Masks"),
    "exclude": ("Files", "Leave out"),
    "name_encoding": ("Files", "Encoding of an archive's names"),
    "from_name": ("Names", "Pattern"),
    "file_column": ("Tables", "Column of file names"),
    "sheet": ("Tables", "Sheet"),
    "intensity": ("Pixels", "Black and white"),
    "bands": ("Pixels", "Bands"),
}
"""For each field of `DataSpec` under "How the data is read": the tab that its control is on, and its label."""
_PAGE_OF_COMMAND = {
    "inspect": "Data",
    "assess": "Overview",
    "diagnose": "Diagnose",
    "compare": "Compare",
    "train": "Train",
    "fit": "Classify",
    "predict": "Classify",
    "report": "Report",
}
_NETWORK_OF_COMMAND = {"train encoder": "encoder", "train hallucinator": "tfh", "train membership": "membership"}


@dataclass(frozen=True)
class _Control:
    """The widget that stands for one of the core's options."""

    label: str
    key: str
    store: Callable[[Any], object] | None = None
    """Sets the value. Without it, the user is shown the control instead."""
    panels: dict[str, bool | str] = dataclass_field(default_factory=dict)


def action_for(tab: Tab, remedy: Remedy, about: DataSpec) -> Callable[[], None] | None:
    """The callback of a remedy's button, or None if the app cannot carry the remedy out on the data `about`."""
    options, open_data = remedy.options, tab.data
    if options and not remedy.command and options.keys() <= set(DataSpec.__struct_fields__):
        is_at_hand = about.data == open_data.data or about == tab.refused
        action = partial(_read_differently, tab, remedy, about) if is_at_hand else None
    else:
        page = _page_for(tab, remedy)
        is_open = replace(about, edits={}) == replace(open_data, edits={})
        action = partial(_set_controls, tab, remedy, page) if is_open and page else None
    if action is None:
        return None

    def callback() -> None:
        if tab.data == open_data:  # a late click must not act on data that was opened since
            action()
            tab.show_detail(None)
            st.rerun()  # the whole page, also from a dialog

    return callback


def with_options(spec: DataSpec, **options: Any) -> DataSpec:
    """The spec with fields changed, and without the fields that only made sense with their old values."""
    if "table" in options:
        spec = replace(spec, where=(), file_column=None, sheet=None)
    if "regions" in options:
        spec = replace(spec, where=())
    return replace(spec, **options)


def _read_differently(tab: Tab, remedy: Remedy, spec: DataSpec) -> None:
    known = {name: _field_value(spec, name, value) for name, value in remedy.options.items() if value is not None}
    if known:
        tab.want(with_options(spec, **known))
    if missing := [name for name in remedy.options if name not in known]:
        if missing[0] in ("data", "table"):
            tab.suggest_path(spec.data)
        _point_at(tab, remedy, _reading_control(missing[0]))
        tab.go("Data")


def _field_value(spec: DataSpec, name: str, value: OptionValue) -> object:
    """False stands for the field's default. A field that holds several values gains one."""
    if value is False:
        return getattr(DataSpec(), name)
    present = getattr(spec, name)
    return tuple(dict.fromkeys([*present, value])) if isinstance(present, tuple) else value


def _reading_control(name: str) -> _Control:
    beside_the_panel = {"data": "Folder or file", "table": "Label table", "where": "Use only these images"}
    if name in beside_the_panel:
        return _Control(beside_the_panel[name], f"reading-{name}")
    section, label = READING.get(name, ("Files", "How the data is read"))
    return _Control(label, f"reading-{name}", panels={READING_PANEL: True, READING_TABS: section})


def _page_for(tab: Tab, remedy: Remedy) -> str | None:
    """The command's page, or else the nearest page that has a control for each option."""
    if remedy.command:
        return _PAGE_OF_COMMAND.get(remedy.command.split()[0])
    for page in (tab.page, "Overview", "Compare", "Diagnose", "Train"):
        if remedy.options and remedy.options.keys() <= _controls(tab, page).keys():
            return page
    return None


def _set_controls(tab: Tab, remedy: Remedy, page: str) -> None:
    controls = _controls(tab, page)
    if page == "Train":
        tab.work.train.view = "Train"
        tab.work.train.network = _NETWORK_OF_COMMAND.get(remedy.command, tab.work.train.network)
    for name, value in remedy.options.items():
        if name not in controls:
            continue
        if value is not None and (store := controls[name].store):
            store(value)
        else:
            _point_at(tab, remedy, controls[name])
    if page == "Compare" and tab.pointer is None:
        tab.transient.run_comparison = True
    tab.go(page)


def _point_at(tab: Tab, remedy: Remedy, control: _Control) -> None:
    if tab.pointer is None:
        tab.pointer = Pointer(f"{remedy.text}: see “{control.label}”.", control.key, control.panels)


def _controls(tab: Tab, page: str) -> dict[str, _Control]:
    """A page's controls, by the names of the options that they set."""
    work, form, train = tab.work, tab.work.compare.form, tab.work.train
    task = _value("Labelling", work, "task")
    against = _value("Other labelling", work, "against")
    shape = {name: _value(name.capitalize(), work.episode, name, MORE_PANEL) for name in ("ways", "shots", "queries")}
    comparison = {
        "label": task,
        "group": _value("Keep together", form, "group"),
        "ways": _value("Ways", form, "ways"),
        "shots": _values("Shots", form, "shots"),
        "encoders": _values("Encoders", form, "encoders"),
        "methods": _values("Methods", form, "methods"),
        "queries": _value("Queries", form, "queries", MORE_PANEL),
        "episodes": _value("Episodes", form, "episodes", MORE_PANEL),
        "resample": _value("The data interval resamples", form, "resample", MORE_PANEL),
        "leave_one_out": _switch("Leave-one-out", form, "leave_one_out", MORE_PANEL),
    }
    by_page = {
        "Overview": {
            "label": task,
            "group": _value("Keep together", work.overview, "group"),
            "good": _value("Good class", work.overview, "good"),
            "encoders": _values("Encoders to choose among", work.overview, "encoders"),
        },
        "Explore": {"label": task},
        "Diagnose": {"label": task, "against": against, "group": _value("Keep together", work, "diagnosis_group")},
        "Episode": {"label": task} | shape,
        "Compare": comparison,
        "Report": comparison | {"against": against},
        "Classify": {"label": task},
        "Train": {
            "label": _value("Labelling", train, "label"),
            "arch": _value("Architecture", train, "arch"),
            "method": _value("Trained through", train, "method"),
            "teacher": _value("Teacher", train, "teacher"),
            "pretrained": _switch("Pretrained", train, "pretrained"),
            "vector": _Control("What to train", "", lambda on: setattr(train, "network", "vfh" if on else "tfh")),
            "set": _Control("Settings", SETTINGS_PANEL, panels={SETTINGS_PANEL: True}),
        },
    }
    return by_page.get(page, {}) | {"encoder": _Control("Encoder", "encoder", partial(_use_encoder, tab, page))}


def _switch(label: str, state: object, name: str, panel: str = "") -> _Control:
    """The control of a field that takes the option's value as it is."""
    slot = field(state, name)
    return _Control(label, slot.key, slot.store, {panel: True} if panel else {})


def _value(label: str, state: object, name: str, panel: str = "") -> _Control:
    """The control of a field that False clears."""
    control = _switch(label, state, name, panel)
    return _Control(label, control.key, lambda new: setattr(state, name, None if new is False else new), control.panels)


def _values(label: str, state: object, name: str) -> _Control:
    """The control of a list, which an option gives with commas."""
    slot = field(state, name)
    return _Control(label, slot.key, lambda new: slot.store(None if new is False else str(new).split(",")))


def _use_encoder(tab: Tab, page: str, name: str | bool) -> None:
    """Also clears the page's own list of encoders, which would take precedence."""
    tab.use_encoder(str(name or DEFAULT))
    if page == "Overview":
        tab.work.overview.encoders = None
    elif page in ("Compare", "Report"):
        tab.work.compare.form.encoders = None
