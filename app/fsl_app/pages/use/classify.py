"""The Classify page: saved classifiers, with their predictions for a folder."""

from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
import pandas as pd
import streamlit as st

from fsl_app.loading import dataset_of, embeddings_of
from fsl_app.pages.understand.overview_form import assessment_spec
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import field, pick_task, setting, switch
from fsl_app.widgets.detail import picture, show_heat
from fsl_app.widgets.display import centred_row, control_row, download, safe, text_table, typed_path
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.methods import method_options
from fsl_app.widgets.notices import show_errors, show_notice, show_notices
from fsl_core.base.errors import Unavailable, UserError, counted
from fsl_core.base.progress import silent
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.classifier.heat.heat_map import check_images, model_heat
from fsl_core.classifier.inputs import data_for, reading_notices
from fsl_core.classifier.model import Model, load_model
from fsl_core.classifier.onnx.export import check_exportable, notes_for
from fsl_core.classifier.predictions import (
    ACCEPT,
    DECISION,
    DECISIONS,
    DEFECT_SCORE,
    outcomes,
    readable,
    tally,
    unreadable,
    unreadable_notices,
)
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.text import to_csv
from fsl_core.methods.registry import inductive_methods
from fsl_core.reports.kinds.predict import HEAT_MAPS
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import AssessmentSpec, ExportSpec, FitSpec, PredictionSpec
from fsl_core.validation.split import without_test
from fsl_core.workspace.jobs import Job, JobFile
from fsl_core.workspace.library import add_model, delete, renamed, saved_models
from fsl_core.workspace.uploads import keep

FROM_EPISODE = "The episode"


def show(tab: Tab) -> None:
    """Draw the ways to make or add a classifier on the left, and apply the chosen one on the right."""
    embeddings = embeddings_of(tab)
    left, right = st.columns([1, 2], gap="large")
    with left:
        with show_errors():
            _make(tab, embeddings)
        with show_errors():
            _import(tab)
    with right:
        st.subheader("Apply a classifier", anchor=False)
        if models := saved_models(tab.settings):
            _apply(tab, embeddings.dataset, models)
        else:
            st.info("There is none yet. Overview makes the best one that it can, or choose your own on the left.")
            st.button("Make one on Overview", on_click=tab.go, args=["Overview"])


def _make(tab: Tab, embeddings: Embeddings) -> None:
    dataset, state = embeddings.dataset, tab.work.classify
    st.subheader("Make one by hand", anchor=False)
    source = switch(field(state, "support"), ["All labels", FROM_EPISODE], "Support", visible=True)
    task = pick_task(tab, dataset)
    training, notices = without_test(dataset, task) if task else (dataset, ())
    labelled = training.classes_of(task) if task else {}
    support = tab.episode(dataset).support if source == FROM_EPISODE else labelled
    st.caption(f"{counted(len(support), 'image')} of {counted(len(set(support.values())), 'class', 'classes')}.")
    show_notices(() if source == FROM_EPISODE else notices)
    chosen = setting(st.selectbox, "Method", field(state, "method"), "auto", options=inductive_methods())
    method = method_options(tab, embeddings, chosen)
    name = st.text_input("Name", f"{dataset.name}-{task or 'episode'}")
    look: Literal["primary", "secondary"] = "secondary" if saved_models(tab.settings) else "primary"
    if st.button("Save the classifier", type=look, on_click=tab.reread):
        asked = assessment_spec(tab, dataset) if task else AssessmentSpec(seed=tab.launch.seed)
        spec = FitSpec(task, support, method, embeddings.name, asked.group, asked.ignore, asked.seed)
        request = jobs.request_for(tab, dataset, spec)
        job = Job.of(request, tab.settings)
        job.start(JobFile(request), tab.settings)
        state.fitting = job.name, name
    if state.fitting:
        _save_when_fitted(tab, *state.fitting)


def _save_when_fitted(tab: Tab, job_name: str, name: str) -> None:
    state, job = tab.work.classify, Job.named(job_name, tab.settings)
    if error := job.status().error:  # the same request would fail again
        state.fitting = None
        show_notice(error)
    elif jobs.finished(tab, job):
        model, notices = job.result()
        state.model = add_model(model, name, tab.settings).stem
        state.fitting = None
        show_notices(notices)
        st.toast(f"Saved as {safe(state.model)}.")


def _import(tab: Tab) -> None:
    with st.expander("Add a saved classifier"):
        if (file := st.file_uploader("A classifier's .safetensors file")) and st.button("Add"):
            model = load_model(keep([(file.name, file.getvalue())], tab.settings)[0])
            tab.work.classify.model = add_model(model, Path(file.name).stem, tab.settings).stem


def _apply(tab: Tab, opened: Dataset, models: dict[str, Path]) -> None:
    state = tab.work.classify
    with control_row():
        name = setting(st.selectbox, "Classifier", field(state, "model"), next(iter(models)), options=list(models))
        path = models[name]
        download("Download", path.read_bytes, path.name, key="model-file")

        def rename(new: str) -> None:
            state.model = renamed(path, new, tab.settings).stem

        rename_or_delete(tab, f"model-{fingerprint(path, file_stamp(path))}", name, rename, partial(delete, path))
        model = load_model(path)
        _export(tab, opened, model, path)
    caution = "If you chose its support by watching an episode's accuracy, judge it again on other images."
    is_assessed = model.info.expected or model.info.defects
    st.caption(f"{safe(model.describe())} {'' if is_assessed else caution}")
    with control_row():
        other = setting(
            st.text_input,
            "Images to classify",
            field(state, "data"),
            "",
            placeholder="The data that is open, or another folder or zip",
        )
        unknown = setting(
            st.toggle,
            "Allow unknown",
            field(state, "unknown"),
            False,
            help="Marks for review the images that are farther from every class than its held-out objects were.",
        )
        pressed = st.button("Predict", type="primary", on_click=tab.reread)
    asked = DataSpec(typed_path(other)) if typed_path(other) else tab.data
    with show_errors(asked):
        _predict(tab, opened, asked, model, PredictionSpec(str(path), unknown), pressed)


def _predict(tab: Tab, opened: Dataset, asked: DataSpec, model: Model, spec: PredictionSpec, pressed: bool) -> None:
    dataset = data_for(model.info, asked, lambda spec: opened if spec == tab.data else dataset_of(tab, spec))
    show_notices(reading_notices(model.info, dataset), asked)
    request = jobs.request_for(tab, dataset, spec)
    job = jobs.run(tab, request) if pressed else Job.of(request, tab.settings)
    if jobs.finished(tab, job):
        table = job.result()
        _predictions(tab, model, dataset, table)
        if len(answered := readable(table)):
            _all_heat_maps(tab, dataset, spec)
            _detail(tab, model, dataset, answered)


def _export(tab: Tab, opened: Dataset, model: Model, path: Path) -> None:
    try:
        check_exportable(model.info)
        request = jobs.request_for(tab, opened, ExportSpec(str(path)))
    except UserError as reason:
        st.button("Export to ONNX", disabled=True, help=safe(reason))
        return
    job = Job.of(request, tab.settings)
    if job.status().state == "new":
        why = "One file that runs without torch. It is checked against this classifier."
        st.button("Export to ONNX", on_click=tab.guarded(jobs.run), args=[tab, request], help=why)
    elif jobs.finished(tab, job):
        content, notes = job.result, " ".join(notes_for(model.info))
        name = path.with_suffix(".onnx").name
        download("Download ONNX", content, name)
        if notes:
            st.caption(safe(notes))


def _all_heat_maps(tab: Tab, dataset: Dataset, spec: PredictionSpec) -> None:
    try:
        check_images(dataset)
    except Unavailable as reason:
        st.caption(safe(reason))
        return
    request = jobs.request_for(tab, dataset, msgspec.structs.replace(spec, heat_maps=True))
    job = Job.of(request, tab.settings)
    with centred_row():
        st.caption("Click an image to see where the evidence for its class lies.", width="stretch")
        if job.status().state == "new":
            st.button("Draw all heat maps", on_click=tab.guarded(jobs.run), args=[tab, request])
        elif jobs.finished(tab, job):
            archive = job.folder / HEAT_MAPS
            download("Download heat maps", archive.read_bytes, archive.name)


def _detail(tab: Tab, model: Model, dataset: Dataset, table: pd.DataFrame) -> None:
    """The detail view of one prediction. Its data need not be the open data, nor its encoder the chosen one."""

    @st.dialog("Prediction", width="large", on_dismiss=lambda: tab.show_detail(None))
    def dialog(id_: str, prediction: str) -> None:
        left, right = st.columns(2)
        with left:
            picture(dataset, id_, 340)
            st.caption(safe(id_))
        with right, show_errors():
            st.markdown(f"Predicted: **{safe(prediction)}**")
            with st.spinner("Encoding"):
                image = model.embed(dataset.take(dataset.rows([id_])), None, tab.settings, silent)
            whose = f"The prediction is that of the saved {model.info.method} classifier."
            show_heat(partial(model_heat, model, image, 0), image, whose, "predicted")

    chosen = table[table["id"] == tab.transient.detail]
    if len(chosen):
        dialog(chosen["id"].iloc[0], outcomes(model.info, chosen).iloc[0])


def _styles(model: Model, dataset: Dataset, rows: pd.DataFrame) -> dict[str, Style]:
    """Each outcome's style. A verdict has that of the class which it stands for, and an unknown image that of none."""
    shown = rows.loc[rows[DECISION] == ACCEPT, "outcome"].unique().tolist()
    classes = {name: name for name in shown}
    if rule := model.info.defects:
        classes = {name: rule.good if name == "pass" else name.removeprefix("fail: ") for name in shown}
    styles = class_styles(dataset, model.info.label, classes.values())
    return {name: styles[classes.get(name, "")] for name in rows["outcome"].unique()}


def _predictions(tab: Tab, model: Model, dataset: Dataset, table: pd.DataFrame) -> None:
    """Draw the counts, the score where there are labels, a filter, the download and a page of images."""
    st.markdown(f"**{safe(tally(table))}**")
    show_notices(unreadable_notices(table))
    if rule := model.info.defects:
        st.markdown(safe(f"An image fails from a defect score of {rule.threshold:.3g}."))
        rows, order = table.sort_values(DEFECT_SCORE, ascending=False), "the highest defect score"
        rows = rows.assign(badge=rows[DEFECT_SCORE].map("{:z.2f}".format))
    else:
        rows, order = table.sort_values("confidence"), "the least certain"
        rows = rows.assign(badge=["" if pd.isna(share) else f"{share:.0%}" for share in rows["confidence"]])
    rows = rows.sort_values(DECISION, key=lambda decisions: -decisions.map(DECISIONS.index), kind="stable")
    if (rows[DECISION] != ACCEPT).any():
        order = f"those without a class and then {order}"
    rows = rows.assign(outcome=outcomes(model.info, rows))
    counts = rows["outcome"].value_counts().to_dict()
    with control_row():
        names = {"": f"All {len(table):,}, {order} first"}
        names |= {name: f"{name} ({count:,})" for name, count in counts.items()}
        slot = field(tab.work.classify, "shown")
        only = setting(st.selectbox, "Show", slot, "", options=list(names), format_func=names.get)
        download(
            "Download predictions",
            lambda: to_csv(table),
            "predictions.csv",
            help=f"All {len(table):,} of {safe(dataset.title)}, whichever are shown.",
        )
    styles, above = _styles(model, dataset, rows), st.container()
    rows = rows[rows["outcome"] == only] if only else rows
    page = rows.iloc[list(paged(range(len(rows)), f"predicted-{only}", 24))]
    tiles = [
        Tile(id_, name, styles[name], badge, note=f"Nearest support: {nearest}")
        for id_, name, badge, nearest in readable(page)[["id", "outcome", "badge", "nearest_support"]].to_numpy()
    ]
    with above:
        if lost := unreadable(page):
            text_table(["unreadable", "reason"], lost)
        image_grid(dataset, tiles, key="predicted-images", size=90, details=dataset.has_images)
