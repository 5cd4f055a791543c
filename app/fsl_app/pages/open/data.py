"""The Data page: what was read from the files, with the controls that change it."""

import math

import numpy as np
import streamlit as st

from fsl_app.loading import dataset_of
from fsl_app.pages.open.data_reading import SECTION_OF, reading_controls
from fsl_app.state import Tab
from fsl_app.widgets.answer import answer_banner, folded_notes, settings_popover, show_warnings
from fsl_app.widgets.controls import Slot, panel, pick_task, setting
from fsl_app.widgets.display import centred_row, control_row, safe, text_table
from fsl_app.widgets.grid import Section, Tile, image_sections, paged
from fsl_app.widgets.notices import show_errors, show_notice, with_options
from fsl_app.widgets.opening import ask_for_path, offer_recent, open_wanted
from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Remedy, info
from fsl_core.data.damaged import without_damaged
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import shuffled_ids
from fsl_core.data.summary import DataSummary, amounts, class_counts, summarise
from fsl_core.figures.palette import class_styles
from fsl_core.specs.data import DataSpec
from fsl_core.workspace.uploads import keep_data

_LAST_UPLOAD = "last-upload"
_MOST_FILTER_VALUES = 300  # of one labelling; more would stall the browser's list
_MOST_SKIPPED = 200  # that are listed
_CLASSES_A_PAGE = 12
_ACROSS = 6  # images, in each half of the page
_ROWS = 4  # of images, which few classes share between them


def show(tab: Tab) -> None:
    """Draw what was read and a sample of each class, with menus to read it differently and to open other data."""
    # These keep their places while a progress bar or a message comes and goes, so an open menu stays open.
    attempt, top, tools = st.container(), st.container(), control_row()
    with tools:
        choices = st.container(horizontal=True, width="content")
        st.space("stretch")
        with settings_popover(SECTION_OF, "How the data is read"):
            reading = st.container()
        with panel(st.popover, "Open other data", "opening", ("data", "table"), icon=":material/folder_open:"):
            _opening(tab)
    with attempt:
        open_wanted(tab, stay=True)
        _unused_uploads(tab)
    with top:
        dataset = _opened(tab)
    with reading:
        if refused := tab.refused:  # it may need one of these to open at all
            st.caption(f"For {safe(refused.title)}, which could not be opened.")
            st.button("Back to the open data", type="tertiary", on_click=setattr, args=[tab, "refused", None])
        elif tab.data.table:
            with centred_row():
                st.caption(f"With the table {safe(tab.data.table)}.", width="stretch")
                st.button("Remove the table", on_click=tab.want, args=[with_options(tab.data, table=None)])
        reading_controls(tab, refused or tab.data, None if refused else dataset)
    if dataset is None:
        return
    dataset = without_damaged(dataset, tab.settings.cache_dir)
    summary = summarise(dataset, tab.work.task)
    with top:
        _answer(tab, dataset, summary)
    with choices:
        if len(dataset.labels) > 1:
            pick_task(tab, dataset)
        _filter(tab, dataset)
    _preview(dataset, summary.task)
    _details(dataset, summary)


def _opened(tab: Tab) -> Dataset | None:
    try:
        return dataset_of(tab)
    except UserError as error:
        show_notice(error.notice)
        if tab.data != (bare := DataSpec(tab.data.data)):
            st.button("Open it without its table and filter", on_click=tab.want, args=[bare])
        return None


def _opening(tab: Tab) -> None:
    with st.container(width=480):
        ask_for_path(tab)
        with st.expander("Upload"), show_errors():
            _upload(tab)
        offer_recent(tab, with_demo=True)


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


def _unused_uploads(tab: Tab) -> None:
    last = st.session_state.get(_LAST_UPLOAD)
    if last and last.unused and last.data == tab.data.data:
        st.warning(safe(f"Not read, because no row names one of the images: {listing(last.unused)}."))


def _answer(tab: Tab, dataset: Dataset, summary: DataSummary) -> None:
    """Draw how much was read, the step that suits it, and the warnings."""
    headline, *rest = amounts(dataset, summary.task, summary.masks)
    boxes = "" if summary.task else "".join(note.text for note in summary.account if note.code == "has-boxes")
    banner = answer_banner(
        headline, "; ".join(rest) + "." * bool(rest), boxes, tone="caution" if summary.skipped else "plain"
    )
    with banner.actions:
        st.button("Read again", icon=":material/refresh:", on_click=tab.reread)
        if summary.task:
            st.button("See if it will work", type="primary", on_click=tab.go, args=["Overview"])
        elif boxes:
            by_boxes = with_options(tab.data, regions=True)
            st.button("Use the annotated boxes", type="primary", on_click=tab.want, args=[by_boxes])
        else:
            st.button("Label images", type="primary", on_click=tab.go, args=["Label"])
    show_warnings(summary.warnings)


def _preview(dataset: Dataset, task: str | None) -> None:
    """Draw a sample of each class, with its size. The images without a class come last."""
    sizes = dataset.counts(task) if task else {}
    codes = dataset.codes(task)[1] if task else np.full(len(dataset), -1)
    classes = list(enumerate(sizes))
    if unlabelled := len(dataset) - sum(sizes.values()):
        classes.append((-1, ""))
        sizes[""] = unlabelled
    columns = min(len(classes), 2)
    across = _ACROSS * 2 // columns
    each = across * max(_ROWS // math.ceil(len(classes) / columns), 1)
    styles, largest, above, sections = class_styles(dataset, task), max(sizes.values()), st.container(), []
    for code, name in paged(classes, "preview", _CLASSES_A_PAGE):
        tiles = [Tile(id_) for id_ in shuffled_ids(dataset, codes == code)[:each]]
        share = sizes[name] / largest if len(classes) > 1 else None
        sections.append(Section(name or "No class", tiles, f"{sizes[name]:,}", styles[name], share=share))
    with above:
        image_sections(dataset, sections, key="preview", across=(columns, across))


def _details(dataset: Dataset, summary: DataSummary) -> None:
    """Draw the folds with the skipped files, the other labellings and the notes."""
    if dataset.skipped:
        what = ("box or file", "boxes or files") if dataset.spec.regions else ("file", "files")
        with st.expander(f"{counted(len(dataset.skipped), *what)} skipped", icon=":material/warning:"):
            text_table(["file", "reason"], dataset.skipped[:_MOST_SKIPPED])
    if len(summary.labels) > 1:
        rows = [
            (column, len(counts), summary.unlabelled[column], class_counts(dataset, column))
            for column, counts in summary.labels.items()
        ]
        with st.expander(f"All labellings ({len(rows)})"):
            text_table(["labelling", "classes", "unlabelled", "images in each class"], rows)
    notes = [info("layout", f"Read as {dataset.layout}."), *summary.account[1:]]
    if not summary.task:
        pattern = Remedy("Take them from the file names", {"from_name": None})
        notes.append(info("no-labels", "No folder, name or table gave these images a class.", pattern))
    folded_notes(notes, label="Notes on how it was read")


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
    if options:
        setting(st.multiselect, "Use only these images", slot, options=options, placeholder="All images", width=380)
