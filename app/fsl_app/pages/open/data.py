"""The Data page: what was read from the files, with the controls that change it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from fsl_app.loading import dataset_of
from fsl_app.state import Tab
from fsl_app.widgets.controls import Slot, panel, point_out, setting
from fsl_app.widgets.display import centred_row, safe, text_table
from fsl_app.widgets.grid import Section, Tile, image_sections, paged
from fsl_app.widgets.notices import show_errors, show_notice, show_notices, with_options
from fsl_app.widgets.opening import ask_for_path, offer_recent, open_wanted
from fsl_core.base.errors import UserError, counted, listing
from fsl_core.data.damaged import without_damaged
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.naming import classes_by_rule
from fsl_core.data.selection import shuffled_ids
from fsl_core.data.summary import class_counts, summarise
from fsl_core.figures.palette import class_styles
from fsl_core.specs.data import GUESSES, DataSpec
from fsl_core.workspace.uploads import keep_data

_LAST_UPLOAD = "last-upload"
_PREVIEWED_CLASSES = 6
_MOST_FILTER_VALUES = 300  # of one labelling; more would stall the browser's list
_SECTION_OF = {
    **dict.fromkeys(["regions", "no_guess", "masks", "exclude", "name_encoding"], "Files"),
    "from_name": "Names",
    **dict.fromkeys(["file_column", "sheet"], "Tables"),
    **dict.fromkeys(["intensity", "bands", "channels"], "Pixels"),
}
"""The tab that each option's control is on."""
_EXAMPLES = 5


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
        attempt, reading = st.container(), panel(st.expander, "How the data is read", "reading", _SECTION_OF)
    with attempt:
        open_wanted(tab, stay=True)
    with right:
        if (dataset := _opened(tab)) is not None:
            _summary(tab, without_damaged(dataset, tab.settings.cache_dir))
    with reading:
        if refused := tab.refused:  # it may need one of these to open at all
            st.caption(f"For {safe(refused.title)}, which could not be opened.")
            st.button("Back to the open data", type="tertiary", on_click=setattr, args=[tab, "refused", None])
        _reading_controls(tab, refused or tab.data, None if refused else dataset)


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
    with centred_row():
        st.subheader(f"{safe(dataset.name)}: {counted(len(dataset), noun)}", anchor=False, width="stretch")
        st.button("Read again", icon=":material/refresh:", on_click=tab.reread)
    headline, *details = summary.account
    st.markdown(f"**{safe(headline.text)}**")
    with st.container(gap="xxsmall"):
        st.caption(safe(f"Read as {dataset.layout}."))
        show_notices(details)
    if tab.data.table:
        with centred_row():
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
    styles = class_styles(dataset, task)
    counts = dataset.counts(task)
    _, codes = dataset.codes(task)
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


@dataclass(frozen=True)
class _Controls:
    """Widgets for the fields of a spec. A change asks for the data to be opened again."""

    tab: Tab
    spec: DataSpec

    def change(self, **fields: object) -> None:
        self.tab.want(with_options(self.spec, **fields))

    def slot(self, name: str, convert: Callable[[Any], object]) -> Slot:
        """`convert` turns the widget's value into the field's."""
        return Slot(f"reading-{name}", getattr(self.spec, name), lambda new: self.change(**{name: convert(new)}))

    def text(self, label: str, name: str, placeholder: str, hint: str | None = None) -> None:
        slot = self.slot(name, lambda text: text.strip() or None)
        setting(st.text_input, label, slot, "", placeholder=placeholder, help=hint)

    def patterns(self, label: str, name: str, placeholder: str, hint: str) -> None:
        values = list(getattr(self.spec, name))
        slot = replace(self.slot(name, tuple), value=values)
        setting(
            st.multiselect, label, slot, options=values, accept_new_options=True, placeholder=placeholder, help=hint
        )

    def guess(self, name: str) -> None:
        def store(on: bool) -> None:
            off = set(self.spec.no_guess) - {name} if on else {*self.spec.no_guess, name}
            self.change(no_guess=tuple(sorted(off)))

        setting(st.checkbox, GUESSES[name], Slot(f"reading-no_guess-{name}", name not in self.spec.no_guess, store))


def _reading_controls(tab: Tab, spec: DataSpec, dataset: Dataset | None) -> None:
    """Draw the controls for `spec`. `dataset` is what its path holds, if that could be opened."""
    controls = _Controls(tab, spec)
    if tab.pointer and tab.pointer.option in _SECTION_OF:
        st.session_state["sections"] = _SECTION_OF[tab.pointer.option]
    files, names, tables, pixels = st.tabs(["Files", "Names", "Tables", "Pixels"], key="sections", on_change="rerun")
    with files:
        _files(controls)
    with names, show_errors(spec):
        controls.guess("names")
        _from_name(controls, dataset)
    with tables:
        controls.guess("tables")
        controls.guess("numbers")
        controls.guess("tags")
        controls.text("Column of file names", "file_column", "Found by itself")
        controls.text("Sheet", "sheet", "The one that names the most images")
    with pixels:
        controls.text("Black and white", "intensity", "0,4095", "For more than 8 bits.")
        controls.text("Bands", "bands", "4,3,2", "Shown as red, green and blue, counted from 1.")
        controls.text("Channel files", "channels", "w1,w2,w3", "What tells the files of one image apart, in order.")


def _files(controls: _Controls) -> None:
    regions = controls.slot("regions", bool)
    setting(st.checkbox, "Make each annotated box an item", regions, help="From Pascal VOC, YOLO or COCO.")
    for name in ("splits", "folders", "benchmarks", "masks", "channels", "alpha"):
        controls.guess(name)
    controls.patterns("Masks", "masks", "Such as *_outline.png", "These are masks, and no others.")
    controls.patterns("Leave out", "exclude", "Such as thumbs or *.gif", "Files or folders.")
    controls.text("Encoding of an archive's names", "name_encoding", "Such as gbk or cp932")


def _column_of(rule: str) -> str:
    return rule.partition("=")[0].casefold()


def _from_name(controls: _Controls, dataset: Dataset | None) -> None:
    """Try a pattern on the ids before it is applied."""
    rules = controls.spec.from_name
    for number, rule in enumerate(rules):
        with centred_row():
            st.text(rule, width="stretch")
            others = rules[:number] + rules[number + 1 :]
            where = tuple(term for term in controls.spec.where if _column_of(term) != _column_of(rule))
            without = {"from_name": others, "where": where}
            st.button("Remove", key=f"rule-{number}", type="tertiary", on_click=controls.change, kwargs=without)
    column = st.text_input("Labelling from file names", "label", key="rule-column").strip()
    point_out("reading-from_name", "Pattern")
    pattern = st.text_input(
        "Pattern",
        key="reading-from_name",
        live=True,
        placeholder=r"([a-z]+)_\d+",
        help="A regular expression. What its first pair of brackets finds in a path is the class.",
    )
    if dataset is None:
        return
    ids = dataset.whole.ids.tolist()
    examples = ids[:: max(len(ids) // _EXAMPLES, 1)][:_EXAMPLES]
    if not pattern:
        st.caption(f"Paths look like {safe(examples[0])}")
        return
    rule = f"{column}={pattern}"
    _, classes = classes_by_rule(ids, rule)
    sizes = Counter(classes.values())
    counts = listing(f"{name} ({size:,})" for name, size in sizes.most_common())
    st.caption(safe(f"Fits {len(classes):,} of {len(ids):,}: {counts}."))
    missed = [id_ for id_ in ids if id_ not in classes][:1]
    text_table(["path", column], [(id_, classes.get(id_, "no match")) for id_ in dict.fromkeys(examples + missed)])
    kept = tuple(other for other in rules if _column_of(other) != column.casefold())
    st.button("Use this pattern", on_click=controls.change, kwargs={"from_name": (*kept, rule)})
