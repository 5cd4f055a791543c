"""What a saved classifier says of itself."""

import msgspec

from fsl_core.base.formats import Format
from fsl_core.classifier.calibration import Calibration
from fsl_core.classifier.defects import DefectRule
from fsl_core.data.reading import VERSION_1, PixelReading


class ModelEncoder(msgspec.Struct, frozen=True):
    name: str
    identity: str


class Expected(msgspec.Struct, frozen=True):
    """The balanced accuracy on new objects that an assessment gave it."""

    accuracy: float
    ci95: tuple[float, float]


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
    further_encoders: tuple[ModelEncoder, ...] = ()
    """Those whose vectors follow the first one's."""
    group: str | None = None
    """The labelling that was named as the objects."""
    expected: Expected | None = None
    defects: DefectRule | None = None
    dimensions: tuple[str, ...] = ()
    """The columns of a DataFrame that were its vectors."""

    @property
    def encoders(self) -> tuple[ModelEncoder, ...]:
        """In the order of their vectors."""
        return self.encoder, *self.further_encoders

    def encoder_names(self, moved: str | None) -> list[str]:
        """Where its encoders are. `moved` names them all, separated by commas if there are several."""
        if not moved:
            return [encoder.name for encoder in self.encoders]
        return [name.strip() for name in moved.split(",")] if self.further_encoders else [moved]


MODEL = Format("model", ModelInfo)
