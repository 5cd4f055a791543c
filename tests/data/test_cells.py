"""The same values are the same classes, whatever holds them."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest

from fsl_core import open_data
from tests.helpers import write_images

IDS = ["a.png", "b.png", "c.png"]
VECTORS = np.eye(3)
DAYS = [datetime.datetime(2024, 5, 1), None, datetime.datetime(2024, 5, 2)]


def from_label_file(suffix, write):
    def read(folder, frame):
        write(frame, write_images(folder, IDS) / f"t.{suffix}")
        return open_data(folder, table=folder / f"t.{suffix}")

    return read


def write_json(frame, path):
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    lines = [json.dumps(record, default=lambda day: day.date().isoformat()) for record in records]
    path.write_text("\n".join(lines) if path.suffix == ".jsonl" else f"[{','.join(lines)}]")


def from_parquet_vectors(folder, frame):
    frame.assign(embedding=list(VECTORS)).to_parquet(folder / "v.parquet")
    return open_data(folder / "v.parquet")


def from_npz(folder, frame):
    values = frame["label"].to_numpy()
    if values.dtype == object:
        values = np.array(frame["label"].fillna("").tolist())
    np.savez(folder / "v.npz", embeddings=VECTORS, label=values)
    return open_data(folder / "v.npz")


CONTAINERS = {
    "csv": from_label_file("csv", lambda frame, path: frame.to_csv(path, index=False)),
    "workbook": from_label_file("xlsx", lambda frame, path: frame.to_excel(path, index=False)),
    "json": from_label_file("json", write_json),
    "json lines": from_label_file("jsonl", write_json),
    "parquet table": from_label_file("parquet", pd.DataFrame.to_parquet),
    "parquet vectors": from_parquet_vectors,
    "npz": from_npz,
    "data frame": lambda _, frame: open_data(frame.assign(embedding=list(VECTORS))),
    "list": lambda _, frame: open_data(VECTORS, labels=frame["label"].tolist()),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ([1, 20, -3], ["1", "20", "-3"]),
        ([1.0, None, 2.0], ["1", "", "2"]),
        ([0.1, 2.5, None], ["0.1", "2.5", ""]),
        ([True, False, True], ["True", "False", "True"]),
        (["007", "NA", None], ["007", "NA", ""]),
        ([" cat ", "cre\u0300me", "a\xa0b"], ["cat", "crème", "a b"]),
        (DAYS, ["2024-05-01", "", "2024-05-02"]),
    ],
)
def test_the_same_values_give_the_same_classes(tmp_path, container, values, classes):
    dataset = CONTAINERS[container](tmp_path, pd.DataFrame({"file_name": IDS, "label": values}))
    assert dataset.labels["label"].tolist() == classes


@pytest.mark.parametrize("container", ["json", "json lines", "parquet table"])
def test_a_list_of_one_class_is_that_class(tmp_path, container):
    frame = pd.DataFrame({"file_name": IDS, "label": [["cat"], [], ["cat", "dog"]]})
    labels = {name: cells.tolist() for name, cells in CONTAINERS[container](tmp_path, frame).labels.items()}
    assert labels == {"label": ["cat", "", ""], "cat": ["1", "", "1"], "dog": ["0", "", "1"]}
