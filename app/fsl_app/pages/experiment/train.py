"""Train a model, watch it, and manage checkpoints."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import dataset_of, encoder_of
from fsl_app.pages.experiment import train_checkpoints
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_charts
from fsl_app.widgets.controls import (
    entry,
    field,
    needs_labels,
    number,
    panel,
    pick_name,
    point_out,
    select,
    select_by_title,
    setting,
    switch,
)
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_app.widgets.text import safe
from fsl_core.base.progress import duration
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import short_name
from fsl_core.encoders.networks.backbones import BUILT_IN
from fsl_core.encoders.networks.checkpoint import library
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.origin import Origin
from fsl_core.specs.request import EstimateSpec, TrainingSpec
from fsl_core.training.advice import cautions, suited_architecture, suited_network
from fsl_core.training.division import training_labelling
from fsl_core.training.recipes import CHOICES, EPISODIC, PRESETS, SUPERVISED, Values
from fsl_core.training.train import Training
from fsl_core.workspace.jobs import Status

_NETWORKS = {
    "encoder": "An encoder",
    "tfh": "A tensor hallucinator (tfh)",
    "vfh": "A vector hallucinator (vfh)",
    "membership": "A membership network (fsn-learned)",
}


def show(tab: Tab) -> None:
    """Draw the form and the runs, or the checkpoints."""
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
    suited = suited_network(dataset, usual)
    network = select("What to train", field(state, "network"), _NETWORKS, suited, format_func=_NETWORKS.get)
    with st.container(horizontal=True):
        label = select("Labelling", field(state, "label"), dataset.labels, usual, width=160)
        preset = switch(field(state, "preset"), PRESETS, "Recipe", visible=True)
        seed = number("Seed", field(state, "seed"), tab.launch.seed, 0, width=110)
    spec = TrainingSpec(network, label=label, preset=preset, seed=seed)
    if network == "encoder":
        return _encoder_training(tab, spec, suited_architecture(dataset, label))
    st.caption(f"On the frozen encoder {safe(short_name(encoder_of(tab, dataset)))}.")
    return replace(spec, encoder=encoder_of(tab, dataset))


def _encoder_training(tab: Tab, spec: TrainingSpec, suited: str) -> TrainingSpec:
    state, teacher = tab.work.train, None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names, tip = [*BUILT_IN, "resnet18", "resnet50"], f"{suited} suits this much data. Or type any timm model."
        arch = pick_name("Architecture", field(state, "arch"), names, suited, help=tip, width=160).value or suited
        method = select("Trained through", field(state, "method"), [*EPISODIC, *SUPERVISED], "protonet", width=160)
        pretrained = arch not in BUILT_IN and setting(st.toggle, "Pretrained", field(state, "pretrained"), True)
    if method == "distillation":
        supervised = [saved for saved in library(tab.settings) if saved.info.settings.get("method") in SUPERVISED]
        teacher = select(
            "Teacher", field(state, "teacher"), [str(saved.path) for saved in supervised], format_func=short_name
        )
    return replace(spec, arch=arch, method=method, pretrained=pretrained, teacher=teacher)


def _changes(tab: Tab, preset: Training) -> Values:
    """Draw a control for each of the preset's settings, and return the settings that were changed."""
    spec, changes = preset.setup.spec, {}
    with panel(st.expander, "Settings", "settings", ["set"]), st.container(horizontal=True):
        point_out("settings", "Settings")
        for name, value, source in preset.settings_table():
            key = f"{spec.network}:{spec.preset}:{name}:{value}"
            if name in tab.transient.new_settings:
                tab.work.train.changes[key] = tab.transient.new_settings.pop(name)
            slot = entry("set", tab.work.train.changes, key)
            control = partial(setting, label=f"{name} ({source})", slot=slot, default=value, width=200)
            typed = control(st.selectbox, options=CHOICES[name]) if name in CHOICES else control(st.text_input)
            if typed != value:
                changes[name] = typed
    return changes


def _form(tab: Tab, dataset: Dataset) -> None:
    spec = _what_to_train(tab, dataset)
    spec = replace(spec, changes=_changes(tab, Training(dataset, spec, tab.settings)))
    training = Training(dataset, spec, tab.settings)
    st.caption(safe(training.classes_text()))
    show_notices(cautions(dataset, training))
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
            st.markdown(f"Estimated time: **{duration(timing.result())}**")


def _runs(tab: Tab) -> None:
    specs = jobs.trainings(tab)
    runs = {job.name: job for job in specs}
    if not runs:
        st.info("A run's loss and validation curves appear here.")
        return
    titles = {name: f"{job.file.title} ({name[-4:]})" for name, job in runs.items()}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = select_by_title("Run", field(tab.work.train, "shown"), titles)
        run = runs[name]
        rename_or_delete(tab, name, run.file.title, run.rename, run.delete, "Its checkpoint stays.")
    origin = Origin.of_training(run.file.request.data, specs[run])
    if jobs.finished(tab, run, partial(_curves, origin)):
        st.success("Finished. Its checkpoint was added to Checkpoints, from where it can be chosen on every page.")


def _curves(origin: Origin, status: Status) -> None:
    charts = training_charts(status.history, origin)
    show_charts({f"training-{name}": chart for name, chart in charts.items()}, height=280)
