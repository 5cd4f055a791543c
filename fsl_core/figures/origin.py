"""What a chart or a table is about. Every export carries it, because a file outlives the page that it came from."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fsl_core.base.notices import Notice
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import short_name
from fsl_core.figures.remarks import assessment_remarks, episode_remarks, notices_in, remarks
from fsl_core.figures.text import printable, to_csv
from fsl_core.specs.data import DataSpec, titled
from fsl_core.specs.request import TrainingSpec
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.compare.single import EpisodeRun

if TYPE_CHECKING:
    from fsl_core.studies.assess.answer import Answer
    from fsl_core.studies.diagnose.run import Diagnosis


@dataclass(frozen=True)
class Origin:
    """The data and the encoders behind a result, and the warnings that limit it."""

    data: str
    """Its name, with the filter in force."""
    encoders: tuple[str, ...]
    warnings: tuple[Notice, ...] = ()

    @classmethod
    def of_embeddings(cls, embeddings: Embeddings) -> "Origin":
        """The origin of a chart that is drawn from these vectors."""
        return cls(embeddings.dataset.title, (embeddings.name,))

    @classmethod
    def of_comparison(cls, comparison: Comparison) -> "Origin":
        """The data and encoders as they were when the comparison ran."""
        about = comparison.about
        return cls(titled(about.data, about.narrowing or about.where), comparison.encoders).warned(remarks(comparison))

    @classmethod
    def of_episode(cls, run: EpisodeRun) -> "Origin":
        """The origin of one episode's charts and contact sheet."""
        return cls.of_embeddings(run.embeddings).warned(episode_remarks(run))

    @classmethod
    def of_assessment(cls, answer: "Answer", data: str) -> "Origin":
        """The origin of an assessment of the data with this title."""
        return cls(data, answer.settings.encoders).warned(assessment_remarks(answer))

    @classmethod
    def of_diagnosis(cls, diagnosis: "Diagnosis", data: str) -> "Origin":
        """The origin of a diagnosis of the data with this title."""
        return cls(data, (diagnosis.settings.encoder or STORED,)).warned(notices_in(diagnosis))

    @classmethod
    def of_training(cls, data: DataSpec, spec: TrainingSpec) -> "Origin":
        """The origin of a training's charts. The encoder is the one that is trained, or the frozen one."""
        encoder = spec.arch if spec.network == "encoder" else spec.encoder or STORED
        return cls(titled(Path(data.data).name, data.narrowing), (encoder,))

    def warned(self, notices: Iterable[Notice]) -> "Origin":
        """The same origin, with those of the notices that limit the result."""
        return replace(self, warnings=tuple(notice for notice in notices if notice.severity != "info"))

    @property
    def warning_lines(self) -> list[str]:
        """Each warning as an export gives it, without the remedies, which are for the one who ran it."""
        return [f"Warning: {notice.text.removeprefix('Warning: ')}" for notice in self.warnings]

    @property
    def encoder_names(self) -> list[str]:
        """The encoders' names, shortened as far as they stay distinct."""
        return [short_name(name, self.encoders) for name in self.encoders]

    def __str__(self) -> str:
        names = ", ".join("stored vectors" if name == STORED else name for name in self.encoder_names)
        return f"Data: {self.data}. {'Encoders' if len(self.encoders) > 1 else 'Encoder'}: {names}."


def signed(note: str, origin: Origin | None) -> str:
    """An export's caption: the note and the origin on one line, and each warning on another."""
    lines = [f"{note} {origin or ''}".strip(), *(origin.warning_lines if origin else ())]
    return "\n".join(map(printable, lines))


def with_warnings(table: pd.DataFrame, origin: Origin | None) -> pd.DataFrame:
    """The table with any warnings on every row, so that no filter or sorting loses them."""
    return table.assign(warnings=" ".join(origin.warning_lines)) if origin and origin.warnings else table


def signed_csv(table: pd.DataFrame, note: str, origin: Origin | None) -> bytes:
    """The table as CSV. That has no caption, so every row names the origin, and the first holds the note."""
    full = table.reset_index(drop=True)
    if origin:
        full = full.assign(source_data=origin.data, source_encoder=", ".join(origin.encoder_names))
    if note:
        full = full.assign(caption=pd.Series([note]))
    content = to_csv(with_warnings(full, origin))
    # A program that reads plain UTF-8 must not lose its first column to a mark that only the folder's name calls for.
    if content.startswith(BOM_UTF8) and to_csv(table).isascii():
        return content.removeprefix(BOM_UTF8)
    return content
