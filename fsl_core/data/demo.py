"""The embedded data set: synthetic fruit on a turntable, labelled by type and by whether the stem faces the camera."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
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
            frames, lines = list(product(FRUITS, range(_FRAMES))), ["file_name,stem,fruit"]
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:
                for line in threads.map(partial(_draw, folder), frames):
                    progress("Rendering the demo", len(lines), len(frames))
                    lines.append(line)
            write_bytes(folder / "metadata.csv", "\n".join(lines).encode())
    return folder


def _draw(folder: Path, which: tuple[str, int]) -> str:
    """Write one frame of one fruit, and return its line of the table."""
    name, frame = which
    generator, facing = np.random.default_rng([list(FRUITS).index(name), frame]), frame % 2 == 0
    tilt = generator.uniform(0, 42) if facing else generator.uniform(88, 135)
    write_bytes(folder / name / f"{frame:02d}.jpg", jpeg(render(FRUITS[name], np.radians(tilt), generator)))
    return f"{name}/{frame:02d}.jpg,{'stem' if facing else 'no-stem'},{name}"
