"""Save a classifier, and apply one to a folder."""

from pathlib import Path

import pandas as pd
import streamlit as st

from fsl_app.loading import embeddings_of, read
from fsl_app.state import DEMO, Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import pick_task, setting, switch
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.methods import method_options
from fsl_app.widgets.text import safe
from fsl_core.classifier.model import Model, describe_score, fit_model, load_model
from fsl_core.data.dataset import Dataset
from fsl_core.embeddings.embed import Embeddings
from fsl_core.errors import UserError
from fsl_core.figures.palette import class_styles
from fsl_core.figures.text import to_csv
from fsl_core.methods.registry import methods
from fsl_core.storage import load_json
from fsl_core.workspace.library import models_dir, saved_models, unused_path
from fsl_core.workspace.uploads import keep

HINT = "Turn your labels or your episode into a classifier, then apply it to any folder."


def show(tab: Tab) -> None:
    embeddings = embeddings_of(tab)
    left, right = st.columns([1, 2], gap="large")
    with left:
        try:
            _make(tab, embeddings)
            _import(tab)
        except UserError as error:
            st.error(safe(error))
    with right:
        st.subheader("Apply a classifier", anchor=False)
        if models := saved_models():
            _apply(tab, embeddings.dataset, models)
        else:
            st.info("There is none yet. Save one on the left.")


def _make(tab: Tab, embeddings: Embeddings) -> None:
    dataset = embeddings.dataset
    st.subheader("Make a classifier", anchor=False)
    source = switch(tab, "support-from", ["All labels", "The episode"], "Support", visible=True)
    task = pick_task(tab, dataset)
    if source == "The episode":
        support = {id_: name for id_, name in tab.episode.support.items() if id_ in dataset.row_of}
    else:
        support = dataset.classes_of(task) if task else {}
    st.caption(f"{len(support):,} images of {len(set(support.values())):,} classes.")
    method = method_options(
        tab, embeddings, setting(tab, st.selectbox, "Method", "fit-method", "auto", options=list(methods()))
    )
    name = st.text_input("Name", f"{dataset.name}-{task or 'episode'}")
    if st.button("Save the classifier", type="primary"):
        with st.spinner("Fitting"):
            path = unused_path(models_dir(), name)
            fit_model(embeddings, support, method, task).save(path)
        tab.keep(model=path.stem)
        st.toast(f"Saved as {safe(path.stem)}.")


def _import(tab: Tab) -> None:
    with st.expander("Add a saved classifier"):
        if (file := st.file_uploader("A file from `fewshot fit`")) and st.button("Add"):
            path = unused_path(models_dir(), Path(file.name).stem)
            load_model(keep([(file.name, file.getvalue())])[0]).save(path)
            tab.keep(model=path.stem)


def _apply(tab: Tab, opened: Dataset, models: dict[str, Path]) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        path = models[setting(tab, st.selectbox, "Classifier", "model", next(iter(models)), options=list(models))]
        st.download_button(
            "Download", path.read_bytes, path.name, icon=":material/download:", on_click="ignore", key="model-file"
        )
    model = load_model(path)
    st.caption(
        f"{safe(model.describe())} If you chose its support by watching an episode's accuracy, that accuracy was "
        "optimistic: judge it on other images."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        folder = setting(
            tab,
            st.text_input,
            "Images to classify",
            "predict-on",
            "",
            placeholder="The data that is open, or another folder or zip",
        )
        unknown = setting(
            tab,
            st.toggle,
            "Allow unknown",
            "unknown",
            False,
            help="For images farther from every class than its own support images are from each other.",
        )
        pressed = st.button("Predict", type="primary")
    dataset = read(tab, DEMO | {"data": folder.strip().strip('"')}) if folder.strip() else opened
    settings = {"model": str(path), "unknown": unknown}
    job = jobs.job_for("predict", dataset, settings, path.stat().st_mtime_ns)
    if pressed and job.status()["state"] != "done":
        jobs.start(job, dataset, settings)
    if jobs.finished(job):
        _results(tab, model, dataset, pd.DataFrame(load_json(job.folder / "predictions.json", "results")["columns"]))


def _results(tab: Tab, model: Model, dataset: Dataset, table: pd.DataFrame) -> None:
    counts = table["prediction"].value_counts().to_dict()
    if score := describe_score(model.score(table, dataset)):
        st.markdown(score)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        names = {"": f"All {len(table):,}, the least certain first"} | {
            name: f"{name} ({count:,})" for name, count in counts.items()
        }
        only = setting(tab, st.selectbox, "Show", "predicted", "", options=list(names), format_func=names.get)
        st.download_button(
            "Download predictions",
            lambda: to_csv(table),
            "predictions.csv",
            icon=":material/download:",
            on_click="ignore",
        )
    rows = (table[table["prediction"] == only] if only else table).sort_values("confidence", na_position="first")
    styles, slot = class_styles(dataset, model.about["label"], counts), st.container()
    page = rows.iloc[list(paged(range(len(rows)), f"predicted-{only}", 24))]
    tiles = [
        Tile(
            id_,
            name,
            styles[name],
            "" if pd.isna(confidence) else f"{confidence:.0%}",
            note=f"Nearest support: {nearest}",
        )
        for id_, name, confidence, nearest in page[["id", "prediction", "confidence", "nearest_support"]].to_numpy()
    ]
    with slot:
        image_grid(dataset, tiles, key="predicted-images", size=90)
