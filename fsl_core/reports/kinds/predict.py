"""A saved classifier's predictions, or their heat maps."""

import shutil
from pathlib import Path

import msgspec
import pandas as pd

from fsl_core.base.formats import Format
from fsl_core.base.schema import Json
from fsl_core.base.storage import file_digest
from fsl_core.classifier.info import MODEL
from fsl_core.classifier.model import load_model
from fsl_core.classifier.predictions import with_decisions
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


def _from_version_1(body: Json) -> Json:
    table = with_decisions(pd.DataFrame(body["columns"]))
    return body | {"columns": table.to_dict("list")}


_PREDICTIONS = Format("predictions", _Predictions, {1: _from_version_1}, formerly="results")


class PredictKind(Kind[PredictionSpec]):
    reads_labels = False
    answers_unreadable = True

    def resolve(self) -> tuple[PredictionSpec, Inputs]:
        model = Path(self.spec.model)
        names = read_info(model, MODEL).encoder_names(self.spec.encoder)
        encoders = self.encoders(*names) if self.dataset.has_images and names != [STORED] else {}
        plugins = load_plugins(self.settings.plugins)
        return self.spec, Inputs(encoders=encoders, plugins=plugins, model=file_digest(model))

    def run(self) -> pd.DataFrame:
        model = load_model(self.spec.model)
        return model.predict_in_chunks(self.dataset, self.spec.encoder, self.spec.unknown, self.settings, self.progress)

    def store(self, folder: Path, watch: Watch) -> None:
        if not self.spec.heat_maps:
            _PREDICTIONS.save(folder / "predictions.json", _Predictions(self.run().to_dict("list")))
            return
        model, pictures = load_model(self.spec.model), (folder / HEAT_MAPS).with_suffix("")
        write_heat_maps(model, self.dataset, pictures, self.spec.encoder, self.settings, self.progress)
        shutil.make_archive(str(pictures), "zip", folder, pictures.name)
        shutil.rmtree(pictures)

    @staticmethod
    def load(folder: Path) -> pd.DataFrame:
        return pd.DataFrame(_PREDICTIONS.load(folder / "predictions.json").columns)
