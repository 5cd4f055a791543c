"""Choose methods and their options, and offer to train the checkpoint that one lacks."""

from collections.abc import Sequence
from dataclasses import Field
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import setting
from fsl_app.widgets.text import safe
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.splits import training_labelling
from fsl_core.errors import Unavailable
from fsl_core.methods.learned import NeedsCheckpoint, checkpoints_for
from fsl_core.methods.registry import method_text, methods, options_of


def pick_methods(tab: Tab, embeddings: Embeddings, key: str, default: Sequence[str]) -> list[str]:
    """Each as `name:option=value`. A method's options are the same on every page."""
    with st.popover("Methods", icon=":material/function:"), st.container(width=520):
        names = setting(
            tab, st.multiselect, "Methods", key, list(default), options=list(methods()), label_visibility="collapsed"
        )
        return [method_options(tab, embeddings, name) for name in names]


def method_options(tab: Tab, embeddings: Embeddings, name: str) -> str:
    kind = methods()[name]
    st.markdown(f"**{safe(name)}**: {safe(kind.summary)}")
    with st.container(horizontal=True):
        values = {option: _option(tab, embeddings, name, field) for option, field in options_of(kind).items()}
    return method_text(
        name, {option: value for option, value in values.items() if value not in ("", options_of(kind)[option].default)}
    )


def _option(tab: Tab, embeddings: Embeddings, name: str, field: Field) -> Any:
    rule, key = field.metadata, f"option:{name}:{field.name}"
    control = partial(setting, tab, label=field.name, key=key, help=safe(rule["help"]))
    if field.name == "checkpoint":
        paths = [
            checkpoint.path.name
            for checkpoint in checkpoints_for(getattr(methods()[name], "kind", ""), embeddings.encoder_identity)
        ]
        return control(
            st.selectbox,
            default="",
            options=["", *paths],
            format_func=lambda path: Path(path).stem or "automatic",
            width=240,
        )
    if rule["choices"]:
        return control(st.selectbox, default=field.default, options=rule["choices"], width=120)
    limits = {
        "min_value": rule["kind"](rule["least"]),
        "max_value": rule["kind"](rule["most"]),
        "format": "%g" if rule["kind"] is float else None,
    }
    return control(st.number_input, clearable=True, default=field.default, placeholder="automatic", width=150, **limits)


def offer_training(embeddings: Embeddings, text: str, reason: Unavailable) -> None:
    if not isinstance(reason, NeedsCheckpoint) or not embeddings.dataset.labels:
        st.info(f"{safe(text)} was skipped. {safe(reason)}")
        return
    dataset = embeddings.dataset
    settings = {
        "kind": reason.kind,
        "label": training_labelling(dataset),
        "encoder": embeddings.name,
        "seed": LAUNCH.seed,
    }
    job = jobs.job_for("train", dataset, settings)
    with st.container(border=True):
        st.markdown(
            f"**{safe(text)}** has no checkpoint for {safe(embeddings.name)}. One can be trained in minutes, on the "
            f"classes of '{safe(settings['label'])}'."
        )
        if job.status()["state"] in ("new", "done"):
            title = f"{reason.kind} for {embeddings.name} on {dataset.name}"
            st.button("Train one now", key=f"train-{text}", on_click=jobs.start, args=[job, dataset, settings, title])
        else:
            jobs.finished(job)
