"""What kind of vectors a dataset gets from an encoder, which is known before any image is encoded."""

from dataclasses import dataclass

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.names import DEFAULT, load_encoder

STORED = "stored"
"""The encoder's name for vectors that came from a file."""


@dataclass(frozen=True)
class Features:
    """The source of a dataset's vectors, which a checkpoint or a model must match."""

    encoder: Encoder | None
    stored_dim: int = 0
    """The length of the vectors, where there is no encoder."""
    joined: tuple[Encoder, ...] = ()
    """Every encoder, where the vectors of several lie side by side."""

    @classmethod
    def of(cls, dataset: Dataset, encoder: str | None, settings: Settings) -> "Features":
        """The features that the named encoder, or the default one, will give the dataset."""
        if not isinstance(dataset.items, Vectors):
            return cls(load_encoder(encoder or DEFAULT, settings))
        if encoder not in (None, STORED):
            remedy = Remedy("Use the vectors as they are", {"encoder": False})
            raise UserError(f"{dataset.name} holds vectors already, so it cannot use {encoder}.", remedy)
        return cls(None, dataset.items.vectors.shape[1])

    @property
    def name(self) -> str:
        """The encoder's name, as the user gave it."""
        if self.joined:
            return " & ".join(encoder.name for encoder in self.joined)
        return self.encoder.name if self.encoder else STORED

    @property
    def identity(self) -> str:
        """The encoders' identity. Stored vectors do not say what made them, so all of one length share one."""
        if self.joined:
            return fingerprint([encoder.identity for encoder in self.joined])
        return self.encoder.identity if self.encoder else f"{STORED}-{self.stored_dim}"

    def migrated(self, stored_identity: str) -> str:
        """An identity from a stored file, as it is computed today."""
        return self.encoder.migrated(stored_identity) if self.encoder else stored_identity

    @property
    def has_feature_maps(self) -> bool:
        """Whether there is a network behind the vectors."""
        return bool(self.encoder and self.encoder.build)

    @property
    def has_text_side(self) -> bool:
        """Whether words can be compared with the vectors."""
        return any(encoder and encoder.text_side for encoder in (self.encoder, *self.joined))

    @property
    def has_patches(self) -> bool:
        """Whether the read-out includes `+patches`."""
        return bool(self.encoder and self.encoder.readout.patches)
