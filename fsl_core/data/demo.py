"""The embedded data set: synthetic fruit on a turntable, labelled by type and by whether the stem faces the camera."""

from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock

from fsl_core.base.progress import Progress
from fsl_core.base.storage import write_bytes
from fsl_core.data.pixels.images import jpeg
from fsl_core.data.render import FRUITS, render

_FRAMES = 50


def rendered(cache_dir: Path, progress: Progress) -> Path:
    """The demo's folder, drawn on first use. Its table is written last, so the table proves it whole."""
    folder = cache_dir / "demo" / "1"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "metadata.csv").exists():
            lines = ["file_name,stem,fruit"]
            for name, frame in product(FRUITS, range(_FRAMES)):
                progress("Rendering the demo", len(lines), len(FRUITS) * _FRAMES)
                lines.append(_draw(folder, name, frame))
            write_bytes(folder / "metadata.csv", "\n".join(lines).encode())
    return folder


def _draw(folder: Path, name: str, frame: int) -> str:
    """Write one frame of one fruit, and return its line of the table."""
    generator, facing = np.random.default_rng([list(FRUITS).index(name), frame]), frame % 2 == 0
    tilt = generator.uniform(0, 42) if facing else generator.uniform(88, 135)
    write_bytes(folder / name / f"{frame:02d}.jpg", jpeg(render(FRUITS[name], np.radians(tilt), generator)))
    return f"{name}/{frame:02d}.jpg,{'stem' if facing else 'no-stem'},{name}"
