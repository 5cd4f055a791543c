"""What an evaluation says."""

import msgspec

from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice, as_texts
from fsl_core.base.schema import Json, as_json, plain
from fsl_core.classifier.scoring.score import Score
from fsl_core.specs.request import EvaluationSpec
from fsl_core.validation.exact_intervals import Gain


class Difference(Gain, frozen=True):
    against: Score
    """The other classifier's figures."""
    fixed: tuple[str, ...]
    """The ids that only this classifier gets right."""
    broken: tuple[str, ...]
    """The ids that only the other one does."""


class Slice(msgspec.Struct, frozen=True):
    """The figures on the images that have one value of a labelling."""

    accuracy: float
    """Balanced over the classes that it has."""
    ci95: tuple[float, float]
    images: int
    objects: int
    lacks: tuple[str, ...]
    """The classes that it has no image of."""
    difference: Gain | None = None


class Evaluation(Score, frozen=True, kw_only=True):
    """A saved classifier's figures, with the images behind them. Accuracies are fractions."""

    answers: dict[str, dict[str, tuple[str, ...]]]
    """True class -> predicted class -> ids, the surest first. Classes that were not learned are here too."""
    slices: dict[str, Slice]
    """By the values of the labelling `settings.by`, the least accurate first."""
    difference: Difference | None
    left_out_ids: dict[str, tuple[str, ...]]
    """By reason."""
    notes: tuple[Notice, ...]
    settings: EvaluationSpec
    data: str
    """The data's title."""
    encoders: tuple[str, ...]
    class_order: tuple[str, ...] = ()
    """The classes of the classifier's data, in the order that gives each its colour."""

    @property
    def names(self) -> list[str]:
        """Every class that an image has or was given."""
        return sorted(set(self.answers).union(*self.answers.values()))

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """True class -> predicted class -> the number of images."""
        names = self.names
        return {true: {name: len(row.get(name, ())) for name in names} for true, row in self.answers.items()}

    def to_dict(self) -> Json:
        """The command's JSON."""
        difference = None
        if gain := self.difference:
            difference = as_json(gain) | {"verdict": gain.verdict, "against": gain.against.to_dict()}
        mistakes = [
            {"id": id_, "label": true, "prediction": name}
            for true, row in self.answers.items()
            for name, ids in row.items()
            for id_ in ids
            if name != true
        ]
        return super().to_dict() | {
            "confusion": self.confusion,
            "mistakes": mistakes,
            "left_out_ids": as_json(self.left_out_ids),
            "slices": as_json(self.slices),
            "difference": difference,
            "notes": as_texts(self.notes),
            "settings": {name: value for name, value in plain(self.settings).items() if name != "kind"},
        }


EVALUATION = Format("evaluation", Evaluation)
