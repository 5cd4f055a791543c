"""Timing, and the inputs that several benchmarks share."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import torch

Rows = Iterator[tuple[str, str, str, str]]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(
    name: str, baseline: Callable[[], object], ours: Callable[[], object], note: str = "", rounds: int = 3
) -> tuple[str, str, str, str]:
    """A row that says how much faster ours is."""
    slow, fast = _medians(baseline, ours, rounds)
    return name, f"{slow:.3g} s", f"{fast:.3g} s", f"{slow / fast:.1f}×{note}"


def cost(name: str, baseline: Callable[[], object], ours: Callable[[], object]) -> tuple[str, str, str, str]:
    """A row that says how much longer ours takes."""
    unit, took = _medians(baseline, ours, 3)
    return name, f"{unit:.3g} s", f"{took:.3g} s", f"{took / unit:.1f}× the baseline's time"


def _medians(baseline: Callable[[], object], ours: Callable[[], object], rounds: int) -> Iterator[float]:
    """The median seconds of each, from rounds that alternate, so that both meet the same noise."""
    return map(statistics.median, zip(*((seconds(baseline), seconds(ours)) for _ in range(rounds)), strict=True))


def command(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak memory in GB of `fewshot ARGUMENTS`. A small parent measures, since a child's peak
    starts from its parent's size."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    program = [] if arguments[0] == "-c" else ["-m", "fsl_core.cli"]
    peak = subprocess.check_output([sys.executable, "-c", parent, sys.executable, *program, *map(str, arguments)])
    return time.perf_counter() - start, int(peak) / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


@contextmanager
def empty_home() -> Iterator[None]:
    """Within the block, nothing is cached yet."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, FEWSHOT_HOME=home):
        yield


def real(name: str) -> Path:
    if "FEWSHOT_TEST_DATA" not in os.environ:
        sys.exit(f"This row needs {name}. Set FEWSHOT_TEST_DATA to the folder that holds it.")
    return Path(os.environ["FEWSHOT_TEST_DATA"]).absolute() / name


def scratch(name: str) -> Path:
    """A path in the folder that is deleted when the row ends."""
    return Path(os.environ["BENCHMARK_SCRATCH"]) / name


def clustered(count: int, classes: int) -> Path:
    """An .npz of 512-d vectors with overlapping classes, and a `site` that cuts across them."""
    generator = np.random.default_rng(0)
    label, site = np.arange(count) % classes, generator.integers(8, size=count)
    vectors = generator.standard_normal((count, 512), dtype=np.float32)
    for codes, size in ((label, 0.25), (site, 0.4)):
        vectors += size * generator.standard_normal((codes.max() + 1, 512), dtype=np.float32)[codes]
    np.savez(path := scratch(f"{count}.npz"), embeddings=vectors, label=label, site=site)
    return path
