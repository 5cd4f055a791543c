"""The Train page: training runs, with the checkpoints that they leave."""

from functools import partial
from pathlib import Path

import streamlit as st
from msgspec.structs import replace

from fsl_app.loading import dataset_of, encoder_of, read
from fsl_app.pages.experiment.compare_form import compare_afresh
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
from fsl_app.widgets.display import control_row, download, safe, typed_path
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import duration
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import DEFAULT, short_name
from fsl_core.encoders.networks.backbones import BUILT_IN
from fsl_core.encoders.networks.checkpoint import Checkpoint, library, library_dir
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.origin import Origin
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import EstimateSpec, TrainingSpec
from fsl_core.training.advice import (
    NONE_HELD_OUT,
    cautions,
    held_out_filter,
    rivals,
    suited_architecture,
    suited_network,
)
from fsl_core.training.division import training_labelling
from fsl_core.training.recipes import CHOICES, EPISODIC, PRESETS, SUPERVISED, Values
from fsl_core.training.train import Training
from fsl_core.workspace.jobs import Status
from fsl_core.workspace.library import add_checkpoint, delete, models_using, renamed
from fsl_core.workspace.session_state import ComparisonForm
from fsl_core.workspace.uploads import keep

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
        _checkpoints(tab)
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
    with control_row():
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
        timing = jobs.follow(tab, dataset, EstimateSpec(spec))
        if jobs.finished(tab, timing):
            st.markdown(f"Estimated time: **{duration(timing.result())}**")


def _runs(tab: Tab) -> None:
    specs = jobs.trainings(tab)
    runs = {job.name: job for job in specs}
    if not runs:
        st.info("A run's loss and validation curves appear here.")
        return
    titles = {name: f"{job.file.title} ({name[-4:]})" for name, job in runs.items()}
    with control_row():
        name = select_by_title("Run", field(tab.work.train, "shown"), titles)
        run = runs[name]
        rename_or_delete(tab, name, run.file.title, run.rename, run.delete, "Its checkpoint stays.")
    origin = Origin.of_training(run.file.request.data, specs[run])
    if jobs.finished(tab, run, partial(_curves, origin)):
        st.success("Finished. Its checkpoint was added to Checkpoints, from where it can be chosen on every page.")
        with show_errors():
            _offer_comparison(tab, run.file.request.data, Path(specs[run].out))


def _offer_comparison(tab: Tab, data: DataSpec, path: Path) -> None:
    """Draw the button that compares a run's checkpoint on the classes that were held out of its `data`."""
    if not path.is_file():  # it has been renamed or deleted
        return
    checkpoint, edits = Checkpoint.open(path), data.edits
    data = replace(data, edits={})
    if not (where := held_out_filter(checkpoint.info, read(tab, data)[0].edited(edits))):
        st.info(NONE_HELD_OUT)
        return
    encoders, methods = rivals(checkpoint)

    def compare() -> None:
        tab.open(replace(data, where=where))
        tab.work.task = checkpoint.info.label
        if checkpoint.info.encoder:
            tab.use_encoder(next(iter(encoders), tab.encoder))
            tab.work.options.setdefault(methods[-1], {})["checkpoint"] = path.name
        compare_afresh(tab, ComparisonForm(encoders=encoders, methods=methods))

    tip = "This filters the open data to those classes. The Data page removes the filter."
    st.button("Compare on the held-out classes", type="primary", on_click=compare, help=tip)


def _curves(origin: Origin, status: Status) -> None:
    charts = training_charts(status.history, origin)
    show_charts({f"training-{name}": chart for name, chart in charts.items()}, height=280)


def _checkpoints(tab: Tab) -> None:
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
        for place, checkpoint in enumerate(library(settings)):
            with st.container(border=True, horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{safe(checkpoint.path.stem)}**  \n{safe(_describe(checkpoint))}", width="stretch")
                if checkpoint.kind == "encoder":
                    st.button("Use", key=f"use-{place}", on_click=tab.use_encoder, args=[str(checkpoint.path)])
                download(
                    "Download", checkpoint.path.read_bytes, checkpoint.path.name, icon=None, key=f"checkpoint-{place}"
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
