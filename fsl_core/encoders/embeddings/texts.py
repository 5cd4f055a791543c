"""Vectors of words, in the space of an encoder's images."""

from collections.abc import Sequence

import numpy as np
from torch.nn import functional

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.settings import Settings
from fsl_core.base.storage import content_digest, fingerprint
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.store import Store
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.hub import TEXT_ENCODER
from fsl_core.encoders.readout import POOLED


def embed_texts(texts: Sequence[str], encoder: Encoder, settings: Settings) -> np.ndarray:
    """Unit vectors [text, dim] of one or more texts. The text side is loaded only for those that the cache lacks."""
    if encoder.text_side is None:
        raise no_text_side(encoder.name)
    store = Store(settings.cache_dir / "embeddings" / fingerprint("texts", 1, encoder.weights))
    texts = [text.encode(errors="replace").decode() for text in texts]  # a file's name may hold a lone surrogate
    keys = [content_digest(text.encode()) for text in texts]
    text_of = dict(zip(keys, texts, strict=True))
    while (vectors := store.read(keys)) is None:
        if missing := store.missing(keys):
            found = encoder.text_side([text_of[key] for key in missing])
            store.write(missing, functional.normalize(found.float(), dim=1).numpy())
    return vectors


def text_aligned(embeddings: Embeddings) -> tuple[Encoder, slice] | None:
    """The first of the encoders that has a text side, and the columns that its texts can be compared with."""
    pooled = [part for part in embeddings.parts if part.name == POOLED]
    for encoding, part in zip(embeddings.encodings, pooled, strict=False):  # stored vectors have no encoding
        if encoding.encoder.text_side:
            return encoding.encoder, part.columns
    return None


def no_text_side(name: str) -> UserError:
    """The error for words that were given to an encoder of images alone."""
    return UserError(f"{name} cannot read words.", Remedy(f"Use {TEXT_ENCODER}", {"encoder": TEXT_ENCODER}))
