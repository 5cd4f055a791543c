"""Help with labelling: the images to label next, and a model's guesses for the others."""

from dataclasses import dataclass

import pandas as pd

from fsl_core.base.progress import silent
from fsl_core.base.settings import Settings
from fsl_core.classifier.predictions import readable
from fsl_core.classifier.suggest import Guess, suggest
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, uncached
from fsl_core.encoders.embeddings.features import Features
from fsl_core.specs.request import GuessSpec
from fsl_core.studies.guess.guesses import guess, guess_encoders

_BATCH = 20  # images
_MOST_QUICK = 5000  # encoded images: more take longer to guess than a worker takes to start


@dataclass(frozen=True)
class Review:
    """A model's guesses, which stay as they are while they are being mended."""

    of: tuple[str, GuessSpec]
    """The images' identity, and what was asked."""
    labelled: dict[str, str]
    """The labels that they were made from."""
    guesses: dict[str, Guess]


def next_batch(embeddings: Embeddings, column: str, seed: int) -> list[str]:
    """The ids of the images that are most worth labelling next. `column` may be a new labelling."""
    dataset = embeddings.dataset
    return dataset.ids[suggest(embeddings, column if column in dataset.labels else None, _BATCH, seed)].tolist()


def guesses_in(predictions: pd.DataFrame) -> dict[str, Guess]:
    """The class and the confidence of every image that could be read, the least confident first."""
    rows = readable(predictions).sort_values("confidence")[["id", "prediction", "confidence"]].to_numpy()
    return {id_: Guess(name, confidence) for id_, name, confidence in rows}


def quick_predictions(dataset: Dataset, spec: GuessSpec, settings: Settings) -> pd.DataFrame | None:
    """The table of the guesses if they can be made within a click, and None if they need a worker."""
    if len(dataset) > _MOST_QUICK or any(
        Features.of(dataset, name, settings).has_patches or uncached(dataset, name, settings)
        for name in guess_encoders(dataset, spec, settings)
    ):
        return None
    return guess(dataset, spec, settings, silent).table
