"""A classifier from the classes' names alone."""

from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import fit_classifier
from fsl_core.classifier.model import Model
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.embeddings.texts import no_text_side, text_aligned
from fsl_core.encoders.hub import TEXT_ENCODER
from fsl_core.methods.class_names import class_vectors, name_as_words, name_cosines
from fsl_core.methods.zero_shot import ZeroShot
from fsl_core.specs.request import GuessSpec
from fsl_core.studies.assess.planning import checked_descriptions
from fsl_core.validation.plan import TrialPlan
from fsl_core.validation.sample import MOST_UNLABELLED, capped_rows

_TASK = "label"


def described_classes(dataset: Dataset, spec: GuessSpec) -> dict[str, str]:
    """The classes to sort by, each with its description or the empty text, once they are known to be usable."""
    names = sorted({clean(name) for name in spec.classes} - {""})
    if not dataset.has_images:
        raise UserError(f"{dataset.name} holds vectors, which names cannot be compared with. Open the images.")
    if len(names) < 2:
        raise UserError("Sorting needs the names of at least two classes, separated by commas.")
    if len(dataset) < len(names):
        raise UserError(f"{dataset.title} has {counted(len(dataset), 'image')}, fewer than the classes. Name fewer.")
    given = checked_descriptions(names, spec.descriptions)
    readings = {name: (name_as_words(name), given.get(name, "")) for name in names}
    if silent := [name for name in names if not any(readings[name])]:
        raise UserError(f"These names say nothing about their images: {listing(silent)}. Name the classes in words.")
    uses = Counter(readings.values())
    if alike := [name for name in names if uses[readings[name]] > 1]:
        raise UserError(f"These names read alike, so nothing tells them apart: {listing(alike)}. Keep one of each.")
    return {name: given.get(name, "") for name in names}


def names_encoder(dataset: Dataset, spec: GuessSpec, settings: Settings) -> str:
    """The encoder that reads the names, once the spec is known to suit the data."""
    described_classes(dataset, spec)
    if len(spec.encoders) > 1:
        raise UserError(f"Names are read by one encoder, not by {listing(spec.encoders)}. Name one, or none.")
    features = Features.of(dataset, next(iter(spec.encoders), TEXT_ENCODER), settings)
    if not features.has_text_side:
        raise no_text_side(features.name)
    return features.name


def model_of_names(dataset: Dataset, spec: GuessSpec, settings: Settings, progress: Progress) -> Model:
    """A `zero-shot` classifier. A model has to have a support, so the best match for each name stands for one."""
    encoder = names_encoder(dataset, spec, settings)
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
    untested = "It knows the classes by their names alone, so it has no accuracy figure."
    return replace(model, info=msgspec.structs.replace(model.info, untested=untested, by_names=True))
