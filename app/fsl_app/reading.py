"""Data as it is on the disk now. It is opened once, and shared between runs and tabs. This needs no torch."""

import threading
import time

import streamlit as st
from cachetools import LRUCache, cached

from fsl_app.state import Tab
from fsl_app.widgets.display import safe
from fsl_core.base.progress import Clock, Progress
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data.browsing import DataStamp, data_stamp
from fsl_core.data.dataset import Dataset
from fsl_core.data.opening import open_dataset
from fsl_core.specs.data import DataSpec
from fsl_core.workspace.identities import DatasetIdentity, identify

_ALWAYS_LISTED = 5000  # files: listing so many on every run goes unnoticed
_FILES_A_SECOND = 1000  # more are listed again only at this rate, which costs about 2% of the time, and by actions
_CACHE_SIZE = 4  # data sets in memory


def read(tab: Tab, spec: DataSpec) -> tuple[Dataset, DatasetIdentity]:
    """The data without the app's label edits, opened again whenever one of its files has changed."""
    stamp, listed = tab.stamps.get((spec.data, spec.table), (None, 0.0))
    if stamp is None or stamp.files <= _ALWAYS_LISTED or time.monotonic() - listed > stamp.files / _FILES_A_SECOND:
        stamp = data_stamp(spec, tab.settings)
        tab.stamps[spec.data, spec.table] = stamp, time.monotonic()
    bar, clock = st.empty(), Clock()

    def show_progress(stage: str, done: int, total: int) -> None:
        bar.progress(done / max(total, 1), safe(clock.describe(stage, done, total)))

    opened = _opened(spec, stamp, tab.settings, show_progress)
    bar.empty()
    return opened


@cached(LRUCache(_CACHE_SIZE), lambda spec, stamp, settings, _: (fingerprint(spec), stamp, settings), threading.Lock())
def _opened(
    spec: DataSpec, stamp: DataStamp, settings: Settings, progress: Progress
) -> tuple[Dataset, DatasetIdentity]:
    dataset = open_dataset(spec, settings, progress)
    return dataset, identify(dataset, settings)
