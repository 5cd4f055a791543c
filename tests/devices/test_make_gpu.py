"""`make gpu`, in a process that has only the libraries that it names. The GPU is the pretend one."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.gpu import LIBRARIES

ROOT = Path(__file__).parents[2]
ON_A_PRETEND_GPU = """
import socket
import torchvision  # its import inspects the functions that are about to be replaced
from tests.devices.pretend import pretending
from benchmarks import devices

def offline(*_):
    raise SystemExit("It used the network.")

socket.getaddrinfo = socket.socket.connect = offline
vars(devices).update(CLASSES=8, IMAGES=40, SIDE=28, VECTORS=400, EPISODES=dict.fromkeys(devices.EPISODES, 4))
devices.TRAINING.update(steps=2, size=16, ways=2, shots=1, queries=1)
with pretending("cuda"):
    sys.exit(gpu.main())
"""


def other_modules():
    """The installed modules that are neither the project's, nor of `LIBRARIES` or of what those require."""
    needed, pending = {"fewshot-explorer"}, list(LIBRARIES)
    while pending:
        if (name := canonicalize_name(pending.pop())) not in needed:
            needed.add(name)
            requirements = map(Requirement, metadata.requires(name) or [])
            pending += [each.name for each in requirements if not each.marker or each.marker.evaluate({"extra": ""})]
    owners = metadata.packages_distributions()
    others = {module for module, names in owners.items() if needed.isdisjoint(map(canonicalize_name, names))}
    # scikit-learn does without pyarrow, but not with None in its place.
    return others - {"tests", "benchmarks", "pyarrow", *sys.stdlib_module_names}


def run(program, hidden):
    """A module that is None in `sys.modules` cannot be imported or found."""
    start = f"import sys\nsys.modules.update(dict.fromkeys({sorted(hidden)}))\nfrom benchmarks import gpu\n"
    variables = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", start + program]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, encoding="utf-8")


def test_it_names_all_missing_libraries_at_once():
    done = run("gpu.main()", {"msgspec", "sklearn"})
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.endswith("lacks scikit-learn, msgspec.\n")


@pytest.mark.long
def test_without_a_gpu_it_says_so_and_fails():
    done = run("gpu.main()", other_modules())
    assert (done.returncode, done.stdout) == (1, "")
    assert "finds no usable CUDA GPU" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_the_tests_and_every_row_run_without_other_libraries_or_the_network():
    hidden = other_modules()
    assert {"streamlit", "playwright", "umap", "xdist", "hypothesis", "transformers", "plotly"} <= hidden
    done = run(ON_A_PRETEND_GPU, hidden)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The GPU tests passed" in done.stdout and "skipped" not in done.stdout
    rows = [done.stdout.count(words) for words in ("| Encode", " episodes of ", "| `assess`", "| Train")]
    assert rows == [2, 3, 1, 1]
