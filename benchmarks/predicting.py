"""`predict` on large folders: its time, peak memory and growth of the cache, and a run that is killed and resumed."""

import io
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measuring import Rows, command, scratch
from fsl_core.base.scratch import SCRATCH
from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.embed import _CHUNK_ROWS
from fsl_core.encoders.embeddings.store import cache_usage, clear_cache

_SIDE, _CLASSES, _FILES_IN_FOLDER = 8, 5, 10_000
_ALL_AT_ONCE = (
    "from fsl_core import embed, load_model, open_data; "
    "load_model({!r}).predict_embedded(embed(open_data({!r}), 'pixels')).to_csv({!r})"
)


def _write_images(folder: Path, count: int, seed: int, labelled: bool = False) -> Path:
    """Different tiny BMP files: noise on the pattern of a class."""
    Image.new("RGB", (_SIDE, _SIDE)).save(blank := io.BytesIO(), "BMP")
    size = 3 * _SIDE**2
    header, patterns = blank.getvalue()[:-size], np.random.default_rng(0).integers(0, 150, (_CLASSES, size), np.uint8)
    for number, noise in enumerate(np.random.default_rng(seed).integers(0, 100, (count, size), np.uint8)):
        place = folder / (f"class{number % _CLASSES}" if labelled else f"day{number // _FILES_IN_FOLDER}")
        if labelled or number % _FILES_IN_FOLDER == 0:
            place.mkdir(parents=True, exist_ok=True)
        (place / f"{number:06d}.bmp").write_bytes(header + (patterns[number % _CLASSES] + noise).tobytes())
    return folder


def _measured(*arguments: object) -> tuple[float, float, str]:
    """The seconds and the peak GB of a command that starts with an empty cache, and all its figures as text."""
    clear_cache(cache_dir := Settings.from_environment().cache_dir)
    took, peak = command(*arguments)
    return took, peak, f"{took:.1f} s, {peak:.2f} GB, cache +{sum(cache_usage(cache_dir).values()) / 1e6:.0f} MB"


def _killed_and_resumed(model: Path, folder: Path, count: int, expected: Path) -> tuple[str, str]:
    """Kill a run once half of its chunks are finished, and start it again."""
    out, folders = scratch("resumed.csv"), Settings.from_environment().cache_dir / SCRATCH
    arguments = [sys.executable, "-m", "fsl_core.cli", "predict", model, folder, "--out", out, "--device=cpu", "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(folders.glob("*/chunks-*/[!.]*"))) < count / _CHUNK_ROWS / 2:
            time.sleep(0.05)
        process.kill()
    if out.exists():
        sys.exit("The run ended before it could be killed.")
    start = time.perf_counter()
    answer = json.loads(subprocess.check_output(arguments, stderr=subprocess.DEVNULL))
    took, same = time.perf_counter() - start, out.read_bytes() == expected.read_bytes()
    left = len(list(folders.glob("*")))
    outcome = f"{answer['resumed']:,} not classified again; {'the same' if same else 'ANOTHER'} file; {left} left over"
    return f"{took:.1f} s", outcome


def large_folders(counts: Sequence[int] = (20_000, 200_000)) -> Rows:
    """The baseline encodes the smaller folder whole, and then classifies it. The larger would need gigabytes."""
    model, (small, large) = scratch("model.safetensors"), counts
    training = _write_images(scratch("training"), 20 * _CLASSES, seed=1, labelled=True)
    command("fit", training, "--encoder", "pixels", "--method", "protonet", "--out", model)
    folders = {count: _write_images(scratch(f"images{count}"), count, seed=count) for count in counts}
    outs = {count: scratch(f"{count}.csv") for count in counts}

    def predict(count: int) -> tuple[float, float, str]:
        return _measured("predict", model, folders[count], "--out", outs[count], "--device=cpu")

    baseline = _measured("-c", _ALL_AT_ONCE.format(str(model), str(folders[small]), str(scratch("baseline.csv"))))[2]
    took, first_peak, figures = predict(small)
    yield (
        f"`predict`, {small:,} tiny images",
        f"All at once: {baseline}",
        figures,
        f"{small / took:,.0f} images a second",
    )
    again, outcome = _killed_and_resumed(model, folders[small], small, outs[small])
    yield f"`predict`, {small:,} tiny images, after a kill half-way", f"Afresh: {took:.1f} s", again, outcome
    took, peak, figures = predict(large)
    growth = f"{1e9 * (peak - first_peak) / (large - small):,.0f} bytes of memory for each further image"
    yield f"`predict`, {large:,} tiny images", "", figures, f"{large / took:,.0f} images a second; {growth}"
