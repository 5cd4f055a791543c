"""A first UMAP in a new process with nothing compiled, against umap-learn's defaults."""

import os
from unittest import mock

import numpy as np
from sklearn.manifold import trustworthiness

from benchmarks.measuring import Rows, command, real, scratch
from fsl_core import embed, open_data

_THEIRS = "import umap; points = umap.UMAP().fit_transform(vectors)"
_OURS = (
    "import torch; from fsl_core.device import pick_device; from fsl_core.geometry.layout import *; "
    "points = project(torch.from_numpy(vectors).to(pick_device()), Projection()).points"
)


def first_umap() -> Rows:
    vectors = embed(open_data(real("cifar-fs.zip"))).vectors
    np.save(source := scratch("vectors.npy"), vectors)

    def run(code: str) -> tuple[float, float]:
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch("numba"))):
            took, _ = command(
                "-c",
                f"import numpy as np; vectors = np.load({str(source)!r}); {code}; "
                f"np.save({str(scratch('points'))!r}, points)",
            )
        return took, trustworthiness(vectors, np.load(scratch("points.npy")), n_neighbors=15)

    slow, their_trust = run(_THEIRS)
    fast, trust = run(_OURS)
    result = f"{slow / fast:.1f}×; trustworthiness {trust:.3f} against {their_trust:.3f}"
    yield "First UMAP of 10,000 × 512", f"{slow:.0f} s", f"{fast:.1f} s", result
