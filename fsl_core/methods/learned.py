"""Find the checkpoint that a learned method needs for an encoder."""

from contextlib import suppress
from pathlib import Path

from fsl_core.data.opening import permitted
from fsl_core.embeddings.embed import Embeddings
from fsl_core.errors import Unavailable, UserError
from fsl_core.networks.checkpoint import Checkpoint, library

TRAIN_COMMANDS = {"tfh": "hallucinator", "vfh": "hallucinator --vector", "membership": "membership"}


class NeedsCheckpoint(Unavailable):
    def __init__(self, kind: str, encoder: str) -> None:
        super().__init__(
            f"There is no {kind} checkpoint for the encoder {encoder}. Train one on the Train page, or with "
            f"`fewshot train {TRAIN_COMMANDS[kind]} DATA --encoder {encoder}`."
        )
        self.kind = kind


def checkpoints_for(kind: str, encoder_identity: str) -> list[Checkpoint]:
    """The library's checkpoints that fit; the first is the default."""
    return [c for c in library() if c.kind == kind and c.about["encoder"]["identity"] == encoder_identity]


def find_checkpoint(kind: str, typed: str | None, embeddings: Embeddings) -> Checkpoint:
    fitting = checkpoints_for(kind, embeddings.encoder_identity)
    if typed is None:
        with suppress(IndexError):
            return fitting[0]
        raise NeedsCheckpoint(kind, embeddings.name)
    named = [checkpoint for checkpoint in library() if typed in (checkpoint.path.name, checkpoint.path.stem)]
    checkpoint = named[0] if named and not Path(typed).is_file() else Checkpoint.open(permitted(typed))
    if checkpoint.kind != kind:
        raise UserError(f"{typed} is a checkpoint of the kind '{checkpoint.kind}', and this method needs '{kind}'.")
    made_for = checkpoint.about["encoder"]
    # Stored vectors do not name their encoder, so their length is all that can be checked.
    plausible = embeddings.encoder is None and made_for["dim"] == embeddings.vectors.shape[1]
    if made_for["identity"] != embeddings.encoder_identity and not plausible:
        raise Unavailable(
            f"{typed} was trained for the encoder {made_for['name']}, and {embeddings.name} has other weights or "
            f"preprocessing. Use that encoder, or train a new one with `fewshot train {TRAIN_COMMANDS[kind]}`."
        )
    return checkpoint
