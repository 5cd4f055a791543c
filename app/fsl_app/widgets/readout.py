"""Choose the encoder, and which of its features are read out."""

from dataclasses import replace
from functools import partial

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import encoder_names, synced
from fsl_core.base.errors import UserError
from fsl_core.encoders.names import PIXELS, short_name, split_name
from fsl_core.encoders.readout import Readout

_SIZES = (336, 448, 672)  # multiples of both usual patch sizes, 14 and 16
_OWN_SIZE = 0


def pick_encoder(tab: Tab) -> None:
    """Draw the encoder's box, and beside it the read-out's menu."""
    names = encoder_names(tab)
    synced(
        st.selectbox,
        "Encoder",
        "encoder",
        tab.encoder,
        tab.use_encoder,
        options=names,
        format_func=partial(short_name, among=names),
        accept_new_options=True,
        label_visibility="collapsed",
        width=190,
    )
    try:
        base, readout = split_name(tab.encoder, tab.settings)
    except UserError:  # the page says what is wrong with the name, and the box above can mend it
        return
    if base != PIXELS:
        with st.popover("Read-out", icon=":material/tune:"):
            _pick_readout(tab, base, readout)


def _pick_readout(tab: Tab, base: str, readout: Readout) -> None:
    def use(changed: Readout) -> None:
        tab.use_encoder(base + changed.suffix)

    synced(st.toggle, "Early layers too", "readout-layers", readout.layers, lambda on: use(replace(readout, layers=on)))
    st.caption("For textures, materials and aerial images. It adds colour and fine pattern to what the object is.")
    synced(st.toggle, "Small details", "readout-patches", readout.patches, lambda on: use(replace(readout, patches=on)))
    st.caption("For defects and other small things in large images. It looks at each patch by itself.")
    synced(
        st.selectbox,
        "Image size",
        "readout-size",
        readout.size or _OWN_SIZE,
        lambda size: use(replace(readout, size=size or None)),
        options=sorted({_OWN_SIZE, *_SIZES, readout.size or _OWN_SIZE}),
        format_func=lambda size: f"{size} pixels" if size else "The encoder's own",
    )
    st.caption("A larger image shows more, and is encoded again, more slowly.")
