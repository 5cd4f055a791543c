"""Draw the core's notes, warnings and errors, with a button for each remedy."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from fsl_app.state import Pointer, Tab, current_tab
from fsl_app.widgets.controls import Slot, field
from fsl_app.widgets.display import centred_row, safe
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, OptionValue, Remedy
from fsl_core.base.storage import fingerprint
from fsl_core.specs.data import DataSpec

_PAGE_OF_COMMAND = {
    "assess": "Overview",
    "diagnose": "Diagnose",
    "compare": "Compare",
    "train": "Train",
    "predict": "Classify",
}
_NETWORK_OF_COMMAND = {"train encoder": "encoder", "train hallucinator": "tfh", "train membership": "membership"}


def show_notice(notice: Notice, about: DataSpec | None = None, *, boxed: bool = False) -> None:
    """Draw a notice by its severity. A plain note is a caption, unless it is `boxed`.

    `about` is the data that the notice concerns, if that may be other than the open data.
    """
    tab = current_tab()
    about = about or tab.data
    actions = {remedy: _action_for(tab, remedy, about) for remedy in notice.remedies}
    advice = [_as_advice(remedy) for remedy, action in actions.items() if action is None]
    text = safe(" ".join([notice.text, *advice]))
    buttons = {remedy: action for remedy, action in actions.items() if action}
    if notice.severity == "need":
        row = _show_need(text)
        buttons |= _ways_to_more_data(tab) if about.data == tab.data.data else {}
    else:
        draw = {"info": st.info if boxed else st.caption, "warning": st.warning, "error": st.error}[notice.severity]
        with (row := centred_row()):
            draw(text, width="stretch")
    for number, (remedy, action) in enumerate(buttons.items()):
        key = tab.unique_key(f"remedy-{fingerprint(about, notice.code, remedy)}")
        leads = notice.severity == "need" and number == 0
        row.button(safe(remedy.text), key=key, on_click=action, type="primary" if leads else "secondary")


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


def _show_need(text: str) -> DeltaGenerator:
    """Draw what a page needs in place of its answer, and return the row for the buttons."""
    with st.container(gap="xsmall"):
        st.info(text, title="No answer yet")
        return centred_row()


def _ways_to_more_data(tab: Tab) -> dict[Remedy, Callable[[], None]]:
    """The buttons that every need has, after its own remedies."""
    label = partial(tab.go_to_labels, tab.work.task)
    ways = {
        "Label": (Remedy("Label images"), label),
        "Data": (Remedy("Check or change the data"), partial(tab.go, "Data")),
    }
    return dict(way for page, way in ways.items() if page != tab.page)


def _as_advice(remedy: Remedy) -> str:
    """The sentence for a remedy that the app cannot carry out."""
    return f"On the command line: {remedy}" if remedy.options or remedy.command else str(remedy)


def _action_for(tab: Tab, remedy: Remedy, about: DataSpec) -> Callable[[], None] | None:
    """The callback of a remedy's button, or None if the app cannot carry the remedy out on the data `about`.

    It sets the app's controls, or leads to the one that the user must fill in.
    """
    open_data = tab.data
    if remedy.options and not remedy.command and set(remedy.options) <= set(DataSpec.__struct_fields__):
        if about.data != open_data.data and about != tab.refused:
            return None
        action = partial(_read_differently, tab, remedy, about)
    else:
        page = _page_for(tab, remedy)
        is_open = replace(about, edits={}) == replace(open_data, edits={})
        fits_any_data = page == "Evaluate" or bool(remedy.options.keys() & {"precision", "sort_into"})
        if page is None or not (is_open or fits_any_data):
            return None
        action = partial(_set_controls, tab, remedy, page)

    def callback() -> None:
        if tab.data == open_data:  # a late click must not act on data that was opened since
            tab.pointer = tab.transient.detail = None
            tab.reread()
            action()
            st.rerun()  # the whole page, also from a dialog

    return callback


def with_options(spec: DataSpec, **options: object) -> DataSpec:
    """The spec with fields changed, and without the fields that only made sense with their old values."""
    if "table" in options:
        spec = replace(spec, where=(), file_column=None, sheet=None)
    if "regions" in options:
        spec = replace(spec, where=())
    return replace(spec, **options)


def _read_differently(tab: Tab, remedy: Remedy, spec: DataSpec) -> None:
    """Open the data again with the remedy's values, and lead to the control of the first one that it lacks."""
    known = {name: _field_value(spec, name, value) for name, value in remedy.options.items() if value is not None}
    if known:
        tab.want(with_options(spec, **known))
    if missing := [name for name in remedy.options if name not in known]:
        if missing[0] == "table":
            tab.suggest_path(spec.data)
        tab.pointer = Pointer("Data", missing[0], f"reading-{missing[0]}", remedy.text)
        tab.go("Data")


def _field_value(spec: DataSpec, name: str, value: OptionValue) -> object:
    """False stands for the field's default. A field that holds several values gains one."""
    if value is False:
        return getattr(DataSpec(), name)
    present = getattr(spec, name)
    return tuple(dict.fromkeys([*present, value])) if isinstance(present, tuple) else value


def _page_for(tab: Tab, remedy: Remedy) -> str | None:
    """The command's page, or else the nearest page that has a control for each option."""
    if remedy.command:
        return _PAGE_OF_COMMAND.get(remedy.command.split()[0])
    if tab.page in ("Classify", "Evaluate") and remedy.options == {"encoder": None}:
        return None  # it asks for a saved classifier's encoder, which is not the one that the app's box chooses
    for page in (tab.page, "Overview", "Compare", "Diagnose", "Train", "Label", "Classify"):
        if remedy.options and set(remedy.options) <= set(_controls(tab, page)):
            return page
    return None


def _set_controls(tab: Tab, remedy: Remedy, page: str) -> None:
    """Go to the page with the remedy's values set, and lead to the control of the first one that it lacks."""
    if page == "Train":
        tab.work.train.view = "Checkpoints" if "overwrite" in remedy.options else "Train"
        tab.work.train.network = _NETWORK_OF_COMMAND.get(remedy.command, tab.work.train.network)
    if "classes" in remedy.options:
        tab.go_to_names()
    controls = _controls(tab, page)
    for name in filter(controls.__contains__, remedy.options):
        value, slot = remedy.options[name], controls[name]
        if value is not None:
            slot.store(_control_value(name, value))
        if value is None or name in ("set", "overwrite"):  # the one is folded away, and the other is the user's to do
            tab.pointer = tab.pointer or Pointer(page, name, slot.key, remedy.text)
    tab.transient.run_comparison = page == "Compare" and tab.pointer is None
    tab.go(page)


def _control_value(name: str, value: OptionValue) -> object:
    """False unticks a switch, and clears any other control."""
    return None if value is False and name not in ("leave_one_out", "pretrained") else value


def _controls(tab: Tab, page: str) -> dict[str, Slot]:
    """The slots of a page's controls, by the names of the options that they stand for."""
    work, form, train = tab.work, tab.work.compare.form, tab.work.train
    controls = {"encoder": Slot("encoder", tab.encoder, partial(_use_encoder, tab, page))}
    if page in ("Data", "Overview", "Explore", "Diagnose", "Episode", "Compare", "Classify", "Report"):
        controls["label"] = field(work, "task")
    if page in ("Diagnose", "Report"):
        controls["against"] = field(work, "against")
    if page == "Overview":
        controls |= _fields(work.overview, "group", "site", "good") | _lists(work.overview, "encoders")
    elif page == "Evaluate":
        controls = _fields(work.evaluate, "label", "against", "group")
    elif page == "Diagnose":
        controls["group"] = field(work, "diagnosis_group")
    elif page == "Episode":
        controls |= _fields(work.episode, "ways", "shots", "queries") | _fields(form, "group")
    elif page in ("Compare", "Report"):
        controls |= _fields(form, "group", "ways", "queries", "episodes", "resample", "leave_one_out")
        controls |= _lists(form, "shots", "encoders", "methods")
    elif page == "Label":
        controls["classes"] = Slot("label-names", None, lambda _: None)
    elif page == "Classify":
        controls["sort_into"] = field(work.classify, "into")
        controls["precision"] = Slot(
            field(work.classify, "precision").key, None, lambda share: setattr(work.classify, "precision", 100 * share)
        )
    elif page == "Train":
        controls |= _fields(train, "label", "arch", "method", "teacher", "pretrained")
        controls["set"] = Slot(
            "recipe-values", None, lambda setting: tab.transient.new_settings.update([setting.split("=")])
        )
        controls["overwrite"] = Slot("checkpoints", None, lambda _: None)
        controls["vector"] = Slot(
            field(train, "network").key, None, lambda on: setattr(train, "network", "vfh" if on else "tfh")
        )
    return controls


def _fields(state: object, *names: str) -> dict[str, Slot]:
    return {name: field(state, name) for name in names}


def _lists(state: object, *names: str) -> dict[str, Slot]:
    """Slots for fields that hold lists, which an option gives with commas."""

    def store(name: str, value: OptionValue) -> None:
        setattr(state, name, None if value is None else str(value).split(","))

    return {name: Slot(field(state, name).key, None, partial(store, name)) for name in names}


def _use_encoder(tab: Tab, page: str, name: str | None) -> None:
    """Also clears the page's list of encoders, which would take precedence."""
    tab.use_encoder(name)
    if page_encoders := _controls(tab, page).get("encoders"):
        page_encoders.store(None)
