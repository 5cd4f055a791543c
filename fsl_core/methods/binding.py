"""Make a method ready for some embeddings: check that they have what it needs, and find its checkpoint."""

from pathlib import Path

from fsl_core.base.errors import Unavailable, UserError
from fsl_core.base.notices import OptionValue, Remedy
from fsl_core.base.settings import Settings
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED, Features
from fsl_core.encoders.hub import TEXT_ENCODER, TEXT_ENCODER_GB
from fsl_core.encoders.names import short_name
from fsl_core.encoders.networks.checkpoint import Checkpoint, FrozenEncoder, library
from fsl_core.methods.method import Method, Needs, title_of

BASE_SET = "cifar100"
"""The download to train on where the user's own classes should stay unseen."""


class NeedsCheckpoint(Unavailable):
    def __init__(self, kind: str, encoder: str) -> None:
        data = "" if encoder == STORED else f" One can be trained on your own data, or on the download {BASE_SET}."
        super().__init__(
            f"There is no {kind} checkpoint for the encoder {short_name(encoder)}.{data}", _training(kind, encoder)
        )
        self.kind = kind


def bind(method: Method, embeddings: Embeddings) -> Method:
    """The method, ready to fit. Raises Unavailable."""
    return method.bind(embeddings, checkpoint_for(method, embeddings.features, embeddings.settings))


def checkpoint_for(method: Method, features: Features, settings: Settings) -> Checkpoint | None:
    """The checkpoint that the method's option names, or the default; None if it needs none. Raises Unavailable."""
    encoder, kind = features.encoder, method.checkpoint_kind
    title, used = title_of(type(method)), short_name(features.name)
    if Needs.FEATURE_MAPS in method.needs and not features.has_feature_maps:
        raise Unavailable(
            f"{title} needs feature maps, and {used} vectors have none. Open the images with an "
            "encoder such as resnet18, or train VFH, which works on vectors."
        )
    if Needs.PATCHES in method.needs and not features.has_patches:
        example = f"{features.name if features.has_feature_maps else 'dinov2-small'}+patches"
        raise Unavailable(
            f"{title} needs patches, and {used} vectors have none. Open the images with the encoder {example}."
        )
    if Needs.NAMES in method.needs and not features.has_text_side:
        text = f"{title} uses the classes' names, and {used} vectors cannot be compared with words."
        remedy = Remedy(f"Use {TEXT_ENCODER}, a download of {TEXT_ENCODER_GB:g} GB", {"encoder": TEXT_ENCODER})
        raise Unavailable(text, remedy if encoder else Remedy(f"Open the images themselves, with {TEXT_ENCODER}"))
    if kind is None:
        return None
    if typed := getattr(method, "checkpoint", None):
        return _named(typed, kind, features, settings)
    if encoder and encoder.checkpoint and encoder.checkpoint.tensors(f"{kind}.") and not encoder.readout.suffix:
        return encoder.checkpoint  # they were trained together
    if fitting := checkpoints_for(kind, features, settings):
        return fitting[0]
    raise NeedsCheckpoint(kind, features.name)


def checkpoints_for(kind: str, features: Features, settings: Settings) -> list[Checkpoint]:
    """The library's checkpoints that fit; the first is the default."""
    return [
        checkpoint
        for checkpoint in library(settings)
        if checkpoint.kind == kind and checkpoint.info.encoder and _fits(checkpoint.info.encoder, kind, features)
    ]


def _training(kind: str, encoder: str) -> Remedy:
    options: dict[str, OptionValue] = {"vector": True} if kind == "vfh" else {}
    if encoder != STORED:
        options["encoder"] = encoder
    return Remedy("Train one", options, "train membership" if kind == "membership" else "train hallucinator")


def _fits(made_for: FrozenEncoder, kind: str, features: Features) -> bool:
    """`+layers` and `+patches` change an encoder's vectors, and not its feature maps."""
    identity = features.migrated(made_for.identity)
    same_maps = features.encoder is not None and identity == features.encoder.network_identity
    return identity == features.identity or (kind == "tfh" and same_maps)


def _named(typed: str, kind: str, features: Features, settings: Settings) -> Checkpoint:
    listed = [found for found in library(settings) if typed in (found.path.name, found.path.stem)]
    checkpoint = listed[0] if listed and not Path(typed).is_file() else Checkpoint.open(settings.permitted(typed))
    made_for = checkpoint.info.encoder
    if checkpoint.kind != kind or made_for is None:
        raise UserError(f"{typed} is a checkpoint of the kind '{checkpoint.kind}', and this method needs '{kind}'.")
    # Stored vectors do not name their encoder, so their length is all that can be checked.
    plausible = features.encoder is None and made_for.dim == features.stored_dim
    if not _fits(made_for, kind, features) and not plausible:
        raise Unavailable(
            f"{typed} was trained for the encoder {short_name(made_for.name, [features.name])}, and "
            f"{short_name(features.name, [made_for.name])} has other weights, preprocessing or read-out. "
            "Use that encoder.",
            _training(kind, features.name),
        )
    return checkpoint
