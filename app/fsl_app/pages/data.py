"""Open data, and see what was read."""

from contextlib import suppress
from functools import partial

import msgspec
import streamlit as st

from fsl_app.loading import dataset_of, read
from fsl_app.pages.data_reading import reading_controls
from fsl_app.state import Tab
from fsl_app.widgets.controls import synced
from fsl_app.widgets.grid import Section, Tile, image_sections, paged
from fsl_app.widgets.text import refusals, safe, text_table, typed_path
from fsl_core.data.browsing import openable_near
from fsl_core.data.dataset import Dataset
from fsl_core.data.downloads import NAMES
from fsl_core.data.selection import shuffled_ids
from fsl_core.data.spec import DEMO, DataSpec
from fsl_core.data.summary import class_counts, summarise
from fsl_core.data.tables import UnclearFileColumn
from fsl_core.errors import UserError, listing
from fsl_core.figures.palette import class_styles
from fsl_core.workspace.uploads import keep_data

HINT = "Open a folder of images, an archive, a label file or stored vectors. Your files are never changed."
_REFUSED = "refused-data"
_UNUSED = "last-upload"
_RECENT = 10
_PREVIEWED_CLASSES = 6
_MOST_FILTER_VALUES = 300  # of one labelling; more would stall the browser's list


def show(tab: Tab) -> None:
    """Draw the page."""
    left, right = st.columns([2, 3], gap="large")
    with left:
        with st.container():
            _ask(tab)
        # These keep their places while a progress bar or a message comes and goes, so the expander stays open.
        attempt, reading = st.container(), st.expander("How the data is read")
    if tab.wanted:
        with attempt:
            _try(tab, tab.wanted)
    with right:
        if (dataset := _opened(tab)) is not None:
            _summary(tab, dataset)
    with reading:
        if refused := st.session_state.get(_REFUSED):  # it may need one of these to open at all
            st.caption(f"For {safe(refused.title)}, which could not be opened.")
            st.button("Back to the open data", type="tertiary", on_click=st.session_state.pop, args=[_REFUSED, None])
        reading_controls(refused or tab.data, None if refused else dataset, partial(_want, tab))


def _opened(tab: Tab) -> Dataset | None:
    try:
        return dataset_of(tab)
    except UserError as error:
        st.error(safe(error))
        if tab.data != (bare := DataSpec(tab.data.data)):
            st.button("Open it without its table and filter", on_click=_want, args=[tab, bare])
        return None


def _want(tab: Tab, spec: DataSpec) -> None:
    tab.wanted = spec
    tab.reread()


def _change(tab: Tab, **fields: object) -> None:
    _want(tab, msgspec.structs.replace(tab.data, **fields))


def _ask(tab: Tab) -> None:
    root = tab.settings.data_root
    path = st.text_input(
        "Folder or file",
        key="path",
        placeholder=f"A path inside {root}" if root else "~/photos/parts",
        help=f"Or one of these downloads: {', '.join(NAMES)}.",
    )
    if nearby := openable_near(path, tab.settings):
        st.selectbox(
            "Browse",
            nearby,
            index=None,
            key=f"browse-{path}",
            placeholder="Browse…",
            label_visibility="collapsed",
            format_func=nearby.__getitem__,
            on_change=lambda: st.session_state.update(path=st.session_state[f"browse-{path}"]),
        )
    table = st.text_input("Label table (optional)", key="table", placeholder="CSV, xlsx, JSON, XML, TXT or Parquet")
    if st.button("Open", type="primary", on_click=tab.reread):
        with refusals():
            tab.wanted = _typed(tab, typed_path(path), typed_path(table))
    with st.expander("Upload"), refusals():
        _upload(tab)
    st.caption("Recent")
    own = [spec for spec in tab.session.state.recent if spec.data != DEMO][:_RECENT]
    with st.container(horizontal=True):
        for number, spec in enumerate([*own, tab.session.as_last_opened(DEMO) or DataSpec()]):
            st.button(safe(spec.title), key=f"recent-{number}", on_click=_want, args=[tab, spec])


def _typed(tab: Tab, path: str, table: str) -> DataSpec:
    """Data that has been open before gets back its table and filter, unless another table is named."""
    if not path and not table:
        raise UserError("Type the path of a folder or a file, or browse to one.")
    spec = DataSpec(path or tab.data.data, table or None)
    with suppress(UserError):  # `_try` reports what is wrong with the spec as it was typed
        dataset, place = read(tab, spec)
        last = tab.session.as_last_opened(dataset.spec.data, place.paths)
        if last and dataset.spec.table in (None, last.table):
            read(tab, last)
            return last
    return spec


def _upload(tab: Tab) -> None:
    folder = st.toggle("A whole folder")
    files = st.file_uploader(
        "Images, an archive or an .npz, and a label file if you have one",
        accept_multiple_files="directory" if folder else True,
    )
    if files and st.button("Open the upload", type="primary"):
        upload = keep_data([(file.name, file.getvalue()) for file in files], tab.settings)
        st.session_state[_UNUSED] = upload
        _want(tab, DataSpec(upload.data, upload.table) if upload.data else _with_table(tab.data, upload.table))
    last = st.session_state.get(_UNUSED)
    if last and last.unused and last.data == tab.data.data:
        st.warning(safe(f"Not read, because no row names one of the images: {listing(last.unused)}."))


def _with_table(spec: DataSpec, table: str | None) -> DataSpec:
    """The same data, read in the same way, without what belonged to its last table."""
    return msgspec.structs.replace(spec, table=table, where=(), file_column=None, sheet=None)


def _try(tab: Tab, spec: DataSpec) -> None:
    """What is open stays open unless the new data can be read."""
    try:
        dataset, _ = read(tab, spec)
    except UnclearFileColumn as unclear:
        st.warning("Which column of the table names the image that a row describes?")
        if column := st.selectbox("File column", unclear.columns, index=None):
            tab.wanted = msgspec.structs.replace(spec, file_column=column)
            st.rerun()
    except UserError as error:
        tab.wanted = None
        if (spec.data, spec.table) != (tab.data.data, tab.data.table):
            st.session_state[_REFUSED] = spec
        st.error(safe(error))
    else:
        tab.wanted = None
        st.session_state.pop(_REFUSED, None)
        tab.open(dataset.spec)
        st.rerun()


def _summary(tab: Tab, dataset: Dataset) -> None:
    summary = summarise(dataset)
    noun = "regions" if dataset.spec.regions else "images"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"{safe(dataset.name)}: {len(dataset):,} {noun}", anchor=False, width="stretch")
        st.button("Read again", icon=":material/refresh:", on_click=tab.reread)
        st.button("Explore", type="primary", on_click=tab.go, args=["Explore"])
    headline, *details = summary.account
    st.markdown(f"**{safe(headline)}**")
    st.caption("  \n".join(map(safe, [f"Read as {dataset.layout}.", *details])))
    if any("--" in sentence for sentence in (*details, *summary.warnings)):
        st.caption("Each flag named here has a control under “How the data is read”.")
    if tab.data.table:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"With the table {safe(tab.data.table)}.", width="stretch")
            st.button("Remove the table", type="tertiary", on_click=_want, args=[tab, _with_table(tab.data, None)])
    for warning in summary.warnings:
        st.warning(safe(warning))
    if dataset.skipped:
        what = "boxes or files" if dataset.spec.regions else "files"
        with st.expander(f"{len(dataset.skipped):,} {what} were skipped", icon=":material/warning:"):
            text_table(["file", "reason"], dataset.skipped[:200])
    if not (task := tab.task(dataset)):
        st.info(
            "There are no labels. Take them from the file names under “How the data is read”, or make up classes on "
            "the Label or the Episode page."
        )
        image_sections(dataset, [Section("", [Tile(id_) for id_ in dataset.ids[:24]])], key="preview")
        return
    rows = [
        (column, len(counts), summary.unlabelled[column], class_counts(dataset, column))
        for column, counts in summary.labels.items()
    ]
    text_table(["labelling", "classes", "unlabelled", "images in each class"], rows)
    _filter(tab, dataset)
    _preview(dataset, task)


def _preview(dataset: Dataset, task: str) -> None:
    styles, counts, codes = class_styles(dataset, task), dataset.counts(task), dataset.codes(task)[1]
    above = st.container()
    previews = [
        Section(
            name, [Tile(id_) for id_ in shuffled_ids(dataset, codes == code)[:10]], f"{counts[name]:,}", styles[name]
        )
        for code, name in paged(list(enumerate(counts)), "preview", _PREVIEWED_CLASSES)
    ]
    with above:
        image_sections(dataset, previews, key="preview", size=60)


def _filter(tab: Tab, dataset: Dataset) -> None:
    whole = dataset.whole
    choices = [
        f"{column}={name}"
        for column in whole.labels
        if column not in dataset.spec.edits
        for name in whole.codes(column)[0][:_MOST_FILTER_VALUES]
    ]
    synced(
        st.multiselect,
        "Use only these images",
        "where",
        list(tab.data.where),
        lambda where: _change(tab, where=tuple(where)),
        options=list(dict.fromkeys([*tab.data.where, *choices])),
        placeholder="All images",
    )
