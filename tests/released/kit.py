"""The data, and the comparison with the release's answers, that the tests of this folder share."""

import csv
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

SAVED = Path(__file__).parent / "saved"
V1 = Path(__file__).parents[1] / "formats" / "v1"
CHECKPOINTS = V1 / "work" / "checkpoints"
ENCODER = CHECKPOINTS / "encoder.safetensors"
PARTS = SAVED / "parts.npz"  # 9 overlapping classes of 20 vectors of 8 numbers; `label`, `site`, `split` and `role`
BIASED = SAVED / "biased.npz"  # the task `state`, drowned by `camera`

KINDS = {"<text>": str, "<number>": int | float, "<list>": list, "<object>": dict, "<anything>": object}
ACCURACIES = ("accuracy", "accuracy_ungrouped", "difference", "ci95_episodes", "ci_episodes")
ACCURACY_TOLERANCE = 0.003  # what `fewshot replay` allows


@cache
def answers():
    return json.loads((SAVED / "answers.json").read_text())


def pinned(name, actual):
    """Check JSON-like values against the release's answer of that name."""
    check(json.loads(json.dumps(actual, default=lambda array: array.tolist())), answers()[name], name)


def check(actual, expected, where, tolerance=2e-4):
    """Objects may gain fields. A marker such as "<text>" pins a value's kind alone."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{where} lacks {key}"
            check(actual[key], value, f"{where}.{key}", ACCURACY_TOLERANCE if key in ACCURACIES else tolerance)
    elif isinstance(expected, list):
        assert isinstance(actual, list) and len(actual) == len(expected), where
        for place, (one, other) in enumerate(zip(actual, expected, strict=True)):
            check(one, other, f"{where}[{place}]", tolerance)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=2e-3, abs=tolerance), where
    elif expected == "<pair>":
        low, high = actual
        assert low <= high, where
    elif expected in KINDS:
        assert isinstance(actual, KINDS[expected]), where
    else:
        assert actual == expected, where


def write_photos(folder, classes=("cat", "dog", "eel"), each=12):
    """Class folders of noisy 32 × 32 images, from NumPy's frozen generator."""
    random = np.random.RandomState(0)
    for name in classes:
        (folder / name).mkdir(parents=True)
        pattern = random.normal(128, 22, (4, 4, 3))
        for number in range(each):
            blocks = (pattern + random.normal(0, 40, (4, 4, 3))).repeat(8, 0).repeat(8, 1)
            Image.fromarray(blocks.clip(0, 255).astype(np.uint8)).save(folder / name / f"{number:02d}.png")
    return folder


def write_table(path, photos):
    """Two columns name images, so `file` has to be chosen as the file column."""
    ids = sorted(file.relative_to(photos).as_posix() for file in photos.glob("*/*.png"))
    rows = [f"{id_},{ids[-1 - row]},{('day', 'night')[row % 2]}\n" for row, id_ in enumerate(ids)]
    path.write_text("".join(["file,twin,light\n", *rows]))
    return path


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def python(*arguments, **environment):
    """The JSON that another Python process prints."""
    command = [sys.executable, *map(str, arguments)]
    ended = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)
