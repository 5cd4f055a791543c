"""Train a model, watch it, and manage checkpoints."""

import dataclasses
from functools import partial

import msgspec
import streamlit as st

from fsl_app.loading import dataset_of, encoder_of
from fsl_app.pages.experiment import train_checkpoints
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import entry, field, needs_labels, pick_name, setting, switch
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.remedies import SETTINGS_PANEL
from fsl_app.widgets.text import safe
from fsl_core.base.progress import duration
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import short_name
from fsl_core.encoders.networks.backbones import OWN
from fsl_core.encoders.networks.checkpoint import library
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.origin import Origin
from fsl_core.specs.training import EstimateSpec, TrainingSpec
from fsl_core.training.advice import cautions, suited_architecture, suited_network
from fsl_core.training.recipes import CHOICES, EPISODIC, PRESETS, SUPERVISED, Values
from fsl_core.training.splits import training_labelling
from fsl_core.training.train import Training
from fsl_core.workspace import results
from fsl_core.workspace.jobs import Status

_NETWORKS = {
    "encoder": "An encoder",
    "tfh": "A tensor hallucinator (tfh)",
    "vfh": "A vector hallucinator (vfh)",
    "membership": "A membership network (fsn-learned)",
}


def show(tab: Tab) -> None:
    """Draw the page."""
    dataset = None
    with st.container(), show_errors():
        dataset = dataset_of(tab)
    if switch(field(tab.work.train, "view"), ["Train", "Checkpoints"]) == "Checkpoints":
        train_checkpoints.show(tab)
        return
    left, right = st.columns([2, 3], gap="large")
    with right:
        _runs(tab)
    if dataset is not None:
        with left, show_errors():
            if not dataset.labels:
                needs_labels(tab)
            _form(tab, dataset)


def _what_to_train(tab: Tab, dataset: Dataset) -> TrainingSpec:
    state, usual = tab.work.train, training_labelling(dataset)
    network = setting(
        st.selectbox,
        "What to train",
        field(state, "network"),
        suited_network(dataset, usual),
        options=list(_NETWORKS),
        format_func=_NETWORKS.get,
    )
    with st.container(horizontal=True):
        label = setting(
            st.selectbox, "Labelling", field(state, "label"), usual, options=list(dataset.labels), width=160
        )
        preset = switch(field(state, "preset"), PRESETS, "Recipe", visible=True)
        seed = setting(st.number_input, "Seed", field(state, "seed"), tab.launch.seed, min_value=0, width=110)
    spec = TrainingSpec(network, label=label, preset=preset, seed=seed)
    if network == "encoder":
        return _encoder_training(tab, spec, suited_architecture(dataset, label))
    st.caption(f"On the frozen encoder {safe(short_name(encoder_of(tab, dataset)))}.")
    return msgspec.structs.replace(spec, encoder=encoder_of(tab, dataset))


def _encoder_training(tab: Tab, spec: TrainingSpec, suited: str) -> TrainingSpec:
    state, teacher = tab.work.train, None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names, tip = [*OWN, "resnet18", "resnet50"], f"{suited} suits this much data. Or type any timm model."
        arch = pick_name("Architecture", field(state, "arch"), names, suited, help=tip, width=160).value or suited
        regimes = [*EPISODIC, *SUPERVISED]
        method = setting(
            st.selectbox, "Trained through", field(state, "method"), "protonet", options=regimes, width=160
        )
        pretrained = arch not in OWN and setting(st.toggle, "Pretrained", field(state, "pretrained"), True)
    if method == "distillation":
        teachers = [str(own.path) for own in library(tab.settings) if own.info.settings.get("method") in SUPERVISED]
        newest = next(iter(teachers), None)
        teacher = setting(
            st.selectbox, "Teacher", field(state, "teacher"), newest, options=teachers, format_func=short_name
        )
    return msgspec.structs.replace(spec, arch=arch, method=method, pretrained=pretrained, teacher=teacher)


def _changes(tab: Tab, preset: Training) -> Values:
    """A control for each of the preset's settings."""
    spec, changes = preset.setup.spec, {}
    with st.expander("Settings", key=SETTINGS_PANEL, on_change="rerun"), st.container(horizontal=True):
        for name, value, source in preset.settings_table():
            slot = entry("set", tab.work.train.changes, f"{spec.network}:{spec.preset}:{name}:{value}")
            control = partial(setting, label=f"{name} ({source})", slot=slot, default=value, width=200)
            typed = control(st.selectbox, options=CHOICES[name]) if name in CHOICES else control(st.text_input)
            if typed != value:
                changes[name] = typed
    return changes


def _form(tab: Tab, dataset: Dataset) -> None:
    spec = _what_to_train(tab, dataset)
    spec = msgspec.structs.replace(spec, changes=_changes(tab, Training(dataset, spec, tab.settings)))
    training = Training(dataset, spec, tab.settings)
    st.caption(safe(training.classes_text()))
    for caution in cautions(dataset, training):
        st.warning(safe(caution))
    if spec.method == "distillation" and not spec.teacher:
        st.button("Start", type="primary", icon=":material/play_arrow:", disabled=True)
        st.info("Distillation needs a teacher. First train an encoder through cross-entropy on this data.")
        return
    above, running = st.container(), jobs.training_into(tab, training.setup.spec.out)
    if st.button("Start", type="primary", icon=":material/play_arrow:", on_click=tab.reread, disabled=bool(running)):
        with show_errors():
            tab.work.train.shown = jobs.train(tab, dataset, spec).name
            st.rerun()
    with above:
        timing = jobs.follow(tab, jobs.request_for(tab, dataset, EstimateSpec(spec)))
        if jobs.finished(tab, timing):
            st.markdown(f"Estimated time: **{duration(results.estimated_seconds(timing.folder))}**")


def _runs(tab: Tab) -> None:
    specs = jobs.trainings(tab)
    runs = {job.name: job for job in specs}
    if not runs:
        st.info("A run's loss and validation curves appear here.")
        return
    # The browser keeps an option's first text, so a title holds nothing that changes, such as the run's state.
    titles = {name: f"{job.file.title} ({name[-4:]})" for name, job in runs.items()}
    slot = field(tab.work.train, "shown")
    slot = dataclasses.replace(slot, key=f"run-{fingerprint(titles)}")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = setting(st.selectbox, "Run", slot, next(iter(runs)), options=list(runs), format_func=titles.get)
        run = runs[name]
        rename_or_delete(tab, name, run.file.title, run.rename, run.delete, "Its checkpoint stays.")
    origin = Origin.of_training(runs[name].file.request.data, specs[runs[name]])
    if jobs.finished(tab, runs[name], partial(_curves, origin)):
        st.success("Finished. Its checkpoint was added to Checkpoints, from where it can be chosen on every page.")


def _curves(origin: Origin, status: Status) -> None:
    for column, (name, chart) in zip(st.columns(2), training_charts(status.history, origin).items(), strict=False):
        with column:
            show_chart(chart, f"training-{name}", height=280)
