"""A classifier for images that can be saved, and applied to other data in another process."""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fsl_core.base.errors import UserError, listing
from fsl_core.base.progress import Progress, shown
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_stamp
from fsl_core.classifier import sorting
from fsl_core.classifier.defects import DefectRule, defect_odds
from fsl_core.classifier.idle_encoders import without_idle_encoders
from fsl_core.classifier.info import MODEL, ModelEncoder, ModelInfo
from fsl_core.classifier.inputs import checked_encoders, data_to_classify, read_as_fitted, reading_notices
from fsl_core.classifier.migration import migrated_tensors
from fsl_core.classifier.predictions import (
    CERTAINTY,
    COLUMNS,
    DEFECT_KIND,
    DEFECT_SCORE,
    NEAREST,
    PROBABILITY,
    STRANGERS,
    UNKNOWN,
    UNLIKE,
    UNLIKENESS,
    VERDICT,
    no_class,
    with_decisions,
    with_every_input,
    with_source,
)
from fsl_core.classifier.predictor import Outputs, Predictor
from fsl_core.classifier.reach import Reach, fit_reach, out_of_reach
from fsl_core.classifier.scoring.memory import object_labels, stored_traces
from fsl_core.classifier.trust.decisions import Trust, decide, threshold_of
from fsl_core.classifier.trust.likeness import Likeness, fit_likeness
from fsl_core.classifier.trust.notices import NEW_SOURCE, trust_notices
from fsl_core.classifier.trust.review import check_precision
from fsl_core.classifier.trust.source import Batch, check_source
from fsl_core.data.annotations.regions import regions_of
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.data.reading import PixelReading
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset, embedded_chunks
from fsl_core.encoders.networks.seen import record_of
from fsl_core.encoders.networks.tensor_files import is_of_format, read_info, read_tensors, stored_version, write_tensors
from fsl_core.methods.blend import Blend
from fsl_core.methods.episodes import Pool
from fsl_core.methods.method import Method, Needs, options_of
from fsl_core.methods.patch_bank import holds_bank
from fsl_core.methods.registry import load_plugins, parse_method, split_text
from fsl_core.methods.zero_shot import ZeroShot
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

    @property
    def classes(self) -> list[str]:
        """Its classes, in the order of their names."""
        return list(self.info.classes)

    @property
    def support_classes(self) -> dict[str, str]:
        """The class of each training image, by its id."""
        codes = _support_codes(self.tensors).tolist()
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
        """
        with shown(progress) as report:
            data = data_to_classify(dataset, self.info, self.tensors["support"].shape[1], report)
            if not isinstance(dataset, Dataset):
                for notice in reading_notices(self.info, data):
                    warnings.warn(str(notice), stacklevel=2)
            settings = Settings.from_environment(device)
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
        """`predict`, a chunk of images at a time, so that only the table grows with the data."""
        check_precision(precision)
        chunks = embedded_chunks(dataset, lambda part, report: self.embed(part, encoder, settings, report), progress)
        answers, batch = [], Batch(len(dataset))
        faults: dict[str, str] = {}
        for embeddings, lost in chunks:
            faults |= lost
            if embeddings is not None:
                answers.append(self.predict_embedded(embeddings, unknown, precision))
                batch.add(embeddings, answers[-1][UNLIKENESS].to_numpy())
        source, groups = check_source(batch, self.tensors["support"], self.info.likeness, bool(self.info.defects))
        return with_source(with_every_input(answers, faults, dataset, self.info, unknown), source, groups)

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

    def predict_embedded(
        self, embeddings: Embeddings, unknown: bool = False, precision: float = PRECISION
    ) -> pd.DataFrame:
        """Each image's own answer, for vectors from `embed`. The batch as a whole is not checked."""
        queries = Pool.of(embeddings)
        predictor = self.predictor(queries.vectors.device)
        outputs = predictor.outputs(queries)
        trust = self.trust(queries.vectors, outputs, precision)
        neighbours = [np.array(self.info.support, dtype=object)[rows] for rows in trust.nearest.T.cpu().numpy()]
        classes, probabilities = np.array(self.info.classes, dtype=object), outputs.logits.softmax(1).cpu().numpy()
        columns = (
            embeddings.dataset.ids,
            classes[outputs.distances.argmin(1).cpu().numpy()],
            probabilities.max(1),
            neighbours[0],
        )
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        if boxes := regions_of(embeddings.dataset):
            table = table.join(pd.DataFrame([boxes.regions[id_] for id_ in embeddings.dataset.ids]))
        if unknown:
            table[UNKNOWN] = self.is_unknown(queries.vectors).cpu().numpy()
        if self.info.defects:
            table = table.assign(**self._pass_or_fail(self.info.defects, outputs))
        if unknown:
            table.loc[table[UNKNOWN], ["prediction", "confidence"]] = no_class(UNKNOWN, self.info), np.nan
        if len(classes) > 1:
            table = table.join(pd.DataFrame(probabilities, columns=[PROBABILITY + name for name in classes]))
        further = {
            **dict.fromkeys(NEAREST[1:], ""),
            **dict(zip(NEAREST[1:], neighbours[1:], strict=False)),
            CERTAINTY: trust.certainty.cpu().numpy(),
            UNLIKE: trust.unlike.cpu().numpy(),
            UNLIKENESS: trust.unlikeness.cpu().numpy() if self.info.likeness else np.nan,
            STRANGERS: 0,
        }
        return with_decisions(table.assign(**further), trust.reasons(threshold_of(self.info, precision) < math.inf))

    def trust(self, vectors: Tensor, outputs: Outputs, precision: float = PRECISION) -> Trust:
        """Whether each of `vectors` [query, dim] is unlike the training images, and whether its answer is accepted."""
        support = self.predictor(vectors.device).fitted.support.pool.vectors
        codes = torch.tensor(_support_codes(self.tensors).tolist(), device=vectors.device)
        defect_scores = self.defect_scores(outputs) if self.info.defects else None
        return decide(self.info, (support, codes), vectors, outputs.logits, defect_scores, precision)

    def is_unknown(self, vectors: Tensor) -> Tensor:
        """Whether each of `vectors` [query, dim] is farther from every class than its held-out objects were."""
        support = self.predictor(vectors.device).fitted.support
        return out_of_reach(vectors, support, Reach(self.info.reach, self.info.strays))

    def defect_scores(self, outputs: Outputs) -> Tensor:
        """The defect score [query] of each answer, for a model with a good class."""
        rule, anomaly_scores = self.info.defects, outputs.anomaly_scores
        assert rule and anomaly_scores is not None
        return rule.scores(anomaly_scores.double(), defect_odds(outputs.logits, self.info.classes, rule.goods))

    def _pass_or_fail(self, rule: DefectRule, outputs: Outputs) -> dict[str, np.ndarray]:
        """The columns that the rule adds. Without classes of defects, its verdict is the prediction too."""
        scores = self.defect_scores(outputs).cpu().numpy()
        fails = scores >= rule.threshold
        columns = {DEFECT_SCORE: scores, VERDICT: np.where(fails, "fail", "pass")}
        if len(self.info.classes) == 1:
            return columns | {
                "prediction": np.where(fails, rule.failing_class, rule.good),
                "confidence": np.full(len(fails), np.nan),
            }
        classes, logits = np.array(self.info.classes, dtype=object), outputs.logits.cpu().numpy()
        is_defect = ~np.isin(classes, rule.goods)
        kinds = classes[is_defect][logits[:, is_defect].argmax(1)] if is_defect.any() else rule.failing_class
        return columns | {DEFECT_KIND: np.where(fails, kinds, "")}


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
    return fit_likeness(tensors["support"], TrialPlan.of_codes(_support_codes(tensors)))


def _support_codes(tensors: Mapping[str, Tensor]) -> np.ndarray:
    """The class [image] of each training image, as its position among the classes."""
    codes = np.zeros(len(tensors["support"]), dtype=np.int64)
    for code, rows in enumerate(tensors["rows"].tolist()):
        codes[[row for row in rows if row >= 0]] = code
    return codes


@lru_cache(maxsize=2)
def _migrated(path: Path, stamp: object, method: str) -> dict[str, Tensor]:
    """Remembered, since an earlier `auto` has to be fitted, which takes seconds on thousands of images."""
    return migrated_tensors(method, read_tensors(path, MODEL))


def is_model(path: Path) -> bool:
    """Whether `Model.save` wrote the file."""
    return is_of_format(path, MODEL)
