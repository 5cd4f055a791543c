"""A model's guesses for images without a label: from the labels so far, or from the classes' names alone."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, as_texts, info
from fsl_core.base.progress import Progress
from fsl_core.base.schema import Json
from fsl_core.base.settings import Settings
from fsl_core.classifier import sorting
from fsl_core.classifier.model import Model
from fsl_core.classifier.predictions import ACCEPT, DECISION, REVIEW, readable, unreadable, unreadable_notices
from fsl_core.classifier.suggest import quick_plan
from fsl_core.data.dataset import Dataset
from fsl_core.specs.request import AssessmentSpec, GuessSpec
from fsl_core.studies.assess.standard import fit_standard, standard_encoders
from fsl_core.studies.guess.by_names import model_of_names, names_encoder
from fsl_core.validation.leaks.leak import KINDS

TO_LABEL = 5
"""How many labels of each class give a first accuracy."""
NO_ACCURACY = (
    f"These are guesses from the names alone, and nothing says how many are right. To learn that, label about "
    f"{TO_LABEL} images of each class."
)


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
    """The ids of `each` random images of every guessed class, since the surest would flatter an accuracy.

    It is no uniform sample: the images that were given a rare guess count for more in it than in the data.
    """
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
    return [names_encoder(dataset, spec, settings)]


def guess(dataset: Dataset, spec: GuessSpec, settings: Settings, progress: Progress) -> Guesses:
    """Guess by the spec's names if it has some, and else by the standard classifier, which revises earlier guesses."""
    notes = []
    if spec.classes:
        model, asked = model_of_names(dataset, spec, settings, progress), dataset
        if dataset.labels:
            notes.append(info("labels-unused", f"The labels in {listing(dataset.labels)} were not used."))
        notes.append(info("no-accuracy", NO_ACCURACY))
    else:
        label = dataset.column(spec.label)
        model = _model_of_labels(dataset, label, spec.encoders, settings, progress)
        asked = dataset.take(np.flatnonzero((dataset.labels[label] == "") | dataset.guessed(label)))
    table = model.predict_in_chunks(asked, None, False, settings, progress)
    return Guesses(table, model, dataset.title, (*notes, *unreadable_notices(table)))


def _model_of_labels(
    dataset: Dataset, label: str, encoders: tuple[str, ...], settings: Settings, progress: Progress
) -> Model:
    """The standard classifier of the `quick_plan`. The other guesses' images teach it as unlabelled ones."""
    plan = quick_plan(dataset, label, np.random.default_rng(0))
    support = {id_: plan.classes[code] for id_, code in zip(plan.ids, plan.codes, strict=True)}
    if unused := [id_ for id_ in dataset.ids[dataset.guessed(label)] if id_ not in support]:
        dataset = dataset.relabel({label: dict.fromkeys(unused, "")})
    task = AssessmentSpec(label, encoders=encoders, ignore=tuple(KINDS))  # a search would hold up each click
    return fit_standard(dataset, support, task, settings, progress)[0]
