"""The export of a classifier as an ONNX file, with the program that runs it."""

from functools import partial
from pathlib import Path

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.display import download, safe
from fsl_core.base.errors import UserError
from fsl_core.classifier.model import Model
from fsl_core.classifier.onnx.export import check_exportable, notes_for
from fsl_core.classifier.onnx.sample import sample_name, sample_program
from fsl_core.data.dataset import Dataset
from fsl_core.specs.request import ExportSpec, PredictionSpec
from fsl_core.workspace.jobs import Job


def offer_export(tab: Tab, model: Model, spec: PredictionSpec) -> None:
    """Draw the button that exports a classifier with the settings of `spec`, and then the file and its program."""
    try:
        check_exportable(model.info)
        request = jobs.request_for(tab, Dataset.empty(), ExportSpec(spec.model, None, spec.precision, spec.unknown))
    except UserError as reason:
        st.button("Export to ONNX", disabled=True, help=safe(reason))
        return
    job = Job.of(request, tab.settings)
    if job.status().state == "new":
        why = "One file that runs without torch. It is checked against this classifier."
        st.button("Export to ONNX", on_click=tab.guarded(jobs.run), args=[tab, request], help=why)
    elif jobs.finished(tab, job):
        name = Path(spec.model).with_suffix(".onnx").name
        program = partial(sample_program, model.info, name)
        why = "Python that reads images as this classifier does. Keep it in the ONNX file's folder."
        with st.container(horizontal=True, width="content"):
            download("Download ONNX", job.result, name)
            download("Sample program", program, sample_name(name), help=why)
        if notes := " ".join(notes_for(model.info, spec.precision)):
            st.caption(safe(notes))
