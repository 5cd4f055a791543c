"""UMAP in a new process, given our exact neighbours, against umap-learn's own neighbour search."""

import os
from unittest import mock

import numpy as np
from sklearn.manifold import trustworthiness

from benchmarks.measuring import Rows, command, real, scratch
from fsl_core import embed, open_data

_THEIRS = "import umap; points = umap.UMAP().fit_transform(vectors)"
_OURS = (
    "import torch; from fsl_core.geometry.projection import *; "
    "points = project(torch.from_numpy(vectors), ProjectionSpec()).points"
)


def umap() -> Rows:
    vectors = embed(open_data(real("cifar-fs.zip"))).vectors
    np.save(source := scratch("vectors.npy"), vectors)

    def run(code: str, compiled_in: str) -> tuple[float, float]:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch(compiled_in))):
            took, _ = command(
                "-c",
                f"import numpy as np; vectors = np.load({str(source)!r}); {code}; "
                f"np.save({str(scratch('points'))!r}, points)",
            )
        return took, trustworthiness(vectors, np.load(scratch("points.npy")), n_neighbors=15)

    for title in ("A first UMAP of 10,000 × 512, with nothing compiled", "A later one"):
        slow, their_trust = run(_THEIRS, "theirs")
        fast, trust = run(_OURS, "ours")
        result = f"{slow / fast:.1f}×; trustworthiness {trust:.3f} against {their_trust:.3f}"
        yield title, f"{slow:.0f} s", f"{fast:.1f} s", result
