"""A prediction's heat map, with its download."""

from collections.abc import Callable

import streamlit as st
from msgspec.structs import replace

from fsl_app.widgets.notices import show_errors, show_notice
from fsl_app.widgets.text import safe
from fsl_core.base.errors import Unavailable
from fsl_core.classifier.heat.heat_map import HeatMap
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.origin import Origin, signed


def show_heat(make: Callable[[], HeatMap], embeddings: Embeddings, source: str, key: str) -> None:
    """Draw the heat map, or why there is none. `source` is a sentence that names what made the prediction."""
    with show_errors(embeddings.dataset.spec):
        try:
            with st.spinner("Looking for the evidence"):
                heat = make()
        except Unavailable as reason:
            show_notice(replace(reason.notice, severity="info"), embeddings.dataset.spec, boxed=True)
            return
        picture = heat.png(signed(f"{heat.id}: {heat.caption} {source}", Origin.of_embeddings(embeddings)))
        with st.container(horizontal=True, wrap=False):
            st.image(picture, width=260, output_format="PNG")
            with st.container():
                st.caption(f"{safe(heat.caption)} {safe(source)}")
                st.download_button(
                    "Heat map",
                    lambda: picture,
                    "heat-map.png",
                    icon=":material/download:",
                    on_click="ignore",
                    key=f"{key}-heat-file",
                )
