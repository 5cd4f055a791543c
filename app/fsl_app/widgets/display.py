"""Streamlit's elements as every page uses them. Users' text goes through `safe`, since Streamlit reads Markdown."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fsl_core.figures.text import emphasised

# Emoji codes, arrows and links are found after the escapes are gone, so an invisible joiner breaks them up.
_FOUND_LATER = re.compile(r":(?=[\w+/-]+:|//)|(?<= )[<>~-](?=[->=]+ )|(?<=www)(?=\.)|@(?=\w)")


def safe(text: object) -> str:
    """Escape text so that Markdown shows it as it is, on one line."""
    joined = _FOUND_LATER.sub(lambda match: match[0] + "\u2060", " ".join(str(text).split()))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", joined)


def typed_path(text: str) -> str:
    """A typed path, without the quotation marks that Explorer's "Copy as path" adds."""
    return text.strip().strip('"')


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A table of plain text, whose cells may be `Bold` or `Italic`."""
    import pandas as pd  # the first screen does without it

    cells = pd.DataFrame([[emphasised(cell, safe) for cell in row] for row in rows], columns=list(map(safe, header)))
    st.table(cells, border="horizontal", hide_index=True)


def centred_row() -> DeltaGenerator:
    """A row for a text with its buttons."""
    return st.container(horizontal=True, vertical_alignment="center")


def control_row() -> DeltaGenerator:
    """A row for controls, which line up at the bottom whether or not they have a label."""
    return st.container(horizontal=True, vertical_alignment="bottom")


def download(
    label: str, make: Callable[[], Any], file: str, icon: str | None = ":material/download:", **options: Any
) -> None:
    """A download button. `make` runs only when it is pressed, and the page is not run again."""
    st.download_button(label, make, file, icon=icon, on_click="ignore", **options)
