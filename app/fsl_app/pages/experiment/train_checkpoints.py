"""The checkpoints that can be chosen, and adding one's own weights."""

from pathlib import Path

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import point_out
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.text import safe, typed_path
from fsl_core.base.errors import UserError, listing
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.encoders.names import DEFAULT, short_name
from fsl_core.encoders.networks.checkpoint import Checkpoint, library, library_dir
from fsl_core.workspace.library import add_checkpoint, delete, models_using, renamed
from fsl_core.workspace.uploads import keep


def show(tab: Tab) -> None:
    """Draw the list of checkpoints, and the form that adds one."""
    settings = tab.settings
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
            with show_errors():
                path = (
                    keep([(file.name, file.getvalue())], settings)[0] if file else settings.permitted(typed_path(typed))
                )
                st.success(f"Added {safe(add_checkpoint(path, arch.strip(), size, settings).stem)}.")
    with left, st.container(key="checkpoints"):
        point_out("checkpoints", "Rename or delete")
        for number, checkpoint in enumerate(library(settings)):
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{safe(checkpoint.path.stem)}**  \n{safe(_describe(checkpoint))}", width="stretch")
                if checkpoint.kind == "encoder":
                    st.button("Use", key=f"use-{number}", on_click=tab.use_encoder, args=[str(checkpoint.path)])
                st.download_button(
                    "Download",
                    checkpoint.path.read_bytes,
                    checkpoint.path.name,
                    key=f"checkpoint-{number}",
                    on_click="ignore",
                )
                if checkpoint.path.parent == library_dir(settings):
                    _rename_or_delete(tab, checkpoint.path)


def _rename_or_delete(tab: Tab, path: Path) -> None:
    def rename(name: str) -> None:
        tab.use_encoder(tab.encoder.replace(str(path), str(renamed(path, name, tab.settings))))

    def remove() -> None:
        if jobs.training_into(tab, str(path)):
            raise UserError(f"{path.stem} is being trained. Cancel that first.")
        delete(path)
        if tab.encoder.startswith(str(path)):
            tab.use_encoder(DEFAULT)

    users = [model.stem for model in models_using(path, tab.settings)]
    loss = f"These classifiers need it, and will stop working: {listing(users)}." if users else ""
    loss += " A downloaded classifier that uses it will stop working too."
    rename_or_delete(tab, f"checkpoint-{fingerprint(path, file_stamp(path))}", path.stem, rename, remove, loss)


def _describe(checkpoint: Checkpoint) -> str:
    info = checkpoint.info
    what = f"{info.kind} for {short_name(info.encoder.name)}" if info.encoder else f"{info.network.arch} encoder"
    score = ""
    if info.metrics and info.classes:
        score = f", {info.metrics.validation_accuracy:.1%} on {info.classes.validated_on}"
    unfinished = " Its run has not finished." if info.finished is False else ""
    return f"{what}, {checkpoint.provenance()}{score}.{unfinished}"
