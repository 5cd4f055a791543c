"""A saved classifier's own controls: what it is, its file, its name and its export; and adding one from a file."""

from functools import partial
from pathlib import Path

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.display import control_row, download, safe
from fsl_app.widgets.keeping import rename_or_delete
from fsl_app.widgets.onnx_export import offer_export
from fsl_app.widgets.opening import browse
from fsl_core.base.errors import listing
from fsl_core.base.storage import file_stamp, fingerprint
from fsl_core.classifier.model import Model, load_model
from fsl_core.encoders.names import short_name
from fsl_core.specs.request import PredictionSpec
from fsl_core.workspace.library import add_model, delete, renamed
from fsl_core.workspace.uploads import keep

_SUFFIX = ".safetensors"


def show_classifier(tab: Tab, spec: PredictionSpec, expanded: bool) -> None:
    """Draw the panel. A file that cannot be opened can still be renamed or deleted."""
    state, path = tab.work.classify, Path(spec.model)

    def rename(new: str) -> None:
        state.model = renamed(path, new, tab.settings).stem
        names = {path.stem: state.model}
        state.earlier = {names.get(late, late): names.get(early, early) for late, early in state.earlier.items()}

    with st.expander("This classifier: download, rename or export it", expanded):
        about, row = st.container(), control_row()
        with row:
            download("Download", path.read_bytes, path.name, key="model-file")
            key = f"model-{fingerprint(path, file_stamp(path))}"
            rename_or_delete(tab, key, path.stem, rename, partial(delete, path))
        model = load_model(path)
        with about:
            _describe(model)
        with row:
            offer_export(tab, model, spec)


def _describe(model: Model) -> None:
    info = model.info
    encoders = listing(short_name(encoder.name) for encoder in info.encoders)
    st.markdown(safe(model.describe()))
    caution = "If you chose its support by watching an episode's accuracy, judge it again on other images."
    is_assessed = info.expected or info.defects or info.reviewed
    st.caption(safe(f"Classes: {listing(info.classes, 20)}. Encoded by {encoders}. {'' if is_assessed else caution}"))


def add_classifier(tab: Tab) -> None:
    """Draw the ways to take a classifier's file into the library: by browsing to it, and by uploading it."""

    def add(path: Path) -> None:
        tab.work.classify.model = add_model(load_model(path), path.stem, tab.settings).stem

    def choose(chosen: str) -> None:
        st.session_state["model-turn"] = turn + 1
        if (path := tab.settings.permitted(chosen)).is_dir():
            st.session_state["model-folder"] = chosen
        else:
            add(path)

    def upload() -> None:
        st.session_state["model-turn"] = turn + 1
        if file := st.session_state[f"model-upload-{turn}"]:
            add(keep([(file.name, file.getvalue())], tab.settings)[0])

    turn = st.session_state.get("model-turn", 0)  # new widgets after each choice, which are empty again
    with st.expander("Add a saved classifier"):
        st.file_uploader(f"A classifier's {_SUFFIX} file", key=f"model-upload-{turn}", on_change=tab.guarded(upload))
        browse(tab, st.session_state.get("model-folder", ""), f"browse-model-{turn}", tab.guarded(choose), _SUFFIX)
