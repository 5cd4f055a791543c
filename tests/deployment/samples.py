"""Run a model's sample program in a process of its own, against `predict`."""

import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd

from fsl_core.classifier.onnx.sample import sample_program

OLDEST = os.environ.get("FEWSHOT_TEST_OLDEST_ONNXRUNTIME", "")
"""A folder that holds the oldest onnxruntime that is declared. The samples then run in that one."""
EQUAL = ("prediction", "decision", "unlike", "unknown", "verdict", "defect_kind")
CLOSE = {"confidence": 0.01, "defect_score": 0.05, "unlikeness": 0.01}


def run_sample(model, content, folder, *names):
    """The table that the sample prints for `names`."""
    name = 'a "model".onnx' if os.name == "posix" else "a model.onnx"
    (folder / name).write_bytes(content)
    (folder / "sample.py").write_text(sample_program(model.info, name))
    command = [sys.executable, folder / "sample.py", *names]
    run = subprocess.run(command, env=os.environ | {"PYTHONPATH": OLDEST}, text=True, capture_output=True, check=False)
    assert run.returncode == 0 and "W:onnxruntime" not in run.stderr, run.stderr
    return pd.DataFrame(map(json.loads, run.stdout.splitlines()))


def check_rows(found, table):
    assert found["decision"].tolist() == table["decision"].tolist(), found.get("reason")
    read = (table["decision"] != "unreadable").to_numpy()
    for column in table.columns.intersection(EQUAL):
        assert found.loc[read, column].tolist() == table.loc[read, column].tolist(), column
    for column, tolerance in CLOSE.items():
        if column in table and table[column].notna().any():
            np.testing.assert_allclose(found[column], table[column], 0.02, tolerance, err_msg=column)


def check_sample(model, content, images, **options):
    """The sample gives the folder `images` what `predict` does, whose table is returned."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a new source
        table = model.predict(images, **options)
    check_rows(run_sample(model, content, images.parent, images), table)
    return table
