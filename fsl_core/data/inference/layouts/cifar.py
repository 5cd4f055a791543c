"""CIFAR-100 in its Python or binary form, with the CIFAR-FS class split of Bertinetto et al. (2019)."""

import io
import pickle
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from fsl_core.base.errors import UserError
from fsl_core.data.cells import class_name
from fsl_core.data.inference.layouts.layout import Layout, folder_with, text_of
from fsl_core.data.sources.source import Source
from fsl_core.specs.data import Labels

_HELD_OUT = {
    "val": "beaver beetle butterfly camel cattle crab crocodile flatfish lamp maple_tree motorcycle otter sea shark "
    "television tractor",
    "test": "baby bed bicycle chimpanzee fox leopard man pickup_truck plain poppy rocket rose snail sweet_pepper "
    "table telephone wardrobe whale woman worm",
}
_SPLIT = {name: split for split, names in _HELD_OUT.items() for name in names.split()}


def _as_file(row: np.ndarray) -> bytes:
    """An image file, from 3 × 32 × 32 bytes."""
    file = io.BytesIO()
    Image.fromarray(row.reshape(3, 32, 32).transpose(1, 2, 0)).save(file, "BMP")
    return file.getvalue()


class _Inert:
    """Stands in for the NumPy objects that CIFAR's pickles name, and keeps their state as plain data."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: object) -> None:
        self.state = state


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise UserError(f"A CIFAR-100 file asks to run {module}.{name}, and pickled code is never loaded.")


def _unpickle(source: Source, id_: str) -> Any:
    try:
        return _DataOnly(io.BytesIO(source.read(id_)), encoding="bytes").load()
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"{id_}: {error}") from error


def cifar100(source: Source) -> Layout | None:
    """The Python or the binary version, if the source is one."""
    parts = {}
    if (root := folder_with(source, "meta", "train", "test")) is not None:
        meta = _unpickle(source, root + "meta")
        fine, coarse = (list(map(class_name, meta[key])) for key in (b"fine_label_names", b"coarse_label_names"))
        for part in ("train", "test"):
            batch = _unpickle(source, root + part)
            pixels = np.frombuffer(batch[b"data"].state[-1], np.uint8).reshape(-1, 3072)
            parts[part] = batch[b"coarse_labels"], batch[b"fine_labels"], pixels, source.stamps[root + part]
    elif (root := folder_with(source, "fine_label_names.txt", "train.bin", "test.bin")) is not None:
        fine, coarse = (text_of(source, f"{root}{level}_label_names.txt").split() for level in ("fine", "coarse"))
        for part in ("train", "test"):
            records = np.frombuffer(source.read(f"{root}{part}.bin"), np.uint8).reshape(-1, 3074)
            parts[part] = records[:, 0], records[:, 1], records[:, 2:], source.stamps[f"{root}{part}.bin"]
    else:
        return None
    rows, stamps = {}, {}
    labels: Labels = {"label": {}, "superclass": {}, "split": {}}
    for part, (superclasses, classes, pixels, stamp) in parts.items():
        for number, row in enumerate(pixels):
            id_, name = f"{part}/{number:05d}", fine[classes[number]]
            rows[id_], stamps[id_] = row, stamp
            labels["label"][id_] = name
            labels["superclass"][id_] = coarse[superclasses[number]]
            labels["split"][id_] = _SPLIT.get(name, "train")
    images = replace(source, stamps=stamps, read=lambda id_: _as_file(rows[id_]))
    return Layout("CIFAR-100", images, list(rows), labels)
