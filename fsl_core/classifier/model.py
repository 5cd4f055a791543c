"""A classifier for images that can be saved, and applied to other data in another process."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from fsl_core.classifier.calibration import calibrate, calibration_error, distances_to_support, probabilities
from fsl_core.data.dataset import Dataset
from fsl_core.device import solver_device
from fsl_core.embeddings.embed import STORED, Embeddings, embed
from fsl_core.encoders.names import load_encoder
from fsl_core.episodes.episode import check_size, padded
from fsl_core.episodes.sampling import rows_by_class
from fsl_core.errors import UserError
from fsl_core.geometry.neighbours import nearest, neighbours
from fsl_core.methods.registry import parse_method
from fsl_core.methods.task import Pool, Task
from fsl_core.methods.tfh import TFH
from fsl_core.networks.checkpoint import read_about, with_prefix, write_tensors
from fsl_core.progress import Progress, silent

UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Model:
    about: dict[str, Any]
    """Its method, classes, support ids, encoder and calibration; docs/formats.md lists the fields."""
    tensors: dict[str, Tensor] = field(repr=False)

    @property
    def classes(self) -> list[str]:
        return list(self.about["classes"])

    def describe(self) -> str:
        text = (
            f"{self.about['method']} on {len(self.about['support']):,} support images of {len(self.classes):,} classes."
        )
        if not (fit := self.about["calibration"])["left_out"]:
            return f"{text} It has too few shots to calibrate, so its confidence is a rough default."
        return (
            f"{text} On left-out support images it is {fit['accuracy']:.1%} accurate, with a calibration error of "
            f"{fit['error']:.1%}."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        write_tensors(Path(path), "model", self.tensors, self.about)

    def predict(
        self,
        dataset: Dataset,
        *,
        unknown: bool = False,
        encoder: str | None = None,
        device: str = "auto",
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """One row for each image: id, prediction, confidence and the nearest support image.

        With `unknown`, an image farther from every class than that class's own support images are from each other is
        called "unknown". `encoder` says where the model's encoder is, if its file has moved.
        """
        return self.predict_embedded(self._embed(dataset, encoder, device, progress), unknown)

    def predict_embedded(self, embeddings: Embeddings, unknown: bool = False) -> pd.DataFrame:
        support = self.tensors["support"].to(solver_device(embeddings.device))
        queries, rows = torch.from_numpy(embeddings.vectors).to(support), self.tensors["rows"].numpy()
        method = parse_method(self.about["method"])
        if isinstance(method, TFH):
            pooled = embeddings.map_means(np.arange(len(queries))) if method.needs_maps else queries
            distances = method.to_prototypes(pooled.cpu(), self.tensors["prototypes"])
        else:
            method = method.with_state(with_prefix(self.tensors, "method."))
            distances = torch.cat([distances_to_support(method, support, rows, part) for part in queries.split(2**14)])
        table = pd.DataFrame(
            {
                "id": embeddings.dataset.ids,
                "prediction": np.array(self.classes, dtype=object)[distances.argmin(1).cpu().numpy()],
                "confidence": probabilities(method, distances, self.about["calibration"]["sharpness"]).max(1),
                "nearest_support": np.array(self.about["support"], dtype=object)[
                    nearest(queries, support, 1)[1][:, 0].cpu().numpy()
                ],
            }
        )
        if unknown:
            if self.about["reach"] is None:
                raise UserError(
                    "Telling unknown images needs a class with two support images. Add some, and fit again."
                )
            gaps = torch.cat([nearest(queries, support[own[own >= 0]], 1)[0] for own in rows], 1).cpu().numpy()
            table[UNKNOWN] = (gaps > np.array(self.about["reach"])).all(1)
            table.loc[table[UNKNOWN], ["prediction", "confidence"]] = UNKNOWN, np.nan
        return table

    def score(self, predictions: pd.DataFrame, dataset: Dataset) -> dict[str, float] | None:
        """Accuracy and calibration error on the labelled images that are not support, if there are any."""
        if self.about["label"] not in dataset.labels:
            return None
        rows = dataset.rows(predictions["id"])
        truth = dataset.labels[self.about["label"]][rows]
        keys = dataset.ids if dataset.digests is None else dataset.digests
        fresh = np.isin(truth, self.classes) & ~np.isin(keys[rows], self.about["digests"] or self.about["support"])
        if not fresh.any():
            return None
        right, confidence = (
            (predictions["prediction"].to_numpy() == truth)[fresh],
            predictions["confidence"].fillna(0).to_numpy()[fresh],
        )
        return {
            "images": len(right),
            "accuracy": float(right.mean()),
            "calibration_error": calibration_error(confidence, right),
        }

    def _embed(self, dataset: Dataset, encoder: str | None, device: str, progress: Progress) -> Embeddings:
        made_with, dim = self.about["encoder"], self.tensors["support"].shape[1]
        if dataset.vectors is not None:
            if dataset.vectors.shape[1] != dim or parse_method(self.about["method"]).needs_maps:
                raise UserError(
                    f"This model cannot use the vectors of {dataset.name}: it needs images, or {dim} numbers for each."
                )
            return embed(dataset, device=device)
        if made_with["name"] == STORED:
            raise UserError(
                "This model was fitted on stored vectors. Give it vectors from the same encoder, not images."
            )
        name = encoder or made_with["name"]
        if load_encoder(name).identity != made_with["identity"]:
            raise UserError(
                f"{name} is not the encoder that this model was fitted with ({made_with['name']}). Pass that one "
                "as --encoder."
            )
        return embed(dataset, name, device=device, progress=progress)


def describe_score(score: dict[str, float] | None) -> str:
    if score is None:
        return ""
    return (
        f"On {score['images']:,} labelled images outside its support it is {score['accuracy']:.1%} accurate, with a "
        f"calibration error of {score['calibration_error']:.1%}."
    )


def fit_model(embeddings: Embeddings, support: Mapping[str, str], method: str, label: str | None) -> Model:
    """`support` maps each support image's id to its class."""
    classes, codes = np.unique(np.array(list(support.values()), dtype=object), return_inverse=True)
    if len(classes) < 2:
        raise UserError("A classifier needs labelled images of at least two classes. Label some more.")
    rows = padded(rows_by_class(codes, len(classes)))
    check_size(len(rows), rows.shape[1])
    chosen = embeddings.take(embeddings.dataset.rows(support))
    bound, pool = parse_method(method).bind(chosen), Pool.of(chosen)
    tensors = {"support": pool.vectors, "rows": torch.from_numpy(rows)} | {
        f"method.{k}": v for k, v in bound.state().items()
    }
    if isinstance(bound, TFH):
        tensors["prototypes"] = bound.prototypes(Task.on(pool, rows[None], rows[None, :, 0]))[0]
    reach = [
        float(neighbours(pool.vectors[own[own >= 0]], 1)[0].max()) if (own >= 0).sum() > 1 else None for own in rows
    ]
    known = [distance for distance in reach if distance is not None]
    encoder = embeddings.encoder
    about = {
        "method": method,
        "label": label,
        "data": embeddings.dataset.name,
        "classes": classes.tolist(),
        "support": list(support),
        "digests": None if chosen.dataset.digests is None else chosen.dataset.digests.tolist(),
        "encoder": {
            "name": str(encoder.checkpoint.path) if encoder and encoder.checkpoint else embeddings.name,
            "identity": embeddings.encoder_identity,
        },
        "calibration": asdict(calibrate(bound, pool, rows)),
        "reach": [max(known) if distance is None else distance for distance in reach] if known else None,
    }
    return Model(about, {name: tensor.detach().cpu() for name, tensor in tensors.items()})


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a classifier that `fewshot fit` or the app saved."""
    return Model(read_about(Path(path), "model"), safetensors.torch.load_file(path))
