"""Help with labelling, which must answer within a click and so runs without a worker."""

from dataclasses import dataclass

from fsl_core.classifier.suggest import Guess, guesses, suggest
from fsl_core.encoders.embeddings.embed import Embeddings

_BATCH = 20  # images


@dataclass(frozen=True)
class Review:
    """A model's guesses, which stay as they are while they are being mended."""

    of: tuple[str, str]
    """The embeddings' identity, and the labelling."""
    labelled: dict[str, str]
    """The labels that they were made from."""
    guesses: dict[str, Guess]


def next_batch(embeddings: Embeddings, column: str, seed: int) -> list[str]:
    """The ids of the images that are most worth labelling next. `column` may be a new labelling."""
    dataset = embeddings.dataset
    return dataset.ids[suggest(embeddings, column if column in dataset.labels else None, _BATCH, seed)].tolist()


def review_of(embeddings: Embeddings, column: str, earlier: Review | None) -> Review | None:
    """The earlier review if it is of these images and this labelling, or else a new one if there is enough to guess."""
    dataset, subject = embeddings.dataset, (embeddings.identity, column)
    if earlier and earlier.of == subject:
        return earlier
    labelled = dataset.classes_of(column) if column in dataset.labels else {}
    if len(set(labelled.values())) < 2 or len(labelled) == len(dataset):
        return None
    return Review(subject, labelled, guesses(embeddings, column))
