"""The open data and its embeddings, loaded once and shared between runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.memo import Memo
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.grid import Tile, image_grid
from fsl_app.widgets.text import safe
from fsl_core.data.dataset import Dataset
from fsl_core.data.opening import open_data
from fsl_core.embeddings.embed import STORED, Embeddings, embed, uncached
from fsl_core.encoders.names import load_encoder
from fsl_core.errors import Offline
from fsl_core.progress import Clock, Progress
from fsl_core.storage import fingerprint
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.labels import LabelEdits

_DATASETS: Memo[Dataset] = Memo(4)
_EDITED: Memo[Dataset] = Memo(4)
_EMBEDDINGS: Memo[Embeddings] = Memo(4)
_IN_PLACE = 48  # images that are encoded without a worker


@contextmanager
def progress_bar() -> Iterator[Progress]:
    slot, clock = st.empty(), Clock()

    def show(stage: str, done: int, total: int) -> None:
        slot.progress(done / max(total, 1), safe(clock.describe(stage, done, total)))

    yield show
    slot.empty()


def read(tab: Tab, origin: dict[str, Any]) -> Dataset:
    """A folder is listed again for each tab; a file only when it has changed."""
    files = [Path(origin[key]) for key in ("data", "table") if origin[key]]
    stamps = [
        path.stat().st_mtime_ns if path.suffix.lower() in (".zip", ".npz", ".npy") and path.exists() else tab.opened
        for path in files
    ]
    with progress_bar() as progress:
        return _DATASETS.get(fingerprint(origin, stamps), lambda: open_data(**origin, progress=progress))


def dataset_of(tab: Tab) -> Dataset:
    """With the labels that were edited in the app."""
    plain = read(tab, tab.origin)
    edits = LabelEdits(plain).current()
    return _EDITED.get((plain, fingerprint(edits)), lambda: plain.edited(edits))


def encoder_of(tab: Tab, dataset: Dataset) -> str:
    return STORED if dataset.source is None else tab.encoder


def embeddings_of(tab: Tab) -> Embeddings:
    """Stops the page, with a progress bar, until the images are encoded."""
    dataset = dataset_of(tab)
    name = encoder_of(tab, dataset)
    key = (dataset.identity, name, name != STORED and _weights(tab, name))
    if (found := _EMBEDDINGS.find(key)) is None:
        if uncached(dataset, name, LAUNCH.device) > _IN_PLACE:
            _wait_for_worker(tab, dataset, name)
        found = _EMBEDDINGS.get(key, lambda: embed(dataset, name, device=LAUNCH.device))
    if len(found.dataset) < len(dataset):
        st.warning(f"{len(dataset) - len(found.dataset)} images could not be decoded, and are left out.")
        dataset = dataset.take(dataset.rows(found.dataset.ids))
    return replace(found, dataset=dataset)


def _weights(tab: Tab, name: str) -> str:
    try:
        with st.spinner(f"Fetching {safe(name)}"):
            return load_encoder(name).identity
    except Offline as error:
        st.warning(safe(error))
        st.button("Use pixels", type="primary", on_click=tab.top.update, kwargs={"encoder": "pixels"})
        st.stop()


def _wait_for_worker(tab: Tab, dataset: Dataset, name: str) -> None:
    job = Job.of("encode", dataset.identity, name)
    started = tab.passing.setdefault("encoding", set())
    if job not in started:
        started.add(job)
        jobs.start(job, dataset, {"encoder": name})
    if not jobs.finished(job):
        st.caption("Each image is encoded once and then cached. This goes on if you close the tab.")
        image_grid(dataset, [Tile(id_) for id_ in dataset.ids[:: max(len(dataset) // 36, 1)][:36]], key="waiting")
        st.stop()
