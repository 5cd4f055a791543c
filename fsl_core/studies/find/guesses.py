"""A model's guesses for images without a label: from the labels so far, or from the classes' names alone."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Notice, as_texts, info
from fsl_core.base.progress import Progress
from fsl_core.base.schema import Json
from fsl_core.base.settings import Settings
from fsl_core.classifier import sorting
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import ACCEPT, DECISION, REVIEW, readable, unreadable, unreadable_notices
from fsl_core.classifier.suggest import few_of_each
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.embeddings.texts import no_text_side, text_aligned
from fsl_core.encoders.hub import TEXT_ENCODER
from fsl_core.methods.class_names import class_vectors, name_cosines, spoken
from fsl_core.methods.zero_shot import ZeroShot
from fsl_core.specs.request import AssessmentSpec, GuessSpec
from fsl_core.studies.assess.planning import checked_descriptions
from fsl_core.studies.assess.standard import fit_standard, standard_encoders
from fsl_core.validation.leaks.leak import KINDS
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import MOST_UNLABELLED, capped_rows

TO_LABEL = 5
"""How many labels of each class give a first accuracy."""
NO_ACCURACY = (
    f"These are guesses from the names alone, and nothing says how many are right. To learn that, label about "
    f"{TO_LABEL} images of each class."
)
_TASK = "label"


@dataclass(frozen=True, eq=False)
class Guesses:
    """A classifier's answers for images that no one has labelled, with no claim of their accuracy."""

    table: pd.DataFrame = field(repr=False)
    """As `predict` gives it."""
    model: Model
    data: str
    notes: tuple[Notice, ...]
    accuracy: None = None
    ci95: None = None

    @property
    def counts(self) -> dict[str, int]:
        """The number of images that each class was given."""
        counts = Counter(readable(self.table)["prediction"])
        return {name: counts[name] for name in self.model.classes}

    @property
    def to_label(self) -> list[str]:
        """The ids of the images to label first."""
        return sample_of_each(dict(readable(self.table)[["id", "prediction"]].to_numpy()))

    def sort_into(self, folder: Path, dataset: Dataset, progress: Progress) -> sorting.Sorted:
        """Copy each image of the data into the folder of its guess, although no guess is certain enough to accept."""
        table = self.table.assign(**{DECISION: self.table[DECISION].replace(REVIEW, ACCEPT)})
        return sorting.sort_into(folder, dataset, table, self.model.info, progress)

    def to_dict(self) -> Json:
        """The command's JSON."""
        return {
            "accuracy": self.accuracy,
            "ci95": self.ci95,
            "method": self.model.info.method,
            "encoder": self.model.info.encoder.name,
            "predictions": self.counts,
            "guesses": readable(self.table)[["id", "prediction", "confidence"]].to_dict("records"),
            "skipped": [{"id": id_, "reason": reason} for id_, reason in unreadable(self.table)],
            "to_label": self.to_label,
            "notes": as_texts(self.notes),
        }


def sample_of_each(guesses: dict[str, str], each: int = TO_LABEL) -> list[str]:
    """The ids of `each` images of every guessed class. They are random, since the surest would flatter an accuracy."""
    ids, taken = np.random.default_rng(0).permutation(sorted(guesses)).tolist(), Counter[str]()
    chosen = []
    for id_ in ids:
        taken[guesses[id_]] += 1
        if taken[guesses[id_]] <= each:
            chosen.append(id_)
    return sorted(chosen, key=guesses.__getitem__)


def guess_encoders(dataset: Dataset, spec: GuessSpec, settings: Settings) -> list[str]:
    """The encoders that the guesses need, once the spec is known to suit the data."""
    if not spec.classes:
        return standard_encoders(dataset, AssessmentSpec(dataset.column(spec.label), encoders=spec.encoders), settings)
    described_classes(dataset, spec)
    if len(spec.encoders) > 1:
        raise UserError(f"Names are read by one encoder, not by {listing(spec.encoders)}. Name one, or none.")
    features = Features.of(dataset, next(iter(spec.encoders), TEXT_ENCODER), settings)
    if not features.has_text_side:
        raise no_text_side(features.name)
    return [features.name]


def described_classes(dataset: Dataset, spec: GuessSpec) -> dict[str, str]:
    """The classes to sort by, each with its description or the empty text, once they are known to be usable."""
    names = sorted({clean(name) for name in spec.classes} - {""})
    if not dataset.has_images:
        raise UserError(f"{dataset.name} holds vectors, which names cannot be compared with. Open the images.")
    if len(names) < 2:
        raise UserError("Sorting needs the names of at least two classes, separated by commas.")
    if len(dataset) < len(names):
        raise UserError(f"{dataset.title} has {counted(len(dataset), 'image')}, fewer than the classes. Name fewer.")
    given = checked_descriptions(lambda typed: _name_among(names, typed), spec.descriptions)
    readings = {name: (spoken(name), given.get(name, "")) for name in names}
    if silent := [name for name in names if not any(readings[name])]:
        raise UserError(f"These names say nothing about their images: {listing(silent)}. Name the classes in words.")
    uses = Counter(readings.values())
    if alike := [name for name in names if uses[readings[name]] > 1]:
        raise UserError(f"These names read alike, so nothing tells them apart: {listing(alike)}. Keep one of each.")
    return {name: given.get(name, "") for name in names}


def _name_among(names: list[str], typed: str) -> str:
    if alike := [name for name in names if name.casefold() == clean(typed).casefold()]:
        return clean(typed) if clean(typed) in alike else alike[0]
    raise UserError(f"There is no class '{typed}' to describe. Choose from: {listing(names, 20)}.")


def guess(dataset: Dataset, spec: GuessSpec, settings: Settings, progress: Progress) -> Guesses:
    """Guess by the spec's names if it has some, and else by the standard classifier of the labels."""
    notes = []
    if spec.classes:
        model, asked = _of_names(dataset, spec, settings, progress), dataset
        notes.append(info("no-accuracy", NO_ACCURACY))
        if dataset.labels:
            notes.append(info("labels-unused", f"The labels in {listing(dataset.labels)} were not used."))
    else:
        label = dataset.column(spec.label)
        plan = few_of_each(TrialPlan.of_labels(dataset, label), np.random.default_rng(0))
        support = {id_: plan.classes[code] for id_, code in zip(plan.ids, plan.codes, strict=True)}
        task = AssessmentSpec(label, encoders=spec.encoders, ignore=tuple(KINDS))  # a search would hold up each click
        model, _ = fit_standard(dataset, support, task, settings, progress)
        asked = dataset.take(np.flatnonzero(dataset.codes(label)[1] < 0))
    table = model.predict_in_chunks(asked, None, False, settings, progress)
    return Guesses(table, model, dataset.title, (*notes, *unreadable_notices(table)))


def _of_names(dataset: Dataset, spec: GuessSpec, settings: Settings, progress: Progress) -> Model:
    """A `zero-shot` classifier. A model has to have a support, so the best match for each name stands for one."""
    (encoder,) = guess_encoders(dataset, spec, settings)
    embeddings = embed_dataset(dataset, encoder, settings, progress)
    sample = embeddings.take(
        capped_rows([np.arange(len(embeddings.vectors))], MOST_UNLABELLED, np.random.default_rng(0))
    )
    descriptions, aligned = described_classes(sample.dataset, spec), text_aligned(sample)
    assert aligned
    names, ids = list(descriptions), sample.dataset.ids
    texts = class_vectors(names, descriptions, aligned[0], settings)
    assert texts is not None
    cosines = name_cosines(torch.from_numpy(sample.vectors[:, aligned[1]]), texts)
    rows, ways = linear_sum_assignment(cosines.numpy(), maximize=True)
    support = {ids[row]: names[way] for row, way in zip(rows, ways, strict=True)}
    plan = TrialPlan.of_labels(replace(sample.dataset, labels={}).relabel({_TASK: support}), _TASK)
    plan = replace(plan, unlabelled=tuple(np.delete(ids, rows)))
    fit = fit_classifier(ZeroShot(descriptions=descriptions), sample, plan, folds=[])
    model = Model.of(fit.predictor, fit.support, plan, ZeroShot.name, _TASK)
    return replace(model, info=msgspec.structs.replace(model.info, by_names=True))
