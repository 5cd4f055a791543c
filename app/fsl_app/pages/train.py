"""Train a model, watch it, and manage checkpoints."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.loading import dataset_of, encoder_of
from fsl_app.pages import train_checkpoints
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import needs_labels, pick_name, setting, switch
from fsl_app.widgets.text import safe
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import short_name
from fsl_core.episodes.splits import training_labelling
from fsl_core.errors import UserError
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.networks.backbones import OWN
from fsl_core.networks.checkpoint import library
from fsl_core.progress import duration
from fsl_core.storage import load_json
from fsl_core.training.recipes import CHOICES, EPISODIC, PRESETS, SUPERVISED, Request
from fsl_core.training.train import Training
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.jobs import jobs as all_jobs

HINT = "Train an encoder, a hallucinator or FSN's membership. It runs in the background while you work."
_KINDS = {
    "encoder": "An encoder",
    "tfh": "A tensor hallucinator (tfh)",
    "vfh": "A vector hallucinator (vfh)",
    "membership": "A membership network (fsn-learned)",
}


def show(tab: Tab) -> None:
    if switch(tab, "train-view", ["Train", "Checkpoints"]) == "Checkpoints":
        train_checkpoints.show(tab)
        return
    left, right = st.columns([2, 3], gap="large")
    with right:
        _runs(tab)
    with left:
        dataset = dataset_of(tab)
        if not dataset.labels:
            needs_labels(tab)
        try:
            _form(tab, dataset)
        except UserError as error:
            st.error(safe(error))


def _request(tab: Tab, dataset: Dataset) -> Request:
    kind = setting(
        tab,
        st.selectbox,
        "What to train",
        "train-kind",
        "encoder" if dataset.source else "vfh",
        options=list(_KINDS),
        format_func=_KINDS.get,
    )
    with st.container(horizontal=True):
        label = setting(
            tab,
            st.selectbox,
            "Classes",
            "train-label",
            training_labelling(dataset),
            options=list(dataset.labels),
            width=160,
        )
        preset = switch(tab, "train-preset", PRESETS, "Recipe", visible=True)
        seed = setting(tab, st.number_input, "Seed", "train-seed", LAUNCH.seed, min_value=0, width=110)
    request = Request(kind, label=label, preset=preset, seed=seed, device=LAUNCH.device)
    if kind != "encoder":
        st.caption(f"On the frozen encoder {safe(short_name(encoder_of(tab, dataset)))}.")
        return replace(request, encoder=encoder_of(tab, dataset))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        arch = (
            pick_name(
                tab,
                "Architecture",
                "arch",
                [*OWN, "resnet18", "resnet50"],
                "conv4",
                help="Or type the name of any timm model.",
                width=160,
            )
            or "conv4"
        )
        method = setting(
            tab, st.selectbox, "Trained through", "regime", "protonet", options=[*EPISODIC, *SUPERVISED], width=160
        )
        pretrained = arch not in OWN and setting(tab, st.toggle, "Pretrained", "pretrained", True)
    teacher = None
    if method == "distillation":
        teachers = [str(c.path) for c in library() if c.about.get("settings", {}).get("method") in SUPERVISED]
        teacher = setting(
            tab,
            st.selectbox,
            "Teacher",
            "teacher",
            next(iter(teachers), None),
            options=teachers,
            format_func=short_name,
        )
    return replace(request, arch=arch, method=method, pretrained=pretrained, teacher=teacher)


def _form(tab: Tab, dataset: Dataset) -> None:
    request = _request(tab, dataset)
    preset, changes = Training(dataset, request), {}
    with st.expander("Settings"), st.container(horizontal=True):
        for name, value, source in preset.settings_table():
            control = partial(
                setting,
                tab,
                label=f"{name} ({source})",
                key=f"set:{request.kind}:{request.preset}:{name}:{value}",
                default=value,
                width=200,
            )
            if (
                typed := control(st.selectbox, options=CHOICES[name]) if name in CHOICES else control(st.text_input)
            ) != value:
                changes[name] = typed
    training = Training(dataset, replace(request, settings=changes)) if changes else preset
    split, run = training.split, training.about["run"]
    st.caption(
        f"{len(split.train)} base, {len(split.val)} validation and {len(split.test)} test classes, from "
        f"{safe(split.rule)}."
    )
    job, estimate = Job.of("train", run), st.container()
    settings = {key: value for key, value in asdict(training.setup.request).items() if key != "device"}

    def start() -> None:
        training.check_output(overwrite=False)
        jobs.start(job, dataset, settings, short_name(settings["out"]))
        tab.keep(training=job.folder.name)

    st.button(
        "Start",
        type="primary",
        icon=":material/play_arrow:",
        on_click=start,
        disabled=job.status()["state"] == "running",
    )
    with estimate:
        timing = Job.of("estimate", run)
        jobs.keep_current(tab, timing, dataset, settings)
        if jobs.finished(timing):
            seconds = load_json(timing.folder / "estimate.json", "results")["seconds"]
            st.markdown(f"Estimated time: **{duration(seconds)}**")


def _runs(tab: Tab) -> None:
    runs = {job.folder.name: f"{job.request['title']} ({job.status()['state']})" for job in all_jobs("train")}
    if not runs:
        st.info("A run's loss and validation curves appear here.")
        return
    job = Job.named(
        setting(tab, st.selectbox, "Run", "training", next(iter(runs)), options=list(runs), format_func=runs.get)
    )
    if jobs.finished(job, _curves):
        st.success("Finished. Its checkpoint is in the list, and can be chosen on every page.")


def _curves(status: dict[str, Any]) -> None:
    for column, (name, chart) in zip(st.columns(2), training_charts(status.get("history", {})).items(), strict=False):
        with column:
            show_chart(chart, f"training-{name}", height=280)
