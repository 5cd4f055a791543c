"""Exported models against `fewshot predict`, in an environment that has no torch."""

import json
import os
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.labelled_sets import best_effort_sets, labelled_sets
from benchmarks.measuring import Rows, command, scratch, seconds
from fsl_core import assess, load_model
from fsl_core.classifier.model import Model
from fsl_core.classifier.onnx.sample import sample_name
from fsl_core.data.dataset import Dataset

_SETS = {"dtd": None, "magnetic-tiles": "free"}  # each with its good class
_SCALES = (0.6, 1, 1, 2, 6)  # the largest are JPEGs that `predict` decodes at a reduced size
_TIMED = 10  # images
_COLUMNS = ("prediction", "decision", "unlike", "verdict")
_PRECISION = 0.7  # which so few labels can promise, so that both decisions occur
_RUNNER = f"""
import importlib.util, json, runpy, sys, time
assert not importlib.util.find_spec("torch")
sys.argv.pop(0)
classify, times = runpy.run_path(sys.argv[0])["classify"], []
for path in sys.argv[1:{_TIMED + 1}]:
    start = time.perf_counter()
    classify([path])
    times.append(time.perf_counter() - start)
print(json.dumps([classify(sys.argv[1:]), times]))
"""


def _bare_python() -> Path:
    venv.create(folder := scratch("bare"))
    python = folder / "bin/python"
    install = ["-m", "pip", "--python", python, "install", "--quiet", "onnxruntime", "numpy", "pillow"]
    subprocess.run([sys.executable, *install], check=True)
    return python


def _of_mixed_sizes(dataset: Dataset, folder: Path) -> list[Path]:
    folder.mkdir()
    for row in range(len(dataset)):
        image, scale = dataset.images.image(row), _SCALES[row % len(_SCALES)]
        size = round(image.width * scale), round(image.height * scale)
        image.resize(size).save(folder / f"{row:04d}.{'png' if row % 3 == 0 else 'jpg'}", quality=92)
    return sorted(folder.iterdir())


def agreement() -> Rows:
    python = _bare_python()
    for own in (own for own in labelled_sets() if own.name in _SETS):
        draw = own.draw(5, 10, seed=0)
        yield from _agreement(python, own.name, assess(draw.given, good=_SETS[own.name]).model, draw.test)


def agreement_at_best_effort() -> Rows:
    draw = next(own for own in best_effort_sets() if own.name == "trash").draw(5, 10, seed=0, test_share=0.57)
    answer = assess(draw.given, effort="best")
    yield "Its encoders", "", ", ".join(answer.runs), ""
    yield from _agreement(_bare_python(), "trash", answer.model, draw.test)


def _agreement(python: Path, name: str, assessed: Model, test: Dataset) -> Rows:
    model, onnx, table = (scratch(f"{name}.{ending}") for ending in ("safetensors", "onnx", "csv"))
    assessed.save(model)
    took, peak = command("export", model, "--out", onnx, "--precision", _PRECISION)
    yield f"`export` for {name}", "", f"{took:.0f} s, {peak:.1f} GB", f"{onnx.stat().st_size / 1e6:.0f} MB"

    paths = _of_mixed_sizes(test, folder := scratch(name))
    loaded = load_model(model)
    loaded.predict(paths[-1])
    with mock.patch.dict(os.environ, FEWSHOT_HOME=str(scratch(f"{name}-empty"))):
        alone = [seconds(partial(loaded.predict, path)) for path in paths[:_TIMED]]
    command("predict", model, folder, "--out", table, "--precision", _PRECISION)
    sample = onnx.with_name(sample_name(onnx.name))
    rows, times = json.loads(subprocess.check_output([python, "-I", "-c", _RUNNER, sample, *paths]))
    found, expected = pd.DataFrame(rows).astype(str), pd.read_csv(table, dtype=str)
    agreeing = (f"{key} {(found[key] == expected[key]).sum()}" for key in _COLUMNS if key in expected)
    result = f"Of {len(paths)}, with {(expected['decision'] == 'accept').sum()} accepted: {', '.join(agreeing)}"
    medians = (f"{1000 * np.median(values):.0f} ms" for values in (alone, times))
    yield f"One image of {name}: `predict`, and onnxruntime", *medians, result
