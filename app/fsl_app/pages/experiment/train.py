"""The Train page: training runs, with the checkpoints that they leave."""

from functools import partial
from pathlib import Path
from typing import Any, Literal

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from fsl_app.loading import dataset_of, encoder_of, read
from fsl_app.pages.experiment.compare_form import compare_afresh
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import Banner, answer_banner, settings_popover, show_warnings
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
from fsl_app.widgets.display import centred_row, control_row, download, safe, typed_path
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.notices import show_errors
from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import duration
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import DEFAULT, short_name
from fsl_core.encoders.networks.backbones import BUILT_IN
from fsl_core.encoders.networks.checkpoint import Checkpoint, library, library_dir
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.origin import Origin
from fsl_core.methods.registry import method_title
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
from fsl_core.workspace.library import add_checkpoint, delete, models_using, renamed, trained_by
from fsl_core.workspace.session_state import ComparisonForm
from fsl_core.workspace.uploads import keep

_NETWORKS = {
    "encoder": "An encoder",
    "tfh": "A tensor hallucinator (TFH)",
    "vfh": "A vector hallucinator (VFH)",
    "membership": "A membership network (FSN-learned)",
}
_OPTIONS = ("label", "arch", "method", "teacher", "pretrained", "set")


def show(tab: Tab) -> None:
    """Draw the training that the settings ask for and the runs, or the checkpoints."""
    top, messages = st.container(), st.container()
    with centred_row():
        view = switch(field(tab.work.train, "view"), ["Train", "Checkpoints"])
        st.space("stretch")
        menus = st.container(horizontal=True, vertical_alignment="center", width="content")
    if view == "Checkpoints":
        _checkpoints(tab, menus)
        return
    runs, planned = st.container(), None
    with messages, show_errors():
        dataset = dataset_of(tab)
        if not dataset.labels:
            with runs:
                _runs(tab, None)
            needs_labels(tab)
        with menus:
            spec = _form(tab, dataset)
        training = Training(dataset, spec, tab.settings)
        planned = training.setup.spec.out
        with top, show_errors():
            _banner(tab, dataset, spec, training)
    with runs:
        _runs(tab, planned)


def _form(tab: Tab, dataset: Dataset) -> TrainingSpec:
    state, usual = tab.work.train, training_labelling(dataset)
    look: dict[str, Any] = {"format_func": _NETWORKS.get, "label_visibility": "collapsed", "width": 290}
    network = select("What to train", field(state, "network"), _NETWORKS, suited_network(dataset, usual), **look)
    with settings_popover(_OPTIONS, width=650):
        with control_row():
            label = select("Labelling", field(state, "label"), dataset.labels, usual, width=160)
            preset = switch(field(state, "preset"), PRESETS, "Recipe", visible=True)
            seed = number("Seed", field(state, "seed"), tab.launch.seed, 0, width=110)
        spec = TrainingSpec(network, label=label, preset=preset, seed=seed)
        if network == "encoder":
            spec = _encoder_training(tab, spec, suited_architecture(dataset, label))
        else:
            spec = replace(spec, encoder=encoder_of(tab, dataset))
        return replace(spec, changes=_changes(tab, Training(dataset, spec, tab.settings)))


def _encoder_training(tab: Tab, spec: TrainingSpec, suited: str) -> TrainingSpec:
    state, teacher = tab.work.train, None
    with control_row():
        names, tip = [*BUILT_IN, "resnet18", "resnet50"], f"{suited} suits this much data. Or type any timm model."
        arch = pick_name("Architecture", field(state, "arch"), names, suited, help=tip, width=160).value or suited
        slot, ways = field(state, "method"), [*EPISODIC, *SUPERVISED]
        method = select("Trained through", slot, ways, "protonet", format_func=method_title, width=180)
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
    with panel(st.expander, "The recipe's values", "recipe-values", ["set"]), st.container(horizontal=True):
        point_out("recipe-values", "The recipe's values")
        for name, value, source in preset.settings_table():
            key = f"{spec.network}:{spec.preset}:{name}:{value}"
            if name in tab.transient.new_settings:
                tab.work.train.changes[key] = tab.transient.new_settings.pop(name)
            slot = entry("set", tab.work.train.changes, key)
            control = partial(setting, label=f"{name} ({source})", slot=slot, default=value, width=190)
            typed = control(st.selectbox, options=CHOICES[name]) if name in CHOICES else control(st.text_input)
            if typed != value:
                changes[name] = typed
    return changes


def _banner(tab: Tab, dataset: Dataset, spec: TrainingSpec, training: Training) -> None:
    """Draw the state of the training that the settings ask for: still to start, running, or finished."""
    filled, what = training.setup.spec, _what(spec)
    if checkpoint := trained_by(filled, tab.settings):
        banner = answer_banner(f"Finished: {_score(checkpoint)}", f"It trained {what}.", tone="good")
        _offer_comparison(tab, dataset.spec, checkpoint, banner)
        another = partial(setattr, tab.work.train, "seed", spec.seed + 1)
        banner.actions.button("Use another seed", on_click=another, help="The same settings would give the same.")
    elif jobs.training_into(tab, filled.out):
        answer_banner(f"Training {what}", training.classes_text(), tone="waiting")
    else:
        banner = answer_banner(f"Train {what}", training.classes_text())
        lacks_teacher = spec.method == "distillation" and not spec.teacher
        look: dict[str, Any] = {"type": "primary", "icon": ":material/play_arrow:", "disabled": lacks_teacher}
        if banner.actions.button("Start", on_click=tab.reread, **look):
            tab.work.train.shown = jobs.train(tab, dataset, spec).name
            st.rerun()
        with banner.text:
            if lacks_teacher:
                st.markdown("Distillation needs a teacher. First train an encoder through cross-entropy on this data.")
            else:
                timing, line = jobs.follow(tab, dataset, EstimateSpec(spec)), st.empty()
                time = f"**{duration(timing.result())}**" if jobs.finished(tab, timing) else "being measured"
                line.markdown(f"Estimated time: {time}")
        show_warnings(cautions(dataset, training))


def _what(spec: TrainingSpec) -> str:
    """What is trained, as a phrase."""
    if spec.network == "encoder":
        start = "the pretrained" if spec.pretrained else "a new"
        return f"{start} {spec.arch} encoder through {method_title(spec.method)}"
    encoder = "these vectors" if spec.encoder == STORED else short_name(spec.encoder or DEFAULT)
    return f"a{_NETWORKS[spec.network][1:]} for {encoder}"


def _score(checkpoint: Checkpoint) -> str:
    info = checkpoint.info
    assert info.metrics and info.classes
    return f"{info.metrics.validation_accuracy:.1%} on {info.classes.validated_on}"


def _runs(tab: Tab, planned: str | None) -> None:
    """Draw the chosen run's curves. The banner has the outcome of the run that writes the checkpoint `planned`."""
    specs = jobs.trainings(tab)
    runs = {job.name: job for job in specs}
    if not runs:
        st.caption("The loss and the validation accuracy are drawn here as it trains.")
        return
    titles = {name: f"{job.file.title} ({name[-4:]})" for name, job in runs.items()}
    with control_row():
        name = select_by_title("Run", field(tab.work.train, "shown"), titles)
        run = runs[name]
        rename_or_delete(tab, name, run.file.title, run.rename, run.delete, "Its checkpoint stays.")
    outcome, origin = centred_row(), Origin.of_training(run.file.request.data, specs[run])
    is_done = jobs.finished(tab, run, partial(_curves, origin))
    if is_done and specs[run].out != planned and (checkpoint := trained_by(specs[run], tab.settings)):
        with outcome, show_errors():
            st.markdown(f"This run finished with **{safe(_score(checkpoint))}**.", width="content")
            _offer_comparison(tab, run.file.request.data, checkpoint, Banner(outcome, outcome), "secondary")


def _offer_comparison(
    tab: Tab, data: DataSpec, checkpoint: Checkpoint, place: Banner, look: Literal["primary", "secondary"] = "primary"
) -> None:
    """Draw the button that compares a checkpoint on the classes that were held out of its `data`."""
    edits, data = data.edits, replace(data, edits={})
    if not (where := held_out_filter(checkpoint.info, read(tab, data)[0], edits)):
        place.text.markdown(NONE_HELD_OUT)
        return
    encoders, methods = rivals(checkpoint)

    def compare() -> None:
        tab.open(replace(data, where=where))
        tab.work.task = checkpoint.info.label
        if checkpoint.info.encoder:
            tab.switch_to_encoder(next(iter(encoders), tab.encoder))
            tab.work.options.setdefault(methods[-1], {})["checkpoint"] = checkpoint.path.name
        compare_afresh(tab, ComparisonForm(encoders=encoders, methods=methods))

    tip = "This filters the open data to those classes. The Data page removes the filter."
    place.actions.button("Compare on the held-out classes", type=look, on_click=compare, help=tip)


def _curves(origin: Origin, status: Status) -> None:
    charts = training_charts(status.history, origin)
    show_charts({f"training-{name}": chart for name, chart in charts.items()}, height=280)


def _add_checkpoint(tab: Tab) -> None:
    settings = tab.settings
    typed = st.text_input("Path", placeholder="A .safetensors, .pt or .pth file")
    file = st.file_uploader("Or upload it", type=["safetensors", "pt", "pth"])
    with st.container(horizontal=True):
        hint, tip = "conv4, resnet12 or a timm model", "Needed for a plain state dict."
        arch = st.text_input("Architecture", placeholder=hint, help=tip)
        size = st.number_input("Image size", 16, 1024, None, placeholder="its default", width=140)
    if st.button("Add", type="primary", disabled=not (typed or file)):
        with show_errors():
            path = keep([(file.name, file.getvalue())], settings)[0] if file else settings.permitted(typed_path(typed))
            st.success(f"Added {safe(add_checkpoint(path, arch.strip(), size, settings).stem)}.")


def _checkpoints(tab: Tab, menus: DeltaGenerator) -> None:
    """Draw the list of checkpoints, and the menu that adds one."""
    settings = tab.settings
    with menus, st.popover("Add your own weights", icon=":material/add:"), st.container(width=520):
        _add_checkpoint(tab)
    with st.container(key="checkpoints"):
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
        renamed(path, name, tab.settings)

    def remove() -> None:
        if jobs.training_into(tab, str(path)):
            raise UserError(f"{path.stem} is being trained. Cancel that first.")
        delete(path)

    users = [model.stem for model in models_using(path, tab.settings)]
    loss = f"These classifiers need it, and will stop working: {listing(users)}." if users else ""
    loss += " A downloaded classifier that uses it will stop working too, and a report of it cannot be replayed."
    rename_or_delete(tab, f"checkpoint-{fingerprint(path, file_stamp(path))}", path.stem, rename, remove, loss)


def _describe(checkpoint: Checkpoint) -> str:
    info = checkpoint.info
    what = f"{info.network.arch} encoder"
    if info.encoder:
        what = f"{_NETWORKS.get(info.kind, info.kind)} for {short_name(info.encoder.name)}"
    score = f", {_score(checkpoint)}" if info.metrics and info.classes else ""
    unfinished = " Its run has not finished." if info.finished is False else ""
    return f"{what}, {checkpoint.provenance()}{score}.{unfinished}"
