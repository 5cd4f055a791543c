"""Open data, and see what was read."""

import streamlit as st

from fsl_app.loading import dataset_of
from fsl_app.pages.open.data_reading import SECTION_OF, reading_controls
from fsl_app.state import Tab
from fsl_app.widgets.controls import Slot, panel, setting
from fsl_app.widgets.grid import Section, Tile, image_sections, paged
from fsl_app.widgets.notices import show_errors, show_notice, show_notices
from fsl_app.widgets.opening import ask_for_path, offer_recent, open_wanted
from fsl_app.widgets.remedies import with_options
from fsl_app.widgets.text import safe, text_table
from fsl_core.base.errors import UserError, counted, listing
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import shuffled_ids
from fsl_core.data.summary import class_counts, summarise
from fsl_core.figures.palette import class_styles
from fsl_core.specs.data import DataSpec
from fsl_core.workspace.uploads import keep_data

_LAST_UPLOAD = "last-upload"
_PREVIEWED_CLASSES = 6
_MOST_FILTER_VALUES = 300  # of one labelling; more would stall the browser's list


def show(tab: Tab) -> None:
    """Draw the ways to open data on the left, and what was read on the right."""
    left, right = st.columns([2, 3], gap="large")
    with left:
        with st.container():
            ask_for_path(tab)
            with st.expander("Upload"), show_errors():
                _upload(tab)
            offer_recent(tab, with_demo=True)
        # These keep their places while a progress bar or a message comes and goes, so the expander stays open.
        attempt, reading = st.container(), panel(st.expander, "How the data is read", "reading", SECTION_OF)
    with attempt:
        open_wanted(tab, stay=True)
    with right:
        if (dataset := _opened(tab)) is not None:
            _summary(tab, dataset)
    with reading:
        if refused := tab.refused:  # it may need one of these to open at all
            st.caption(f"For {safe(refused.title)}, which could not be opened.")
            st.button("Back to the open data", type="tertiary", on_click=setattr, args=[tab, "refused", None])
        reading_controls(tab, refused or tab.data, None if refused else dataset)


def _opened(tab: Tab) -> Dataset | None:
    try:
        return dataset_of(tab)
    except UserError as error:
        show_notice(error.notice)
        if tab.data != (bare := DataSpec(tab.data.data)):
            st.button("Open it without its table and filter", on_click=tab.want, args=[bare])
        return None


def _upload(tab: Tab) -> None:
    folder = st.toggle("A whole folder")
    files = st.file_uploader(
        "Images, an archive or an .npz, and a label file if you have one",
        accept_multiple_files="directory" if folder else True,
    )
    if files and st.button("Open the upload", type="primary"):
        upload = keep_data([(file.name, file.getvalue()) for file in files], tab.settings)
        st.session_state[_LAST_UPLOAD] = upload
        tab.want(DataSpec(upload.data, upload.table) if upload.data else with_options(tab.data, table=upload.table))
    last = st.session_state.get(_LAST_UPLOAD)
    if last and last.unused and last.data == tab.data.data:
        st.warning(safe(f"Not read, because no row names one of the images: {listing(last.unused)}."))


def _summary(tab: Tab, dataset: Dataset) -> None:
    summary = summarise(dataset)
    noun = "region" if dataset.spec.regions else "image"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"{safe(dataset.name)}: {counted(len(dataset), noun)}", anchor=False, width="stretch")
        st.button("Read again", icon=":material/refresh:", on_click=tab.reread)
    headline, *details = summary.account
    st.markdown(f"**{safe(headline.text)}**")
    with st.container(gap="xxsmall"):
        st.caption(safe(f"Read as {dataset.layout}."))
        show_notices(details)
    if tab.data.table:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"With the table {safe(tab.data.table)}.", width="stretch")
            st.button("Remove the table", type="tertiary", on_click=tab.want, args=[with_options(tab.data, table=None)])
    show_notices(summary.warnings)
    if dataset.skipped:
        what = ("box or file", "boxes or files") if dataset.spec.regions else ("file", "files")
        with st.expander(f"{counted(len(dataset.skipped), *what)} skipped", icon=":material/warning:"):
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
    where = list(tab.data.where)
    slot = Slot("reading-where", where, lambda chosen: tab.want(with_options(tab.data, where=tuple(chosen))))
    options = list(dict.fromkeys([*where, *choices]))
    setting(st.multiselect, "Use only these images", slot, options=options, placeholder="All images")
