"""The Classify page: a saved classifier's predictions for new images, up to their review and their sorted copies."""

from pathlib import Path

import streamlit as st

from fsl_app.loading import dataset_of
from fsl_app.pages.use.classify_library import add_classifier, show_classifier
from fsl_app.pages.use.classify_making import make_by_hand, save_when_fitted
from fsl_app.pages.use.classify_results import show_results
from fsl_app.pages.use.classify_run import Run
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import no_classifier_yet
from fsl_app.widgets.controls import field, number, panel, select, setting
from fsl_app.widgets.display import control_row, typed_path
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.opening import browse
from fsl_core.base.errors import UserError
from fsl_core.classifier.inputs import data_for
from fsl_core.classifier.model import load_model
from fsl_core.specs.data import DataSpec
from fsl_core.specs.defaults import PRECISION
from fsl_core.specs.request import PredictionSpec
from fsl_core.workspace.batches import latest_run, was_predicted
from fsl_core.workspace.library import saved_models
from fsl_core.workspace.uploads import keep_data


def show(tab: Tab) -> None:
    """Draw the choice of a classifier and of images, the result, and then what is folded away."""
    bar, fitting, result, kept = st.container(), st.container(), st.container(), st.container()
    state = tab.work.classify
    with st.container():
        make_by_hand(tab)
        add_classifier(tab)
    with fitting:
        save_when_fitted(tab)
    if not (models := saved_models(tab.settings)):
        with bar:
            no_classifier_yet("You can also make one by hand below, or add one from a file.")
        return
    with bar, control_row():
        path = models[select("Classifier", field(state, "model"), models, width=230)]
        state.model = path.stem  # a classifier that another tab saves must not take its place
        asked, spec = _pick_images(tab), _pick_settings(tab, path)
        is_known = was_predicted(asked, tab.settings)
        # The key keeps a click that also leaves the path's box, and so changes the button's look.
        pressed = st.button("Predict", "predict", type="secondary" if is_known else "primary", on_click=tab.reread)
    pressed, tab.transient.run_prediction = pressed or tab.transient.run_prediction, False
    has_result = False
    with result, show_errors(asked):
        if pressed or is_known:  # else nothing is read: the open data may be gone, and browsing passes large folders
            has_result = _predict(tab, asked, spec, pressed)
    with kept, show_errors():
        show_classifier(tab, spec, expanded=not has_result)


def _pick_images(tab: Tab) -> DataSpec:
    """Draw the ways to name the images: by typing, by browsing and by uploading. With none, they are the open data."""
    slot = field(tab.work.classify, "data")
    hint = f"A folder or a zip. Empty: the open data, {tab.data.title}"
    typed = typed_path(setting(st.text_input, "Images to classify", slot, "", placeholder=hint))
    with st.popover("Browse", icon=":material/folder_open:"), st.container(width=460):
        browse(tab, typed, "browse-batch", slot.store)
    with st.popover("Upload", icon=":material/upload:"), st.container(width=460):
        folder = st.toggle("A whole folder")
        files = st.file_uploader(
            "Images or an archive", accept_multiple_files="directory" if folder else True, key="batch-files"
        )
        upload = tab.guarded(_keep_upload)
        st.button("Classify the upload", type="primary", disabled=not files, on_click=upload, args=[tab])
    return DataSpec(typed) if typed else tab.data


def _keep_upload(tab: Tab) -> None:
    upload = keep_data([(file.name, file.getvalue()) for file in st.session_state["batch-files"]], tab.settings)
    if upload.data is None:
        raise UserError("The upload holds no images. Upload images, an archive or a file of vectors.")
    tab.work.classify.data, tab.transient.run_prediction = upload.data, True


def _pick_settings(tab: Tab, model: Path) -> PredictionSpec:
    state = tab.work.classify
    with panel(st.popover, "Settings", "predicting", ["precision"], icon=":material/tune:"), st.container(width=360):
        label = "Accepted predictions must be right (precision, %)"
        percent = number(label, field(state, "precision"), 100 * PRECISION, 0.0, 99.9, step=1.0)
        st.caption("The others are left for review. At 0, only images unlike the training images are.")
        unknown = setting(st.toggle, "Allow unknown", field(state, "unknown"), False)
        st.caption("Gives no class at all to an image that is far from every class.")
    return PredictionSpec(str(model), unknown, precision=round(percent / 100, 6))


def _predict(tab: Tab, asked: DataSpec, spec: PredictionSpec, pressed: bool) -> bool:
    """Start the job if that is asked for, and draw the latest one. Returns whether it has a result."""
    model = load_model(spec.model)
    dataset = data_for(model.info, asked, lambda data: dataset_of(tab, data))
    request = jobs.request_for(tab, dataset, spec)
    job = latest_run(request, tab.settings)
    if pressed and not (job and job.status().state == "done" and not Run.of(tab, model, dataset, spec, job).missing):
        job = jobs.start(tab, request)
    if job is None or not jobs.finished(tab, job):
        return job is not None
    show_results(tab, Run.of(tab, model, dataset, spec, job))
    return True
