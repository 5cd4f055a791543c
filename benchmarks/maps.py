"""UMAP in a new process: with nothing compiled, and again."""

import os
from unittest import mock

from benchmarks.measuring import Rows, clustered, command, scratch

_MAP = (
    "from fsl_core import embed, open_data; from fsl_core.geometry.projection import *; "
    "project(embed(open_data({!r})).tensor(), ProjectionSpec())"
)


def umap() -> Rows:
    code = _MAP.format(str(clustered(10_000, 20)))
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch("numba"))):
        for title in ("A first UMAP of 10,000 × 512, with nothing compiled", "A later one"):
            took, peak = command("-c", code)
            yield title, "", f"{took:.0f} s", f"{peak:.2f} GB"
        took, peak = command("-c", _MAP.format(str(clustered(100_000, 20))))
        yield "A later one of 100,000 × 512", "", f"{took:.0f} s", f"{peak:.2f} GB"
