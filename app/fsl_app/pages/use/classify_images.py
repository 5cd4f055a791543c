"""All of a run's images in a grid, with the evidence for each prediction."""

from functools import partial

import pandas as pd
import streamlit as st
from msgspec.structs import replace

from fsl_app.pages.use.classify_run import Run
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import field, select
from fsl_app.widgets.detail import picture, show_heat
from fsl_app.widgets.display import control_row, download, safe
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.notices import show_errors
from fsl_core.base.errors import Unavailable
from fsl_core.base.progress import silent
from fsl_core.classifier.heat.heat_map import check_images, model_heat
from fsl_core.classifier.predictions import ACCEPT, DECISION, DEFECT_SCORE, VERDICT
from fsl_core.methods.registry import method_title
from fsl_core.reports.kinds.predict import HEAT_MAPS
from fsl_core.workspace.batches import latest_run

_PAGE = 30
_KEYS = 9


def show_images(tab: Tab, run: Run) -> None:
    """Draw a page of the images, the least certain first. No correction moves one from under the mouse."""
    batch = run.batch
    with control_row():
        classes = [name for name in batch.classes if name in batch.answers.values()]
        slot = field(tab.work.classify, "shown")
        only = select(
            "Predicted as", slot, classes, empty="All predicted classes", label_visibility="collapsed", width=220
        )
        keys = {name: partial(run.label, name) for name in batch.classes[:_KEYS]}
        st.caption(" · ".join(f"**{number}** {safe(name)}" for number, name in enumerate(keys, 1)), width="stretch")
        _all_heat_maps(tab, run)
    above, rows = st.container(), batch.predictions.set_index("id")
    page = paged([id_ for id_, name in batch.answers.items() if only in ("", name)], f"predicted-{only}", _PAGE)
    with above:
        tiles = [_tile(run, id_, rows.loc[id_]) for id_ in page]
        image_grid(run.dataset, tiles, key="predicted-images", size=112, details=run.dataset.has_images, keys=keys)
    if tab.transient.detail in batch.answers:
        _detail(tab, run, tab.transient.detail)


def _tile(run: Run, id_: str, row: pd.Series) -> Tile:
    note = f"Nearest training image: {row['nearest_support']}"
    if label := run.batch.labels.get(id_):
        return Tile(id_, label, run.styles[label], "✓", note=note)
    answer = run.batch.answers[id_]
    caption = (answer or row["prediction"]) + ("" if row[DECISION] == ACCEPT else "?")
    if VERDICT in row:
        badge = f"{row[VERDICT]} {row[DEFECT_SCORE]:z.2f}"
        return Tile(id_, caption, run.styles[answer], badge, note=note, passes=row[VERDICT] == "pass")
    badge = "" if pd.isna(row["confidence"]) else f"{row['confidence']:.0%}"
    return Tile(id_, caption, run.styles[answer], badge, note=note)


def _all_heat_maps(tab: Tab, run: Run) -> None:
    try:
        check_images(run.dataset)
    except Unavailable:
        return
    request = jobs.request_for(tab, run.dataset, replace(run.spec, heat_maps=True))
    job = latest_run(request, tab.settings)
    if job and jobs.finished(tab, job):
        download("Download heat maps", (job.folder / HEAT_MAPS).read_bytes, HEAT_MAPS)
    if job is None or (job.status().state == "done" and job.file.request.inputs != request.inputs):
        label = "Draw them for the later images too" if job else "Draw all heat maps"
        st.button(label, on_click=tab.guarded(jobs.start), args=[tab, request])


def _detail(tab: Tab, run: Run, id_: str) -> None:
    """The detail view of one prediction. Its data need not be the open data, nor its encoder the chosen one."""
    model, dataset = run.model, run.dataset

    @st.dialog("Prediction", width="large", on_dismiss=lambda: tab.show_detail(None))
    def dialog() -> None:
        left, right = st.columns(2)
        with left:
            picture(dataset, id_, 340)
            st.caption(safe(id_))
        with right, show_errors():
            st.markdown(f"Predicted: **{safe(run.batch.answers[id_] or 'no class')}**")
            with st.spinner("Encoding"):
                image = model.embed(dataset.take(dataset.rows([id_])), None, tab.settings, silent)
            whose = f"The prediction is that of the saved {method_title(model.info.method)} classifier."
            show_heat(partial(model_heat, model, image, 0), image, whose, "predicted")

    dialog()
