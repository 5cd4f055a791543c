"""The choice of the encoder, which every page shares, and of several encoders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import Slot, select, setting
from fsl_core.base.errors import UserError
from fsl_core.base.storage import fingerprint
from fsl_core.encoders.names import NAMES, PIXELS, short_name, split_name
from fsl_core.encoders.networks.checkpoint import library
from fsl_core.encoders.readout import Readout

_SIZES = (336, 448, 672)  # multiples of both usual patch sizes, 14 and 16


def pick_encoder(tab: Tab) -> None:
    """Draw the box for the encoder of every page, and beside it the menu of what is read from it."""
    names = encoder_names(tab)
    automatic = f"Automatic: {short_name(tab.automatic_encoder, names)}"
    # The browser keeps an option's first text, so another text makes another widget.
    slot = Slot(f"encoder-{fingerprint(automatic)}", tab.chosen_encoder, tab.use_encoder)
    tip = "The network that turns each image into numbers. Automatic is the one that the assessment rests on most."
    st.caption("Encoder", help=tip, width="content")
    select(
        "Encoder",
        slot,
        names,
        empty=automatic,
        format_func=partial(short_name, among=names),
        accept_new_options=True,
        label_visibility="collapsed",
        width=230,
    )
    try:
        base, readout = split_name(tab.encoder, tab.settings)
    except UserError:  # the page says what is wrong with the name, and the box above can mend it
        return
    if base != PIXELS:
        with st.popover("Read-out", type="tertiary"):
            _pick_readout(tab, base, readout)


def _pick_readout(tab: Tab, base: str, readout: Readout) -> None:
    def slot(name: str, off: bool | None) -> Slot:
        def store(value: Any) -> None:
            change: dict[str, Any] = {name: value or off}
            tab.use_encoder(base + replace(readout, **change).suffix)

        return Slot(f"readout-{name}", getattr(readout, name), store)

    setting(st.toggle, "Early layers too", slot("layers", False))
    st.caption("For textures, materials and aerial images. It adds colour and fine pattern to what the object is.")
    setting(st.toggle, "Small details", slot("patches", False))
    st.caption("For defects and other small things in large images. It looks at each patch by itself.")
    sizes = sorted({*_SIZES, readout.size}) if readout.size else _SIZES
    select("Image size", slot("size", None), sizes, empty="The encoder's own", format_func="{} pixels".format)
    st.caption("A larger image shows more, and is encoded again, more slowly.")


def pick_encoders(tab: Tab, label: str, slot: Slot, default: Sequence[str], **options: Any) -> list[str]:
    """A choice of several encoders."""
    names = list(dict.fromkeys([*encoder_names(tab), *(slot.value or ())]))
    title = partial(short_name, among=names)
    return setting(st.multiselect, label, slot, list(default), options=names, format_func=title, **options)


def encoder_names(tab: Tab) -> list[str]:
    """The named encoders, the trained ones, and the one that is chosen."""
    trained = [str(checkpoint.path) for checkpoint in library(tab.settings) if checkpoint.kind == "encoder"]
    return list(dict.fromkeys([*NAMES, *trained, tab.automatic_encoder, tab.encoder]))
