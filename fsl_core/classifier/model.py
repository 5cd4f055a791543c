"""A classifier for images that can be saved, and applied to other data in another process."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fsl_core.classifier.calibration import Calibration
from fsl_core.classifier.predictor import Predictor
from fsl_core.classifier.spec import PredictionSpec
from fsl_core.data.dataset import Dataset
from fsl_core.data.intensity import describe_bands, describe_range
from fsl_core.data.items import Vectors
from fsl_core.data.reading import VERSION_1, PixelReading
from fsl_core.data.regions import NoBoxes, Region, regions_of
from fsl_core.data.spec import DataSpec
from fsl_core.embeddings.chunks import embedded_chunks
from fsl_core.embeddings.embed import STORED, Embeddings, embed_dataset
from fsl_core.encoders.names import load_encoder
from fsl_core.errors import UserError, listing
from fsl_core.formats import Format
from fsl_core.geometry.neighbours import nearest, neighbours
from fsl_core.methods.method import Needs
from fsl_core.methods.pool import Pool
from fsl_core.methods.registry import load_plugins, parse_method
from fsl_core.methods.support import Support
from fsl_core.networks.tensor_files import is_of_format, read_info, read_tensors, write_tensors
from fsl_core.progress import Progress, silent
from fsl_core.settings import Settings

UNKNOWN = "unknown"
COLUMNS = ("id", "prediction", "confidence", "nearest_support")
"""What every table of predictions starts with."""


class ModelEncoder(msgspec.Struct, frozen=True):
    name: str
    identity: str


class ModelInfo(msgspec.Struct, frozen=True):
    method: str
    label: str | None
    data: str
    classes: tuple[str, ...]
    support: tuple[str, ...]
    """The ids of the support."""
    digests: tuple[str, ...] | None
    """The support's contents, by which it is known again in other data."""
    encoder: ModelEncoder
    calibration: Calibration
    reach: tuple[float, ...] | None
    """For each class, the farthest that one of its support images is from its nearest fellow."""
    reading: PixelReading = VERSION_1
    """How its images were read, and new ones will be."""


MODEL = Format("model", ModelInfo)


@dataclass(frozen=True, eq=False)
class Model:
    info: ModelInfo
    tensors: Mapping[str, Tensor] = field(repr=False)
    """`support` [image, dim], its `rows` [way, shot], and the method's state."""
    _predictors: dict[torch.device, Predictor] = field(default_factory=dict, repr=False)

    @property
    def classes(self) -> list[str]:
        """In the order of their names."""
        return list(self.info.classes)

    def describe(self) -> str:
        """Two sentences on what it is and how it does."""
        info, fit = self.info, self.info.calibration
        text = f"{info.method} on {len(info.support):,} support images of {len(info.classes):,} classes."
        if not fit.left_out:
            return f"{text} It has too few shots to calibrate, so its confidence is a rough default."
        return (
            f"{text} On left-out support images it is {fit.accuracy:.1%} accurate, with a calibration error of "
            f"{fit.error:.1%}."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file."""
        write_tensors(Path(path), MODEL, self.info, self.tensors)

    def predictor(self, device: torch.device) -> Predictor:
        """The fitted method. A model from a file is fitted when it is first asked, and only then."""
        if device not in self._predictors:
            method = parse_method(self.info.method)
            support = Support(Pool(self.tensors["support"].to(device)), self.tensors["rows"][None].to(device))
            with torch.no_grad():
                fitted = method.restore(support, self.tensors)
            self._predictors[device] = Predictor(method, fitted, self.info.calibration)
        return self._predictors[device]

    def predict(
        self,
        dataset: Dataset,
        *,
        unknown: bool = False,
        encoder: str | None = None,
        device: str = "auto",
        progress: Progress = silent,
    ) -> pd.DataFrame:
        """One row for each image: id, prediction, confidence and the nearest support image. A box adds its
        image and its corners.

        With `unknown`, an image farther from every class than that class's own support images are from each other is
        called "unknown". `encoder` says where the model's encoder is, if its file has moved.
        """
        return self.predict_in_chunks(dataset, encoder, unknown, Settings.from_environment(device), progress)

    def predict_in_chunks(
        self, dataset: Dataset, encoder: str | None, unknown: bool, settings: Settings, progress: Progress
    ) -> pd.DataFrame:
        """`predict`. Only the table grows with the data."""
        chunks = embedded_chunks(dataset, lambda part, told: self.embed(part, encoder, settings, told), progress)
        return pd.concat([self.predict_embedded(chunk, unknown) for chunk in chunks], ignore_index=True)

    def embed(self, dataset: Dataset, encoder: str | None, settings: Settings, progress: Progress) -> Embeddings:
        """The dataset's vectors from the model's own encoder, and from no other."""
        load_plugins(settings.plugins)
        made_with, dim = self.info.encoder, self.tensors["support"].shape[1]
        if isinstance(dataset.items, Vectors):
            if dataset.items.vectors.shape[1] != dim or Needs.FEATURE_MAPS in parse_method(self.info.method).needs:
                raise UserError(
                    f"This model cannot use the vectors of {dataset.name}: it needs images, or {dim} numbers for each."
                )
            return embed_dataset(dataset, None, settings)
        if made_with.name == STORED:
            raise UserError(
                "This model was fitted on stored vectors. Give it vectors from the same encoder, not images."
            )
        name = encoder or made_with.name
        if load_encoder(name, settings).identity != made_with.identity:
            raise UserError(
                f"{name} is not the encoder that this model was fitted with ({made_with.name}). Pass that one "
                "as --encoder."
            )
        needed = max(self.info.reading.bands or (1,))
        if needed > max(3, *dataset.images.band_counts):  # a grey image may stand in for a colour one, and no more
            raise UserError(
                f"This model reads band {needed}, and the images in {dataset.name} have "
                f"{listing(sorted(dataset.images.band_counts))}. Give it images of the kind that it was fitted on."
            )
        images = replace(dataset.images, reading=self.info.reading.applied_to(dataset.images.reading))
        patches = Needs.PATCHES in parse_method(self.info.method).needs
        return embed_dataset(replace(dataset, items=images), name, settings, progress, patches=patches)

    def data_for(self, spec: DataSpec, open_: Callable[[DataSpec], Dataset]) -> Dataset:
        """The data to classify. For a model that was fitted on boxes it is the boxes, if there are any."""
        if self.info.reading.context is not None and not spec.regions:
            with suppress(NoBoxes):
                return open_(msgspec.structs.replace(spec, regions=True))
        return open_(spec)

    def notes_on(self, dataset: Dataset) -> list[str]:
        """Where its images are read in another way than they are shown, or are not of the model's kind."""
        if not dataset.has_images:
            return []
        fitted, own = self.info.reading, dataset.images.reading
        used, notes = fitted.applied_to(own), []
        if used.version_1 and (own.key(bool(dataset.images.scientific)) != used.key(False)):
            notes.append(
                "An earlier release saved this model, so images are read as it read them. Fit again to change that."
            )
        elif own.intensity and not fitted.intensity and used.intensity:
            notes.append(f"The model has seen only 8-bit images. In these, {describe_range(used.intensity)}.")
        elif own.intensity != used.intensity and (own.intensity or dataset.images.scientific):
            how = describe_range(used.intensity) if used.intensity else "no intensity range is applied"
            notes.append(f"Images are read as the model's were: {how}.")
        if fitted.bands and max(fitted.bands) > min(dataset.images.band_counts):
            notes.append(f"Images that lack the model's band {max(fitted.bands)} cannot be read as its own were.")
        elif used.bands and own.bands and used.bands != own.bands:
            notes.append(f"Bands are chosen as the model's were: {describe_bands(used.bands)}.")
        if fitted.context is not None and own.context is None:
            notes.append("The model was fitted on boxes, so each of these images is taken for one object.")
        return notes

    def predict_embedded(self, embeddings: Embeddings, unknown: bool = False) -> pd.DataFrame:
        """`predict`, for vectors from `embed`."""
        queries = Pool.of(embeddings)
        predictor = self.predictor(queries.vectors.device)
        support = predictor.fitted.support
        distances = predictor.distances(queries)
        nearest_rows = nearest(queries.vectors, support.pool.vectors, 1)[1][:, 0].cpu().numpy()
        columns = (
            embeddings.dataset.ids,
            np.array(self.info.classes, dtype=object)[distances.argmin(1).cpu().numpy()],
            predictor.probabilities(distances).max(1),
            np.array(self.info.support, dtype=object)[nearest_rows],
        )
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        if boxes := regions_of(embeddings.dataset):
            table = table.join(pd.DataFrame([boxes.regions[id_] for id_ in embeddings.dataset.ids]))
        if unknown:
            table[UNKNOWN] = self._out_of_reach(queries.vectors, support)
            table.loc[table[UNKNOWN], ["prediction", "confidence"]] = UNKNOWN, np.nan
        return table

    def _out_of_reach(self, queries: Tensor, support: Support) -> np.ndarray:
        if self.info.reach is None:
            raise UserError("Telling unknown images needs a class with two support images. Add some, and fit again.")
        gaps = torch.cat([nearest(queries, own, 1)[0] for own in _class_vectors(support)], 1)  # [query, way]
        return np.all(gaps.cpu().numpy() > np.array(self.info.reach), axis=1)


def fit_model(embeddings: Embeddings, support: Mapping[str, str], method: str, label: str | None) -> Model:
    """`support` maps each support image's id to its class."""
    classes, codes = np.unique(np.array(list(support.values()), dtype=object), return_inverse=True)
    if len(classes) < 2:
        raise UserError("A classifier needs labelled images of at least two classes. Label some more.")
    chosen, encoder = embeddings.take(embeddings.dataset.rows(support)), embeddings.encoder
    predictor = Predictor.fit(parse_method(method), chosen, codes, chosen.dataset.groups(label))
    fitted_on = predictor.fitted.support
    info = ModelInfo(
        method=method,
        label=label,
        data=embeddings.dataset.name,
        classes=tuple(classes.tolist()),
        support=tuple(support),
        digests=tuple(chosen.dataset.items.contents.tolist()) if chosen.dataset.has_images else None,
        encoder=ModelEncoder(
            encoder.lasting_name if encoder else embeddings.name,
            embeddings.features.identity,
        ),
        calibration=predictor.calibration,
        reach=_reach(fitted_on),
        reading=chosen.dataset.images.reading if chosen.dataset.has_images else PixelReading(),
    )
    tensors = {"support": fitted_on.pool.vectors, "rows": fitted_on.rows[0]} | predictor.method.state(predictor.fitted)
    on_cpu = {name: tensor.detach().cpu() for name, tensor in tensors.items()}
    return Model(info, on_cpu, {fitted_on.rows.device: predictor})


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a classifier that `fewshot fit` or the app saved. It has `classes`, and `predict(dataset)`."""
    return Model(read_info(Path(path), MODEL), read_tensors(Path(path), MODEL))


def is_model(path: Path) -> bool:
    """Whether `Model.save` wrote the file."""
    return is_of_format(path, MODEL)


def is_predictions(path: Path) -> bool:
    """Whether the file is a CSV with the columns of `Model.predict`, and none that a user has added."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header = tuple(file.readline(1000).rstrip("\n").split(","))
    return header in [(*COLUMNS, *box, *unknown) for box in ((), Region._fields) for unknown in ((), (UNKNOWN,))]


def run_prediction(dataset: Dataset, spec: PredictionSpec, settings: Settings, progress: Progress) -> pd.DataFrame:
    """What the command and the app's jobs call."""
    return load_model(spec.model).predict_in_chunks(dataset, spec.encoder, spec.unknown, settings, progress)


def _class_vectors(support: Support) -> list[Tensor]:
    return [support.pool.vectors[rows[rows >= 0]] for rows in support.rows[0]]


def _reach(support: Support) -> tuple[float, ...] | None:
    """A class of one image gets the largest of the others'."""
    own = [float(neighbours(vectors, 1)[0].max()) if len(vectors) > 1 else None for vectors in _class_vectors(support)]
    known = [distance for distance in own if distance is not None]
    return tuple(max(known) if distance is None else distance for distance in own) if known else None
