"""A classifier for images that can be saved, and applied to other data in another process."""

import os
import uuid
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fsl_core.base import scratch
from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress, shown
from fsl_core.base.schema import plain
from fsl_core.base.settings import Settings
from fsl_core.base.storage import content_digest, file_stamp, fingerprint
from fsl_core.classifier import sorting
from fsl_core.classifier.answers import answer_table
from fsl_core.classifier.idle_encoders import without_idle_encoders
from fsl_core.classifier.info import MODEL, ModelEncoder, ModelInfo
from fsl_core.classifier.inputs import checked_encoders, data_to_classify, read_as_fitted, reading_notices
from fsl_core.classifier.migration import migrated_tensors
from fsl_core.classifier.prediction_run import PredictionRun
from fsl_core.classifier.predictor import Predictor, support_codes
from fsl_core.classifier.reach import fit_reach
from fsl_core.classifier.scoring.memory import object_labels, stored_traces
from fsl_core.classifier.trust.likeness import Likeness, fit_likeness
from fsl_core.classifier.trust.notices import NEW_SOURCE, trust_notices
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.data.reading import PixelReading
from fsl_core.encoders.embeddings.embed import Embed, Embeddings, embed_dataset
from fsl_core.encoders.networks.seen import record_of
from fsl_core.encoders.networks.tensor_files import is_of_format, read_info, read_tensors, stored_version, write_tensors
from fsl_core.methods.blend import Blend
from fsl_core.methods.method import Method, Needs, options_of
from fsl_core.methods.patch_bank import holds_bank
from fsl_core.methods.registry import load_plugins, parse_method, split_text
from fsl_core.methods.zero_shot import ZeroShot
from fsl_core.specs.data import DataSpec
from fsl_core.specs.defaults import PRECISION
from fsl_core.validation.plan import TrialPlan

_FIRST_WHOLE_VERSION = 4  # of the model format


@dataclass(frozen=True, eq=False)
class Model:
    info: ModelInfo
    tensors: Mapping[str, Tensor] = field(repr=False)
    """What `Predictor.state` and `stored_traces` give."""
    _predictors: dict[torch.device, Predictor] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        support: Embeddings,
        plan: TrialPlan,
        method: str,
        label: str | None,
        traces: Mapping[str, Tensor] | None = None,
    ) -> "Model":
        """A predictor that was fitted on `support`, the items of `plan`. `method` is the text that names it.

        `traces` stand in for `stored_traces`, where the support's files cannot all be read.
        """
        predictor, support = without_idle_encoders(predictor, support)
        dataset, encoders = support.dataset, [encoding.encoder for encoding in support.encodings]
        named = [ModelEncoder(encoder.lasting_name, encoder.identity) for encoder in encoders]
        first, *further = named or [ModelEncoder(support.name, support.features.identity)]
        whole = dataset.whole
        reach = fit_reach(predictor.fitted.support.pool.vectors, plan)
        info = ModelInfo(
            method=method,
            options={name: getattr(predictor.method, name) for name in options_of(predictor.method)},
            label=label,
            data=dataset.name,
            classes=plan.classes,
            class_order=dataset.class_order(label),
            support=tuple(dataset.ids.tolist()),
            digests=tuple(dataset.items.contents.tolist()) if dataset.has_images else None,
            encoder=first,
            calibration=predictor.calibration,
            reach=reach.distances,
            strays=reach.strays,
            likeness=fit_likeness(predictor.fitted.support.pool.vectors, plan),
            review=predictor.review,
            reading=dataset.images.reading if dataset.has_images else PixelReading(),
            further_encoders=tuple(further),
            group=plan.leak.group,
            teach_only=tuple(np.flatnonzero(~plan.may_test).tolist()),
            confounds=plan.confounds,
            dimensions=dataset.items.dimensions if isinstance(dataset.items, Vectors) else (),
            seen=record_of(whole, (), plan.networks),
            object_labels=object_labels(dataset, plan),
            descriptions=dict(predictor.method.descriptions) if isinstance(predictor.method, Blend | ZeroShot) else {},
            unlabelled=record_of(whole, [whole.take(whole.rows(plan.unlabelled))], ()),
        )
        return cls(info, {**predictor.state(), **(traces or stored_traces(support))})

    def __repr__(self) -> str:
        return f"<Classifier of {listing(self.info.classes)}: {self.describe()}>"

    @cached_property
    def identity(self) -> str:
        """A digest of all that it holds."""
        digests = {}
        for name, tensor in self.tensors.items():
            digests[name] = content_digest(tensor.contiguous().view(-1).view(torch.uint8).numpy().tobytes())
        return fingerprint(self.info, digests)

    @property
    def classes(self) -> list[str]:
        """Its classes, in the order of their names."""
        return list(self.info.classes)

    @property
    def support_classes(self) -> dict[str, str]:
        """The class of each training image, by its id."""
        codes = support_codes(self.tensors["rows"], len(self.info.support))
        return {id_: self.info.classes[code] for id_, code in zip(self.info.support, codes, strict=True)}

    @property
    def method(self) -> Method:
        """Its method, with the options and descriptions that it was fitted with."""
        method = parse_method(self.info.method)
        declared = options_of(method)  # a user's own method may have lost one since
        options: dict[str, Any] = {name: value for name, value in self.info.options.items() if name in declared}
        if self.info.descriptions:
            options["descriptions"] = self.info.descriptions
        return replace(method, **options)

    def describe(self) -> str:
        """A few sentences on what it is and how it does, after any confound."""
        return " ".join([*(confound.sentence for confound in self.info.confounds[:1]), self.info.performance()])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file."""
        write_tensors(Path(path), MODEL, self.info, self.tensors)

    def predictor(self, device: torch.device) -> Predictor:
        """The fitted method on a device, made from the tensors, so that a model answers as its file will."""
        if device not in self._predictors:
            state = {name: tensor.to(device) for name, tensor in self.tensors.items()}
            self._predictors[device] = Predictor.restore(self.method, self.info.calibration, state)
        return self._predictors[device]

    def predict(
        self,
        dataset: object,
        *,
        precision: float = PRECISION,
        unknown: bool = False,
        sort_into: str | os.PathLike[str] | None = None,
        encoder: str | None = None,
        device: str = "auto",
        progress: Progress | None = None,
    ) -> pd.DataFrame:
        """One row for each input: id, prediction, confidence, the nearest support images, `p_CLASS` for each class,
        `unlike`, and `decision` with its `reason`. A box adds its image and its corners, and a model with a good class
        adds `defect_score` and `verdict`. A file that cannot be read is "unreadable", has no class, and fails.

        `dataset` is what `open_data` gives or takes, such as a path, a PIL image, an array or a list of those.
        The decision is "accept" or "review", so that the share `precision` of the accepted ones is right. The table's
        `attrs["source"]` says whether the batch is from a new source, which also gives a warning.
        With `unknown`, an image that is farther from every class than its held-out objects were is called "unknown",
        for "review". `encoder` says where the model's encoder is, if its file has moved.
        `sort_into` is a folder that gets a copy of each image, under its class, `review` or `unreadable`.
        The images do not join the cache, and a call on files that was interrupted resumes when it is made again.
        """
        given = dataset.spec if isinstance(dataset, Dataset) else None
        spec = DataSpec(os.fspath(dataset)) if isinstance(dataset, str | os.PathLike) else given
        usual = Settings.from_environment(device)
        with shown(progress) as report, usual.writing(), self.scratch(usual, spec, unknown, precision) as settings:
            data = data_to_classify(dataset, self.info, self.tensors["support"].shape[1], report, settings)
            if not isinstance(dataset, Dataset):
                for notice in reading_notices(self.info, data):
                    warnings.warn(str(notice), stacklevel=2)
            table = self.predict_in_chunks(data, encoder, unknown, settings, report, precision)
            for notice in trust_notices(self.info, table, precision):
                if notice.code == NEW_SOURCE:
                    warnings.warn(str(notice), stacklevel=2)
            if sort_into is not None:
                copied = sorting.sort_into(Path(sort_into).expanduser(), data, table, self.info, report)
                for notice in copied.notices:
                    warnings.warn(str(notice), stacklevel=2)
            return table

    def predict_in_chunks(
        self,
        dataset: Dataset,
        encoder: str | None,
        unknown: bool,
        settings: Settings,
        progress: Progress,
        precision: float = PRECISION,
    ) -> pd.DataFrame:
        """The table of `predict`, for open data. Its images join the cache, unless `scratch` gave `settings`."""
        run = PredictionRun(self, dataset, encoder, unknown, precision, settings, progress)
        run.classify()
        return run.table()

    def scratch(
        self, settings: Settings, data: DataSpec | None, unknown: bool, precision: float
    ) -> AbstractContextManager[Settings]:
        """Settings for images that are classified once. The same request finds an interrupted run again."""
        if data is None or not data.data:
            return scratch.resumable(settings, uuid.uuid4().hex)
        files = msgspec.structs.replace(data, data=str(Path(data.data).resolve()), edits={})
        return scratch.resumable(settings, self.identity, plain(files), unknown, precision)

    def embed(self, dataset: Dataset, encoder: str | None, settings: Settings, progress: Progress) -> Embeddings:
        """The dataset's vectors from the model's own encoder, and from no other."""
        load_plugins(settings.plugins)
        needs = self.method.needs | Needs.PATCHES if holds_bank(self.tensors) else self.method.needs
        if isinstance(dataset.items, Vectors):
            dim = self.tensors["support"].shape[1]
            if dataset.items.vectors.shape[1] != dim or needs & (Needs.FEATURE_MAPS | Needs.PATCHES):
                raise UserError(
                    f"This model cannot use the vectors of {dataset.name}: it needs images, or {dim} numbers for each."
                )
            given, fitted = dataset.items.dimensions, self.info.dimensions
            if given and fitted and given != fitted:
                raise UserError(f"This model needs the columns {listing(fitted)}, in that order, not {listing(given)}.")
            return embed_dataset(dataset, None, settings)
        names = checked_encoders(self.info, encoder, settings)
        as_fitted, patches = read_as_fitted(self.info, dataset), Needs.PATCHES in needs
        return Embeddings.join([embed_dataset(as_fitted, name, settings, progress, patches=patches) for name in names])

    def embedder(self, encoder: str | None, settings: Settings) -> Embed:
        """`embed`, for one chunk after another."""
        return lambda dataset, progress: self.embed(dataset, encoder, settings, progress)

    def predict_embedded(
        self, embeddings: Embeddings, unknown: bool = False, precision: float = PRECISION
    ) -> pd.DataFrame:
        """Each image's own answer, for vectors from `embed`. The batch as a whole is not checked."""
        predictor = self.predictor(embeddings.tensor().device)
        return answer_table(self.info, predictor, embeddings, unknown, precision)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Open a classifier that a command or the app saved. It has `classes`, and `predict(dataset)`."""
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"load_model takes the path of a saved classifier, not a {type(path).__name__}.")
    file = Path(path).absolute()
    info = read_info(Path(path), MODEL)
    if info.review is None and info.likeness is None:
        info = msgspec.structs.replace(info, likeness=_earlier_likeness(file, file_stamp(file)))
    if stored_version(file, MODEL) >= _FIRST_WHOLE_VERSION:
        return Model(info, read_tensors(Path(path), MODEL))
    return Model(info, _migrated(file, file_stamp(file), split_text(info.method)[0].lower()))


@lru_cache(maxsize=8)
def _earlier_likeness(path: Path, stamp: object) -> Likeness | None:
    """An earlier model does not say which of its images show one object, so that is told from their distances."""
    tensors = read_tensors(path, MODEL)
    codes = support_codes(tensors["rows"], len(tensors["support"]))
    return fit_likeness(tensors["support"], TrialPlan.of_codes(np.array(codes)))


@lru_cache(maxsize=2)
def _migrated(path: Path, stamp: object, method: str) -> dict[str, Tensor]:
    """Remembered, since an earlier `auto` has to be fitted, which takes seconds on thousands of images."""
    return migrated_tensors(method, read_tensors(path, MODEL))


def is_model(path: Path) -> bool:
    """Whether `Model.save` wrote the file."""
    return is_of_format(path, MODEL)
