"""Open data, and see what was read."""

from typing import Any

import streamlit as st

from fsl_app.loading import dataset_of, read
from fsl_app.state import DEMO, Tab
from fsl_app.widgets.controls import synced, task_of
from fsl_app.widgets.grid import Section, Tile, image_sections
from fsl_app.widgets.text import data_name, safe, text_table
from fsl_core.data.dataset import Dataset
from fsl_core.data.downloads import NAMES
from fsl_core.data.opening import confinement, openable_near
from fsl_core.data.tables import UnclearFileColumn
from fsl_core.errors import UserError, listing
from fsl_core.figures.palette import class_styles
from fsl_core.workspace.uploads import keep_data

HINT = "Open a folder of images, a zip, a label table or stored vectors. Your files are never changed."


def show(tab: Tab) -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        _ask(tab)
        if wanted := tab.passing.get("wanted"):
            _try(tab, wanted)
    with right:
        _summary(tab, dataset_of(tab))


def _want(tab: Tab, data: str, table: str | None = None) -> None:
    # Explorer's "Copy as path" adds quotation marks.
    tab.passing["wanted"] = DEMO | {"data": data.strip().strip('"'), "table": (table or "").strip().strip('"') or None}


def _ask(tab: Tab) -> None:
    root = confinement()
    path = st.text_input(
        "Folder or file",
        key="path",
        placeholder=f"A path inside {root}" if root else "~/photos/parts",
        help=f"Or one of these downloads: {', '.join(NAMES)}.",
    )
    if nearby := openable_near(path):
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
    table = st.text_input("Label table (optional)", key="table", placeholder="CSV, TSV, xlsx, JSON Lines or Parquet")
    st.button("Open", type="primary", on_click=lambda: _want(tab, st.session_state["path"], table))
    with st.expander("Upload"):
        folder = st.toggle("A whole folder")
        files = st.file_uploader(
            "Images, a zip or an .npz, and a table if you have one",
            accept_multiple_files="directory" if folder else True,
        )
        if files and st.button("Open the upload", type="primary"):
            data, uploaded_table = keep_data([(file.name, file.getvalue()) for file in files])
            _want(tab, data or tab.origin["data"], uploaded_table)
    st.caption("Recent")
    with st.container(horizontal=True):
        for number, origin in enumerate([*(o for o in tab.top.get("recent", []) if o["data"] != "demo"), DEMO]):
            st.button(
                safe(data_name(origin)), key=f"recent-{number}", on_click=tab.passing.update, kwargs={"wanted": origin}
            )


def _try(tab: Tab, origin: dict[str, Any]) -> None:
    """What is open stays open unless the new data can be read."""
    try:
        if not origin["data"]:
            raise UserError("Type the path of a folder or a file, or browse to one.")
        opened = dict(read(tab, origin).origin)
    except UnclearFileColumn as unclear:
        st.warning("Several columns of the table name images. Which is the image that a row describes?")
        if column := st.selectbox("File column", unclear.columns, index=None):
            tab.passing["wanted"] = origin | {"file_column": column}
            st.rerun()
    except UserError as error:
        del tab.passing["wanted"]
        st.error(safe(error))
    else:
        del tab.passing["wanted"]
        tab.open(opened)
        st.rerun()


def _summary(tab: Tab, dataset: Dataset) -> None:
    summary = dataset.summary()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader(f"{safe(dataset.name)}: {len(dataset):,} images", anchor=False, width="stretch")
        st.button("Read again", icon=":material/refresh:", on_click=tab.open, args=[tab.origin])
        st.button("Explore", type="primary", on_click=tab.go, args=["Explore"])
    st.caption(f"Read as {safe(dataset.layout)}.")
    for warning in summary["warnings"]:
        st.warning(safe(warning))
    if dataset.skipped:
        with st.expander(f"{len(dataset.skipped):,} files were skipped", icon=":material/warning:"):
            text_table(["file", "reason"], dataset.skipped[:200])
    if not (task := task_of(tab, dataset)):
        st.info("There are no labels. You can make up classes on the Label or the Episode page.")
        image_sections(dataset, [Section("", [Tile(id_) for id_ in dataset.ids[:24]])], key="preview")
        return
    counts = summary["labels"]
    rows = [
        (c, len(counts[c]), summary["unlabelled"][c], listing((f"{k} ({n})" for k, n in counts[c].items()), 4))
        for c in counts
    ]
    text_table(["labelling", "classes", "unlabelled", "images in each class"], rows)
    _filter(tab, dataset)
    styles, (names, codes) = class_styles(dataset, task), dataset.codes(task)
    previews = [
        Section(
            name, [Tile(id_) for id_ in dataset.shuffled(codes == code)[:10]], f"{counts[task][name]:,}", styles[name]
        )
        for code, name in enumerate(names[:6])
    ]
    image_sections(dataset, previews, key="preview", size=60)


def _filter(tab: Tab, dataset: Dataset) -> None:
    whole = dataset.whole or dataset
    edited = dataset.origin.get("edits", {})
    choices = [
        f"{column}={name}" for column in whole.labels if column not in edited for name in whole.codes(column)[0][:300]
    ]
    synced(
        st.multiselect,
        "Use only these images",
        "where",
        tab.origin["where"],
        lambda where: tab.passing.update(wanted=tab.origin | {"where": where}),
        options=list(dict.fromkeys([*tab.origin["where"], *choices])),
        placeholder="All images",
    )
