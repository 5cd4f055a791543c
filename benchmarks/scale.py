"""Time and peak memory of whole commands, each in a new process."""

import subprocess
import sys

import numpy as np
from PIL import Image

from benchmarks.measuring import Rows, clustered, command, real, scratch
from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.store import clear_cache


def _row(title: str, *arguments: object) -> tuple[str, str, str, str]:
    took, peak = command(*arguments)
    return title, "", f"{took:.1f} s", f"{peak:.2f} GB"


def diagnostics() -> Rows:
    for encoder in ("resnet18", "resnet50"):
        data = [real("fruits-stem.zip"), "--encoder", encoder]
        command("encode", *data)
        yield _row(
            f"`diagnose`, cached fruits-stem, `{encoder}`", "diagnose", *data, "--label", "stem", "--against", "fruit"
        )
    path = clustered(50_000, 20)
    yield _row("`diagnose`, 50,000 × 512, with a second labelling", "diagnose", path, "--against", "site")
    yield _row("`diagnose`, 50,000 × 512, with clusters", "diagnose", path)


def images() -> Rows:
    generator = np.random.default_rng(0)
    for count in (10_000, 100_000):
        folder = scratch(f"images{count}")
        for name in range(100):
            (folder / str(name)).mkdir(parents=True)
            for number, pixels in enumerate(
                generator.integers(0, 50, (32, 32, 3)) + generator.integers(0, 200, (count // 100, 32, 32, 3))
            ):
                Image.fromarray(pixels.astype(np.uint8)).save(folder / str(name) / f"{number}.jpg")
        for verb in ("inspect", "encode", "compare", "diagnose"):
            yield _row(f"`{verb}`, {count:,} images", verb, folder, "--encoder", "pixels")


def million() -> Rows:
    yield _row("`compare`, 1,000,000 × 512 stored vectors (2.05 GB)", "compare", clustered(1_000_000, 100))


def many_episodes() -> Rows:
    took, peak = command("compare", clustered(2000, 20), "--methods", "protonet", "--episodes", 1_000_000)
    yield "`compare`, a million ProtoNet episodes", "", f"{took:.0f} s", f"{peak:.2f} GB"


def busy() -> Rows:
    """A first comparison, which encodes, while other programs keep the cores busy. Each thread gets an equal share."""
    path, times = real("miniimagenet-sample.zip"), []
    for others in (0, 1, 2):
        spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(others)]
        try:
            clear_cache(Settings.from_environment().cache_dir)
            times.append(command("compare", path)[0])
        finally:
            for process in spinning:
                process.kill()
        yield f"A first `compare`, {others} other programs", "", f"{times[-1]:.0f} s", f"{times[-1] / times[0]:.1f}×"
