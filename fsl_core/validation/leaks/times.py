"""Bursts of capture times, from EXIF or else from the file names."""

import re
from datetime import UTC, datetime

import numpy as np

from fsl_core.validation.leaks.runs import runs_in
from fsl_core.validation.leaks.search import Links, Search

# As cameras, phones and screenshots write it: 20240131_235959, 2024-01-31 at 23.59.59, 2024-01-31T23:59:59.
_MOMENT = re.compile(r"((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)")


def find(search: Search) -> Links:
    """Link bursts. Each folder may be another camera's, so times are tried folder by folder, and then together."""
    times = np.array([_time_in(id_) for id_ in search.dataset.ids])
    if search.traces is not None:
        times = np.where(np.isnan(search.traces["time"]), times, search.traces["time"])
    folders = [id_.rpartition("/")[0] for id_ in search.dataset.ids]
    pairs = max(runs_in(search, times, folders), runs_in(search, times, [""] * len(times)), key=len)
    return Links(search.rows[pairs], "were taken one after another, and look alike")


def _time_in(name: str) -> float:
    """The time that a name spells, in seconds, or NaN."""
    if not (found := _MOMENT.search(name)):
        return np.nan
    try:
        return datetime.strptime(" ".join(found.groups()), "%Y %m %d %H %M %S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return np.nan
