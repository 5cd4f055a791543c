"""Repeat shots, as pictures that the user can judge."""

from collections.abc import Callable

import streamlit as st

from fsl_app.state import current_tab
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.grid import Section, Tile, image_sections
from fsl_core.data.dataset import Dataset
from fsl_core.validation.leaks.leak import Leak


def show_repeats(dataset: Dataset, leak: Leak, on_reject: Callable[[str], None] | None = None) -> None:
    """Draw each detector's examples. `on_reject` is given the kind that the user turns down.

    A click on an image asks for the detail view, so the page calls `detail_dialog`.
    """
    for evidence in leak.evidence:
        with centred_row():
            st.markdown(safe(evidence.sentence))
            if on_reject:
                reject = f"leak-reject-{evidence.kind}"
                st.button("These are different objects", key=reject, on_click=on_reject, args=[evidence.kind])
        sections = [
            Section(f"Example {number}", [Tile(id_) for id_ in ids], on_map=ids)
            for number, ids in enumerate(evidence.examples, 1)
        ]
        image_sections(dataset, sections, key=f"leak-{evidence.kind}", size=64, details=True)
    if repeats := [id_ for ids in leak.groups for id_ in ids]:
        st.button("See them all on the map", key="leak-map", on_click=current_tab().go_to_map, args=[repeats])
