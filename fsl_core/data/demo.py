"""The embedded data set: synthetic fruit on a turntable, labelled by type and by whether the stem faces the camera."""

from pathlib import Path

import numpy as np
from filelock import FileLock

from fsl_core.data.images import jpeg
from fsl_core.data.render import FRUITS, render
from fsl_core.progress import Progress
from fsl_core.storage import cache_dir, write_bytes

_FRAMES = 50


def rendered(progress: Progress) -> Path:
    """The demo's folder, drawn on first use. Its table is written last, so the table proves it whole."""
    folder = cache_dir() / "demo" / "1"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "metadata.csv").exists():
            generator = np.random.default_rng(0)
            lines = ["file_name,stem,fruit"]
            for name, fruit in FRUITS.items():
                for frame in range(_FRAMES):
                    progress("Rendering the demo", len(lines), _FRAMES * len(FRUITS))
                    facing = frame % 2 == 0
                    tilt = generator.uniform(0, 42) if facing else generator.uniform(88, 135)
                    write_bytes(folder / name / f"{frame:02d}.jpg", jpeg(render(fruit, np.radians(tilt), generator)))
                    lines.append(f"{name}/{frame:02d}.jpg,{'stem' if facing else 'no-stem'},{name}")
            write_bytes(folder / "metadata.csv", "\n".join(lines).encode())
    return folder
