"""Choose methods and their options, and offer to train the checkpoint that one lacks."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import read
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import Slot, entry, number, panel, select, setting
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.notices import show_errors, show_notice
from fsl_core.base.errors import Unavailable, UserError, listing
from fsl_core.base.schema import validated
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.names import short_name
from fsl_core.methods.binding import BASE_SET, NeedsCheckpoint, bind, checkpoints_for
from fsl_core.methods.method import Option, Value, options_of
from fsl_core.methods.registry import marked, method_text, method_title, methods, parse_method
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import TrainingSpec
from fsl_core.training.train import Training


def pick_methods(tab: Tab, embeddings: Embeddings, slot: Slot, default: Sequence[str]) -> list[str]:
    """Choose methods, each returned as `name:option=value`. A method's options are the same on every page."""
    with panel(st.popover, "Methods", "methods", ["methods"], icon=":material/function:"), st.container(width=520):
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
    kind = methods()[name]
    saved = tab.work.options.setdefault(name, {})
    changed = {}
    st.markdown(f"**{safe(marked(name))}**: {safe(kind.summary)}")
    with st.container(horizontal=True):
        for key, option in options_of(kind).items():
            value = _pick_option(embeddings, kind.checkpoint_kind, key, option, entry(f"option-{name}", saved, key))
            if value not in ("", option.default):
                changed[key] = value
    return method_text(name, changed)


def _pick_option(embeddings: Embeddings, checkpoint_kind: str | None, name: str, option: Option, slot: Slot) -> Value:
    """The control that suits one option: a choice of checkpoints, of classes or of its values, or a number."""
    dataset, tip = embeddings.dataset, safe(option.help)
    if name == "checkpoint" and checkpoint_kind:
        files = [
            saved.path.name for saved in checkpoints_for(checkpoint_kind, embeddings.features, embeddings.settings)
        ]
        return select(
            name, slot, files, empty="automatic", format_func=lambda file: Path(file).stem, help=tip, width=240
        )
    if name == "good":
        tasks = [column for column in dataset.labels if not dataset.is_bookkeeping(column)]
        classes = [label for column in tasks for label in dataset.codes(column)[0]]
        return select(name, slot, classes, empty="none", help=tip, width=150)
    if option.choices:
        return select(name, slot, option.choices, str(option.default), help=tip, width=120)
    least, most = option.kind(option.least), option.kind(option.most)
    return number(name, slot, option.default, least, most, clearable=True, placeholder="automatic", help=tip, width=150)


def unavailable_methods(embeddings: Embeddings, texts: Iterable[str]) -> dict[str, Unavailable]:
    """Those of the methods that cannot run on these embeddings, each with the reason."""
    reasons = {}
    for text in texts:
        try:
            bind(parse_method(text), embeddings)
        except Unavailable as reason:
            reasons[text] = reason
    return reasons


def offer_training(tab: Tab, embeddings: Embeddings, text: str, reason: Unavailable) -> None:
    """Say why a method was skipped and, if a checkpoint is all that it lacks, train one."""
    dataset, title, encoder = embeddings.dataset, method_title(text), short_name(embeddings.name)
    if not isinstance(reason, NeedsCheckpoint):
        show_notice(
            replace(reason.notice, text=f"{title} was skipped. {reason.notice.text}", severity="info"),
            boxed=True,
        )
        return
    spec = validated(TrainingSpec, network=reason.kind, encoder=embeddings.name, seed=tab.launch.seed)
    wanted = (spec.network, spec.encoder)
    alike = (job for job, started in jobs.trainings(tab).items() if (started.network, started.encoder) == wanted)
    latest = next((job for job in alike if job.file.request.data.data in (dataset.spec.data, BASE_SET)), None)
    with st.container(border=True):
        st.markdown(f"**{safe(title)}** has no checkpoint for {safe(encoder)}. Training takes minutes.")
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
        st.caption(f"Not on this data: {safe(refusal.notice.text)}")
        return
    seen, unseen = sorted({*training.split.train, *training.split.val}), training.split.test
    with centred_row():
        st.button("Train one now", key=f"train-{text}", on_click=tab.guarded(_train), args=[tab, dataset, spec])
        left = f"That leaves {safe(listing(unseen, 5))}." if unseen else "Only other images could."
        st.caption(
            f"It will see your images of {safe(listing(seen, 5))} ('{safe(training.setup.label)}'), which then cannot "
            f"test it. {left}"
        )


def _offer_base_set(tab: Tab, spec: TrainingSpec, text: str) -> None:
    with centred_row():
        pressed = st.button("Train one on CIFAR-100", key=f"train-base-{text}")
        st.caption("It will see none of your images. This downloads 170 MB once, and encodes 8,000 images.")
    if pressed:
        with show_errors(DataSpec(BASE_SET)):
            with st.spinner("Fetching CIFAR-100"):
                base, _ = read(tab, DataSpec(BASE_SET))
            _train(tab, base, spec)
            st.rerun()


def _train(tab: Tab, dataset: Dataset, spec: TrainingSpec) -> None:
    jobs.train(tab, dataset, spec, f"{spec.network} for {spec.encoder} on {dataset.name}")
