"""A classifier for images that can be saved, and applied to other data in another process."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress, shown
from fsl_core.base.settings import Settings
from fsl_core.classifier.defects import DEFECT, DefectRule, defect_odds
from fsl_core.classifier.given import data_to_classify
from fsl_core.classifier.info import MODEL, ModelInfo
from fsl_core.classifier.predictions import COLUMNS, DEFECT_KIND, DEFECT_SCORE, PROBABILITY, UNKNOWN, VERDICT
from fsl_core.classifier.predictor import Predictor
from fsl_core.data.annotations.regions import regions_of
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.data.pixels.intensity import describe_bands, describe_range
from fsl_core.encoders.embeddings.chunks import embedded_chunks
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import load_encoder
from fsl_core.encoders.networks.tensor_files import is_of_format, read_info, read_tensors, write_tensors
from fsl_core.geometry.neighbours import nearest
from fsl_core.methods.blend import Blended
from fsl_core.methods.method import Needs
from fsl_core.methods.patch_bank import holds_bank
from fsl_core.methods.pool import Pool
from fsl_core.methods.registry import load_plugins, parse_method
from fsl_core.methods.support import Support
from fsl_core.specs.classifier import PredictionSpec


@dataclass(frozen=True, eq=False)
class Model:
    info: ModelInfo
    tensors: Mapping[str, Tensor] = field(repr=False)
    """`support` [image, dim], its `rows` [way, shot], and the method's state."""
    _predictors: dict[torch.device, Predictor] = field(default_factory=dict, repr=False)

    def __repr__(self) -> str:
        return f"<Classifier of {listing(self.info.classes)}: {self.describe()}>"

    @property
    def classes(self) -> list[str]:
        """In the order of their names."""
        return list(self.info.classes)

    def describe(self) -> str:
        """A few sentences on what it is and how it does."""
        info, fit = self.info, self.info.calibration
        if info.defects and not info.expected:
            return f"It flags what is unlike its images of '{info.defects.good}'."
        text = f"{info.method} on {len(info.support):,} support images of {len(info.classes):,} classes."
        if info.defects:
            text += f" It passes what is like '{info.defects.good}', and fails the rest."
        if info.expected:
            low, high = info.expected.ci95
            return (
                f"{text} Its assessment expects a balanced accuracy of {info.expected.accuracy:.1%} ({low:.1%} to "
                f"{high:.1%}) on new objects."
            )
        if not fit.left_out:
            return f"{text} It has too few shots to calibrate, so its confidence is a rough default."
        return (
            f"{text} On left-out support {'groups' if fit.grouped else 'images'} it is {fit.accuracy:.1%} accurate, "
            f"with a calibration error of {fit.error:.1%}."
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
        dataset: object,
        *,
        unknown: bool = False,
        encoder: str | None = None,
        device: str = "auto",
        progress: Progress | None = None,
    ) -> pd.DataFrame:
        """One row for each image: id, prediction, confidence, the nearest support image, and `p_CLASS` for each class.
        A box adds its image and its corners, and a model with a good class adds `defect_score` and `verdict`.

        `dataset` is what `open_data` gives or takes, such as a path, a PIL image, an array or a list of those.
        With `unknown`, an image farther from every class than that class's own support images are from each other is
        called "unknown". `encoder` says where the model's encoder is, if its file has moved.
        """
        with shown(progress) as told:
            data = data_to_classify(dataset, self.info, self.tensors["support"].shape[1], told)
            if not isinstance(dataset, Dataset):
                for note in self.notes_on(data):
                    warnings.warn(note, stacklevel=2)
            return self.predict_in_chunks(data, encoder, unknown, Settings.from_environment(device), told)

    def predict_in_chunks(
        self, dataset: Dataset, encoder: str | None, unknown: bool, settings: Settings, progress: Progress
    ) -> pd.DataFrame:
        """`predict`. Only the table grows with the data."""
        chunks = embedded_chunks(dataset, lambda part, told: self.embed(part, encoder, settings, told), progress)
        return pd.concat([self.predict_embedded(chunk, unknown) for chunk in chunks], ignore_index=True)

    def embed(self, dataset: Dataset, encoder: str | None, settings: Settings, progress: Progress) -> Embeddings:
        """The dataset's vectors from the model's own encoder, and from no other."""
        load_plugins(settings.plugins)
        dim = self.tensors["support"].shape[1]
        if isinstance(dataset.items, Vectors):
            needs_images = parse_method(self.info.method).needs & (Needs.FEATURE_MAPS | Needs.PATCHES)
            if dataset.items.vectors.shape[1] != dim or needs_images or holds_bank(self.tensors):
                raise UserError(
                    f"This model cannot use the vectors of {dataset.name}: it needs images, or {dim} numbers for each."
                )
            own, fitted = dataset.items.dimensions, self.info.dimensions
            if own and fitted and own != fitted:
                raise UserError(f"This model needs the columns {listing(fitted)}, in that order, not {listing(own)}.")
            return embed_dataset(dataset, None, settings)
        if self.info.encoder.name == STORED:
            raise UserError(
                "This model was fitted on stored vectors. Give it vectors from the same encoder, not images."
            )
        names, made_with = self.info.encoder_names(encoder), self.info.encoders
        loaded = [load_encoder(name, settings) for name in names]
        stored = [found.migrated(one.identity) for found, one in zip(loaded, made_with, strict=False)]
        if len(loaded) != len(made_with) or stored != [found.identity for found in loaded]:
            if not encoder:
                raise UserError(
                    f"{','.join(names)} now gives other vectors than this model was fitted on: its weights have "
                    "changed, or this release reads it more truly. Fit again, or pass the old weights as --encoder."
                )
            raise UserError(
                f"{','.join(names)} is not the encoder that this model was fitted with "
                f"({','.join(own.name for own in made_with)}). Pass that one as --encoder."
            )
        needed = max(self.info.reading.bands or (1,))
        if needed > max(3, *dataset.images.band_counts):  # a grey image may stand in for a colour one, and no more
            raise UserError(
                f"This model reads band {needed}, and the images in {dataset.name} have "
                f"{listing(sorted(dataset.images.band_counts))}. Give it images of the kind that it was fitted on."
            )
        images = replace(dataset.images, reading=self.info.reading.applied_to(dataset.images.reading))
        as_fitted = replace(dataset, items=images)
        needs = parse_method(self.info.method).needs
        patches = bool(needs & (Needs.PATCHES | Needs.SURROUNDINGS))
        return Embeddings.join([embed_dataset(as_fitted, name, settings, progress, patches=patches) for name in names])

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
        classes, probabilities = np.array(self.info.classes, dtype=object), predictor.probabilities(distances)
        columns = (
            embeddings.dataset.ids,
            classes[distances.argmin(1).cpu().numpy()],
            probabilities.max(1),
            np.array(self.info.support, dtype=object)[nearest_rows],
        )
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        if boxes := regions_of(embeddings.dataset):
            table = table.join(pd.DataFrame([boxes.regions[id_] for id_ in embeddings.dataset.ids]))
        if unknown:
            table[UNKNOWN] = self._out_of_reach(queries.vectors, support)
        if self.info.defects:
            table = table.assign(**self._pass_or_fail(self.info.defects, predictor, queries, distances))
        if unknown:
            table.loc[table[UNKNOWN], ["prediction", "confidence"]] = UNKNOWN, np.nan
        if len(classes) == 1:
            return table
        return table.join(pd.DataFrame(probabilities, columns=[PROBABILITY + name for name in classes]))

    def _pass_or_fail(
        self, rule: DefectRule, predictor: Predictor, queries: Pool, distances: Tensor
    ) -> dict[str, np.ndarray]:
        """The columns that the rule adds. Without classes of defects, its verdict is the prediction too."""
        assert isinstance(predictor.fitted, Blended)
        logits, good = predictor.logits(distances), self.info.classes.index(rule.good)
        scores = rule.scores(predictor.fitted.lens.see(queries).defect_scores(), defect_odds(logits, good))
        fails = scores >= rule.threshold
        columns = {DEFECT_SCORE: scores, VERDICT: np.where(fails, "fail", "pass")}
        if len(self.info.classes) == 1:
            other = DEFECT if rule.good != DEFECT else "other"
            return columns | {
                "prediction": np.where(fails, other, rule.good),
                "confidence": np.full(len(fails), np.nan),
            }
        kinds = np.delete(self.info.classes, good)[np.delete(logits, good, 1).argmax(1)]
        return columns | {DEFECT_KIND: np.where(fails, kinds, "")}

    def _out_of_reach(self, queries: Tensor, support: Support) -> np.ndarray:
        if self.info.reach is None:
            raise UserError("Telling unknown images needs a class with two support images. Add some, and fit again.")
        classes = [support.pool.vectors[rows[rows >= 0]] for rows in support.rows[0]]
        gaps = torch.cat([nearest(queries, own, 1)[0] for own in classes], 1)  # [query, way]
        return np.all(gaps.cpu().numpy() > np.array(self.info.reach), axis=1)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a classifier that a command or the app saved. It has `classes`, and `predict(dataset)`."""
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"load_model takes the path of a saved classifier, not a {type(path).__name__}.")
    return Model(read_info(Path(path), MODEL), read_tensors(Path(path), MODEL))


def is_model(path: Path) -> bool:
    """Whether `Model.save` wrote the file."""
    return is_of_format(path, MODEL)


def run_prediction(dataset: Dataset, spec: PredictionSpec, settings: Settings, progress: Progress) -> pd.DataFrame:
    """What the command and the app's jobs call."""
    return load_model(spec.model).predict_in_chunks(dataset, spec.encoder, spec.unknown, settings, progress)
