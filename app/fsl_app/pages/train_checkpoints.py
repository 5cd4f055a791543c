"""The checkpoints that can be chosen, and adding one's own weights."""

from pathlib import Path

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.text import safe
from fsl_core.data.opening import permitted
from fsl_core.encoders.names import short_name
from fsl_core.errors import UserError
from fsl_core.networks.checkpoint import Checkpoint, library
from fsl_core.workspace.library import add_checkpoint
from fsl_core.workspace.uploads import keep


def show(tab: Tab) -> None:
    left, right = st.columns([3, 2], gap="large")
    with right:
        st.subheader("Add a checkpoint or your own weights", anchor=False)
        typed = st.text_input("Path", placeholder="A .safetensors, .pt or .pth file")
        file = st.file_uploader("Or upload it", type=["safetensors", "pt", "pth"])
        with st.container(horizontal=True):
            arch = st.text_input(
                "Architecture", placeholder="conv4, resnet12 or a timm model", help="Needed for a plain state dict."
            )
            size = st.number_input("Image size", 16, 1024, None, placeholder="its default", width=140)
        if st.button("Add", type="primary", disabled=not (typed or file)):
            try:
                path: Path = keep([(file.name, file.getvalue())])[0] if file else permitted(typed.strip())
                st.success(f"Added {safe(add_checkpoint(path, arch.strip(), size).stem)}.")
            except UserError as error:
                st.error(safe(error))
    with left:
        for number, checkpoint in enumerate(library()):
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{safe(checkpoint.path.stem)}**  \n{safe(_describe(checkpoint))}", width="stretch")
                if checkpoint.kind == "encoder":
                    st.button(
                        "Use", key=f"use-{number}", on_click=tab.top.update, kwargs={"encoder": str(checkpoint.path)}
                    )
                st.download_button(
                    "Download",
                    checkpoint.path.read_bytes,
                    checkpoint.path.name,
                    key=f"checkpoint-{number}",
                    on_click="ignore",
                )


def _describe(checkpoint: Checkpoint) -> str:
    about = checkpoint.about
    what = (
        f"{about['network']['arch']} encoder"
        if checkpoint.kind == "encoder"
        else f"{checkpoint.kind} for {short_name(about['encoder']['name'])}"
    )
    score = f", {about['metrics']['validation_accuracy']:.1%} on validation classes" if "metrics" in about else ""
    return f"{what}, {checkpoint.provenance()}{score}." + " Its run has not finished." * (
        not about.get("finished", True)
    )
