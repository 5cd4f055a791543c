"""What a chart or a table is about. Every export carries it, because a file outlives the page that it came from."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import short_name
from fsl_core.figures.text import to_csv
from fsl_core.specs.data import DataSpec, titled
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare.results import Comparison


@dataclass(frozen=True)
class Origin:
    """The data and the encoders behind a result."""

    data: str
    """Its name, with the filter in force."""
    encoders: tuple[str, ...]

    @classmethod
    def of_embeddings(cls, embeddings: Embeddings) -> "Origin":
        """The origin of a chart that is drawn from these vectors."""
        return cls(embeddings.dataset.title, (embeddings.name,))

    @classmethod
    def of_comparison(cls, comparison: Comparison) -> "Origin":
        """The data and encoders as they were when the comparison ran."""
        about = comparison.about
        return cls(titled(about.data, about.narrowing or about.where), comparison.encoders)

    @classmethod
    def of_training(cls, data: DataSpec, spec: TrainingSpec) -> "Origin":
        """The origin of a training's charts. The encoder is the one that is trained, or the frozen one."""
        encoder = spec.arch if spec.network == "encoder" else spec.encoder or STORED
        return cls(titled(Path(data.data).name, data.narrowing), (encoder,))

    @property
    def encoder_names(self) -> list[str]:
        """The encoders' names, shortened as far as they stay distinct."""
        return [short_name(name, self.encoders) for name in self.encoders]

    def __str__(self) -> str:
        names = ", ".join("stored vectors" if name == STORED else name for name in self.encoder_names)
        return f"Data: {self.data}. {'Encoders' if len(self.encoders) > 1 else 'Encoder'}: {names}."


def signed(note: str, origin: Origin | None) -> str:
    """An export's caption: the note, followed by the origin."""
    return f"{note} {origin or ''}".strip()


def signed_csv(table: pd.DataFrame, note: str, origin: Origin | None) -> bytes:
    """The table as CSV. That has no caption, so every row names the origin, and the first holds the note."""
    full = table.reset_index(drop=True)
    if origin:
        full = full.assign(source_data=origin.data, source_encoder=", ".join(origin.encoder_names))
    if note:
        full = full.assign(caption=pd.Series([note]))
    content = to_csv(full)
    # A program that reads plain UTF-8 must not lose its first column to a mark that only the folder's name calls for.
    if content.startswith(BOM_UTF8) and to_csv(table).isascii():
        return content.removeprefix(BOM_UTF8)
    return content
