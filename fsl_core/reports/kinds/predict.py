"""A saved classifier's predictions, or their heat maps."""

import shutil
from pathlib import Path

import msgspec
import pandas as pd

from fsl_core.base.formats import Format
from fsl_core.base.schema import Json, as_json
from fsl_core.base.storage import file_digest
from fsl_core.classifier.info import MODEL
from fsl_core.classifier.model import load_model
from fsl_core.classifier.predictions import with_decisions
from fsl_core.classifier.trust.decisions import NO_PROMISE
from fsl_core.classifier.trust.review import check_precision
from fsl_core.classifier.trust.source import SOURCE, Source, source_of
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.networks.tensor_files import read_info
from fsl_core.methods.registry import load_plugins
from fsl_core.reports.heat_maps import write_heat_maps
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import PredictionSpec

HEAT_MAPS = "heat-maps.zip"
"""In the folder of a job that asked for them."""


class _Predictions(msgspec.Struct):
    columns: dict[str, list[bool | int | float | str]]
    source: Source | None = None


def _from_version_1(body: Json) -> Json:
    table = with_decisions(pd.DataFrame(body["columns"]), NO_PROMISE)
    return body | {"columns": table.to_dict("list")}


_PREDICTIONS = Format("predictions", _Predictions, {1: _from_version_1}, formerly="results")


def save_predictions(folder: Path, table: pd.DataFrame) -> None:
    """Write the table into a job's folder."""
    _PREDICTIONS.save(folder / "predictions.json", _Predictions(table.to_dict("list"), source_of(table)))


class PredictKind(Kind[PredictionSpec]):
    reads_labels = False
    answers_unreadable = True

    def resolve(self) -> tuple[PredictionSpec, Inputs]:
        check_precision(self.spec.precision)
        model = Path(self.spec.model)
        names = read_info(model, MODEL).encoder_names(self.spec.encoder)
        encoders = self.encoders(*names) if self.dataset.has_images and names != [STORED] else {}
        plugins = load_plugins(self.settings.plugins)
        return self.spec, Inputs(encoders=encoders, plugins=plugins, model=file_digest(model))

    def run(self) -> pd.DataFrame:
        spec, model = self.spec, load_model(self.spec.model)
        return model.predict_in_chunks(
            self.dataset, spec.encoder, spec.unknown, self.settings, self.progress, spec.precision
        )

    def store(self, folder: Path, watch: Watch) -> None:
        if not self.spec.heat_maps:
            save_predictions(folder, self.run())
            return
        model, pictures = load_model(self.spec.model), (folder / HEAT_MAPS).with_suffix("")
        write_heat_maps(model, self.dataset, pictures, self.spec.encoder, self.settings, self.progress)
        shutil.make_archive(str(pictures), "zip", folder, pictures.name)
        shutil.rmtree(pictures)

    @staticmethod
    def load(folder: Path) -> pd.DataFrame:
        stored = _PREDICTIONS.load(folder / "predictions.json")
        table = pd.DataFrame(stored.columns)
        if stored.source:
            table.attrs[SOURCE] = as_json(stored.source)
        return table
