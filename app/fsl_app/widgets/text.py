"""Users' text for Streamlit, which reads Markdown in labels, captions and messages."""

import re
from collections.abc import Sequence

import pandas as pd
import streamlit as st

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
    """A table of plain text."""
    cells = pd.DataFrame([list(map(safe, row)) for row in rows], columns=list(map(safe, header)))
    st.table(cells, border="horizontal", hide_index=True)
