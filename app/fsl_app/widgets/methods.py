"""Choose methods and their options, and offer to train the checkpoint that one lacks."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import Slot, entry, setting
from fsl_app.widgets.text import safe
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.splits import training_labelling
from fsl_core.errors import Unavailable
from fsl_core.methods.binding import NeedsCheckpoint, checkpoints_for
from fsl_core.methods.options import Option, Value, options_of
from fsl_core.methods.registry import method_text, methods
from fsl_core.schema import validated
from fsl_core.training.spec import TrainingSpec


def pick_methods(tab: Tab, embeddings: Embeddings, slot: Slot, default: Sequence[str]) -> list[str]:
    """Each as `name:option=value`. A method's options are the same on every page."""
    with st.popover("Methods", icon=":material/function:"), st.container(width=520):
        names = setting(
            st.multiselect, "Methods", slot, list(default), options=list(methods()), label_visibility="collapsed"
        )
        return [method_options(tab, embeddings, name) for name in names]


def method_options(tab: Tab, embeddings: Embeddings, name: str) -> str:
    """A control for each of the method's options. Returns `name:option=value`, without the defaults."""
    kind, saved, changed = methods()[name], tab.work.options.setdefault(name, {}), {}
    st.markdown(f"**{safe(name)}**: {safe(kind.summary)}")
    with st.container(horizontal=True):
        for key, option in options_of(kind).items():
            slot = entry(f"option-{name}", saved, key)
            if key == "checkpoint" and kind.checkpoint_kind:
                value = _pick_checkpoint(embeddings, kind.checkpoint_kind, option, slot)
            else:
                value = _pick_value(key, option, slot)
            if value not in ("", option.default):
                changed[key] = value
    return method_text(name, changed)


def _pick_checkpoint(embeddings: Embeddings, kind: str, option: Option, slot: Slot) -> Value:
    names = [checkpoint.path.name for checkpoint in checkpoints_for(kind, embeddings.features, embeddings.settings)]
    return setting(
        st.selectbox,
        "checkpoint",
        slot,
        "",
        options=["", *names],
        format_func=lambda name: Path(name).stem or "automatic",
        help=safe(option.help),
        width=240,
    )


def _pick_value(label: str, option: Option, slot: Slot) -> Value:
    tip = safe(option.help)
    if option.choices:
        return setting(st.selectbox, label, slot, option.default, options=option.choices, help=tip, width=120)
    return setting(
        st.number_input,
        label,
        slot,
        option.default,
        clearable=True,
        min_value=option.kind(option.least),
        max_value=option.kind(option.most),
        format="%g" if option.kind is float else None,
        placeholder="automatic",
        help=tip,
        width=150,
    )


def offer_training(tab: Tab, embeddings: Embeddings, text: str, reason: Unavailable) -> None:
    """Say why a method was skipped and, if a checkpoint is all that it lacks, train one."""
    dataset = embeddings.dataset
    if not isinstance(reason, NeedsCheckpoint) or not dataset.labels:
        st.info(f"{safe(text)} was skipped. {safe(reason)}")
        return
    label = training_labelling(dataset)
    spec = validated(TrainingSpec, network=reason.kind, label=label, encoder=embeddings.name, seed=tab.launch.seed)
    alike = (
        job for job, own in jobs.trainings(tab).items() if (own.network, own.encoder) == (spec.network, spec.encoder)
    )
    latest = next((job for job in alike if job.file.request.data.data == dataset.spec.data), None)
    with st.container(border=True):
        st.markdown(
            f"**{safe(text)}** has no checkpoint for {safe(embeddings.name)}. One can be trained in minutes, on the "
            f"classes of '{safe(label)}'."
        )
        state = latest.status().state if latest else "new"
        if latest and state != "done":
            jobs.finished(tab, latest)
        if state in ("new", "done", "failed"):
            title = f"{reason.kind} for {embeddings.name} on {dataset.name}"
            start = tab.guarded(jobs.train)
            st.button("Train one now", key=f"train-{text}", on_click=start, args=[tab, dataset, spec, title])
