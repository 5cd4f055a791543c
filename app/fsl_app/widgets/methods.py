"""Choose methods and their options, and offer to train the checkpoint that one lacks."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st

from fsl_app.loading import read
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import Slot, entry, setting
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.text import safe
from fsl_core.base.errors import Unavailable, UserError, listing
from fsl_core.base.schema import validated
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.binding import BASE_SET, NeedsCheckpoint, checkpoints_for
from fsl_core.methods.options import Option, Value, options_of
from fsl_core.methods.registry import marked, method_text, methods
from fsl_core.specs.data import DataSpec
from fsl_core.specs.training import TrainingSpec
from fsl_core.training.train import Training


def pick_methods(tab: Tab, embeddings: Embeddings, slot: Slot, default: Sequence[str]) -> list[str]:
    """Each as `name:option=value`. A method's options are the same on every page."""
    with st.popover("Methods", icon=":material/function:"), st.container(width=520):
        names = setting(
            st.multiselect,
            "Methods",
            slot,
            list(default),
            options=list(methods()),
            format_func=marked,
            label_visibility="collapsed",
        )
        return [method_options(tab, embeddings, name) for name in names]


def method_options(tab: Tab, embeddings: Embeddings, name: str) -> str:
    """A control for each of the method's options. Returns `name:option=value`, without the defaults."""
    kind, saved, changed = methods()[name], tab.work.options.setdefault(name, {}), {}
    st.markdown(f"**{safe(marked(name))}**: {safe(kind.summary)}")
    with st.container(horizontal=True):
        for key, option in options_of(kind).items():
            slot = entry(f"option-{name}", saved, key)
            if key == "checkpoint" and kind.checkpoint_kind:
                value = _pick_checkpoint(embeddings, kind.checkpoint_kind, option, slot)
            elif key == "good":
                value = _pick_class(embeddings.dataset, key, option, slot)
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


def _pick_class(dataset: Dataset, label: str, option: Option, slot: Slot) -> Value:
    tasks = (column for column in dataset.labels if not dataset.is_bookkeeping(column))
    classes = dict.fromkeys(name for column in tasks for name in dataset.codes(column)[0])
    return setting(
        st.selectbox,
        label,
        slot,
        "",
        options=["", *classes],
        format_func=lambda name: name or "none",
        help=safe(option.help),
        width=150,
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
    if not isinstance(reason, NeedsCheckpoint):
        st.info(f"{safe(text)} was skipped. {safe(reason)}")
        return
    spec = validated(TrainingSpec, network=reason.kind, encoder=embeddings.name, seed=tab.launch.seed)
    alike = (
        job for job, own in jobs.trainings(tab).items() if (own.network, own.encoder) == (spec.network, spec.encoder)
    )
    latest = next((job for job in alike if job.file.request.data.data in (dataset.spec.data, BASE_SET)), None)
    with st.container(border=True):
        st.markdown(f"**{safe(text)}** has no checkpoint for {safe(embeddings.name)}. One can be trained in minutes.")
        state = latest.status().state if latest else "new"
        if latest and state != "done":
            jobs.finished(tab, latest)
        if state != "running":
            _offer_own_data(tab, dataset, spec, text)
            if dataset.has_images:
                _offer_base_set(tab, spec, text)


def _offer_own_data(tab: Tab, dataset: Dataset, spec: TrainingSpec, text: str) -> None:
    try:
        training = Training(dataset, spec, tab.settings)
    except UserError as refusal:
        st.caption(f"Not on this data: {safe(refusal)}")
        return
    seen, unseen = training.split.train, training.split.test
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Train one now", key=f"train-{text}", on_click=tab.guarded(_train), args=[tab, dataset, spec])
        st.caption(
            f"It will see your images of {safe(listing(seen, 5))} ('{safe(training.setup.label)}'), so its accuracy "
            "on those images will be optimistic." + (f" It will not see {safe(listing(unseen, 5))}." if unseen else "")
        )


def _offer_base_set(tab: Tab, spec: TrainingSpec, text: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        pressed = st.button("Train one on CIFAR-100", key=f"train-base-{text}")
        st.caption("It will see none of your images. This downloads 170 MB once, and encodes 8,000 images.")
    if pressed:
        with show_errors():
            with st.spinner("Fetching CIFAR-100"):
                base, _ = read(tab, DataSpec(BASE_SET))
            _train(tab, base, spec)
            st.rerun()


def _train(tab: Tab, dataset: Dataset, spec: TrainingSpec) -> None:
    jobs.train(tab, dataset, spec, f"{spec.network} for {spec.encoder} on {dataset.name}")
