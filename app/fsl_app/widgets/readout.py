"""Choose the encoder, and which of its features are read out."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import Slot, encoder_names, select, setting
from fsl_core.base.errors import UserError
from fsl_core.encoders.names import PIXELS, short_name, split_name
from fsl_core.encoders.readout import Readout

_SIZES = (336, 448, 672)  # multiples of both usual patch sizes, 14 and 16


def pick_encoder(tab: Tab) -> None:
    """Draw the encoder's box, and beside it the read-out's menu."""
    names = encoder_names(tab)
    slot, title = Slot("encoder", tab.encoder, tab.use_encoder), partial(short_name, among=names)
    select("Encoder", slot, names, format_func=title, accept_new_options=True, label_visibility="collapsed", width=190)
    try:
        base, readout = split_name(tab.encoder, tab.settings)
    except UserError:  # the page says what is wrong with the name, and the box above can mend it
        return
    if base != PIXELS:
        with st.popover("Read-out", icon=":material/tune:"):
            _pick_readout(tab, base, readout)


def _pick_readout(tab: Tab, base: str, readout: Readout) -> None:
    def slot(name: str, off: bool | None) -> Slot:
        def store(value: Any) -> None:
            tab.use_encoder(base + replace(readout, **{name: value or off}).suffix)

        return Slot(f"readout-{name}", getattr(readout, name), store)

    setting(st.toggle, "Early layers too", slot("layers", False))
    st.caption("For textures, materials and aerial images. It adds colour and fine pattern to what the object is.")
    setting(st.toggle, "Small details", slot("patches", False))
    st.caption("For defects and other small things in large images. It looks at each patch by itself.")
    sizes = sorted({*_SIZES, readout.size}) if readout.size else _SIZES
    select("Image size", slot("size", None), sizes, empty="The encoder's own", format_func="{} pixels".format)
    st.caption("A larger image shows more, and is encoded again, more slowly.")
