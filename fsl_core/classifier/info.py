"""The description that a saved classifier holds beside its tensors."""

import msgspec

from fsl_core.base.formats import Format
from fsl_core.base.schema import Json, as_json
from fsl_core.classifier.calibration import Calibration
from fsl_core.classifier.defects import DefectRule, quoted
from fsl_core.classifier.trust.likeness import Likeness
from fsl_core.classifier.trust.review import ReviewRule
from fsl_core.data.reading import VERSION_1, PixelReading
from fsl_core.methods.method import Value
from fsl_core.methods.registry import split_text
from fsl_core.validation.confounds.confound import Confound


class ModelEncoder(msgspec.Struct, frozen=True):
    name: str
    identity: str


class Expected(msgspec.Struct, frozen=True):
    """The balanced accuracy on new objects that an assessment gave it."""

    accuracy: float
    ci95: tuple[float, float]
    across: str | None = None
    """The site or the confound that it was tested across."""


class ModelInfo(msgspec.Struct, frozen=True):
    method: str
    """As the user wrote it."""
    options: dict[str, Value]
    """The value of each of its options, so that a new default does not change it."""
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
    """For each class, how far a member may be from its nearest support image."""
    reading: PixelReading
    """How its images were read, and new ones will be."""
    further_encoders: tuple[ModelEncoder, ...] = ()
    """The encoders whose vectors follow the first one's."""
    group: str | None = None
    """The labelling that was named as the objects."""
    expected: Expected | None = None
    defects: DefectRule | None = None
    dimensions: tuple[str, ...] = ()
    """The columns of a DataFrame that were its vectors."""
    confounds: tuple[Confound, ...] = ()
    """What predicted its support's classes besides their content."""
    strays: tuple[int, ...] = ()
    """The support's rows that `reach` is not measured from."""
    likeness: Likeness | None = None
    """How far an image may be from the support, and be like it. None if the support cannot show that."""
    review: ReviewRule | None = None
    """None if an earlier release saved it."""
    seen: str = ""
    """The record of the items that its encoders and its method's network were trained on, as a checkpoint has it."""
    untested: str = ""
    """Sentences on why its calibration left out some of the support, or all."""
    object_labels: dict[str, tuple[str, ...]] = {}
    """The support's values in each labelling that may say which object an image shows."""
    teach_only: tuple[int, ...] = ()
    """The support's rows that were not to be tested on."""
    reviewed: tuple[int, ...] = ()
    """The support's rows that were added by fitting it again."""
    descriptions: dict[str, str] = {}
    """The words on its classes that it was fitted with."""
    by_names: bool = False
    """Whether it was made from names alone. No one has labelled its support, which it has not learned from."""
    unlabelled: str = ""
    """The record, as in `seen`, of the unlabelled items that it learned from."""
    class_order: tuple[str, ...] = ()
    """The classes of its data, also those that it has not learned, in the order that gives each its colour."""

    @property
    def encoders(self) -> tuple[ModelEncoder, ...]:
        """All its encoders, in the order of their vectors."""
        return self.encoder, *self.further_encoders

    def performance(self) -> str:
        """A few sentences on what it is and how it does."""
        if self.defects and not (self.expected or self.reviewed):
            return f"It flags what is unlike its images of {quoted(self.defects.goods)}."
        if self.by_names:
            return self.untested
        fit = self.calibration
        text = f"The method {self.method}, fitted on {len(self.support):,} images of {len(self.classes):,} classes."
        if self.defects:
            text += f" It passes what is like {quoted(self.defects.goods)}, and fails the rest."
        if self.expected:
            low, high = self.expected.ci95
            across = f", tested across '{self.expected.across}'" if self.expected.across else ""
            return (
                f"{text} Its assessment expects a balanced accuracy of {self.expected.accuracy:.1%} ({low:.1%} to "
                f"{high:.1%}) on new objects{across}."
            )
        if not fit.left_out:
            return (
                f"{text} {self.untested or 'It has too few shots to calibrate, so its confidence is a rough default.'}"
            )
        if self.untested:
            text += f" {self.untested}"
        across = f", tested across '{fit.across}'" if fit.across else ""
        return (
            f"{text} On left-out support {'groups' if fit.grouped else 'images'} it is {fit.accuracy:.1%} accurate"
            f"{across}, with a calibration error of {fit.error:.1%}."
        )

    def encoder_names(self, moved: str | None) -> list[str]:
        """Where its encoders are. `moved` names them all, separated by commas if there are several."""
        if not moved:
            return [encoder.name for encoder in self.encoders]
        return [name.strip() for name in moved.split(",")] if self.further_encoders else [moved]


_FSN_DEFAULTS: dict[str, Value] = {"combine": "fuzzy", "max_simplices": 256}
_VERSION_3_DEFAULTS: dict[str, dict[str, Value]] = {
    "subspace": {"dim": 2},
    "fsn": _FSN_DEFAULTS,
    "fsn-learned": _FSN_DEFAULTS,
    "ridge": {"strength": 0.1},
    "patches": {"strength": 0.1},
    "logistic": {"strength": 0.02},
}


def _from_version_3(body: Json) -> Json:
    name, given = split_text(body["method"])
    defaults = _VERSION_3_DEFAULTS.get(name.lower(), {})
    return body | {"options": {option: value for option, value in defaults.items() if option not in given}}


MODEL = Format("model", ModelInfo, {1: lambda body: {"reading": as_json(VERSION_1)} | body, 3: _from_version_3})
