"""The Data page's controls for how the files are read."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import Slot, point_out, setting
from fsl_app.widgets.display import centred_row, safe, text_table
from fsl_app.widgets.notices import show_errors, with_options
from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.naming import classes_by_rule
from fsl_core.specs.data import GUESSES, DataSpec

SECTION_OF = {
    **dict.fromkeys(["regions", "no_guess", "masks", "exclude", "name_encoding"], "Files"),
    "from_name": "Names",
    **dict.fromkeys(["file_column", "sheet"], "Tables"),
    **dict.fromkeys(["intensity", "bands", "channels"], "Pixels"),
}
"""The tab that each option's control is on."""
_EXAMPLES = 5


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


def reading_controls(tab: Tab, spec: DataSpec, dataset: Dataset | None) -> None:
    """Draw the controls for `spec`. `dataset` is what its path holds, if that could be opened."""
    controls = _Controls(tab, spec)
    if tab.pointer and tab.pointer.option in SECTION_OF:
        st.session_state["sections"] = SECTION_OF[tab.pointer.option]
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
