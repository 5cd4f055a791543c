"""What a chart or a table is about. Every export carries it, because a file outlives the page that it came from."""

from dataclasses import dataclass

import pandas as pd

from fsl_core.embeddings.embed import STORED, Embeddings
from fsl_core.encoders.names import short_name
from fsl_core.evaluation.results import Comparison


@dataclass(frozen=True)
class Origin:
    """The data and the encoders behind a result."""

    data: str
    """Its name, with the filter in force."""
    encoders: tuple[str, ...]

    @classmethod
    def of_embeddings(cls, embeddings: Embeddings) -> "Origin":
        """For what is drawn from these vectors."""
        return cls(embeddings.dataset.title, (embeddings.name,))

    @classmethod
    def of_comparison(cls, comparison: Comparison) -> "Origin":
        """As it was when the comparison ran, whatever is open now."""
        about = comparison.about
        data = f"{about.data} ({', '.join(about.where)})" if about.where else about.data
        return cls(data, comparison.encoders)

    def __str__(self) -> str:
        names = ", ".join("stored vectors" if name == STORED else short_name(name) for name in self.encoders)
        return f"Data: {self.data}. {'Encoders' if len(self.encoders) > 1 else 'Encoder'}: {names}."


def signed(note: str, origin: Origin | None) -> str:
    """The caption of an export."""
    return f"{note} {origin or ''}".strip()


def signed_table(table: pd.DataFrame, note: str, origin: Origin | None) -> pd.DataFrame:
    """A CSV has no place for a caption, so every row names the origin, and the first holds the note."""
    table = table.reset_index(drop=True)
    if origin:
        table = table.assign(source_data=origin.data, source_encoder=", ".join(map(short_name, origin.encoders)))
    return table.assign(caption=pd.Series([note])) if note else table
