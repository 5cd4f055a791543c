"""A saved classifier's predictions, or their heat maps."""

import shutil
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

import msgspec
import pandas as pd

from fsl_core.base.formats import Format
from fsl_core.base.schema import Json, as_json
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_digest, file_stamp
from fsl_core.classifier.info import MODEL
from fsl_core.classifier.model import Model, load_model
from fsl_core.classifier.predictions import with_decisions
from fsl_core.classifier.trust.decisions import NO_PROMISE
from fsl_core.classifier.trust.review import check_precision
from fsl_core.classifier.trust.source import SOURCE, Source, source_of
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.hub import no_substitute
from fsl_core.encoders.networks.tensor_files import read_info
from fsl_core.methods.registry import load_plugins
from fsl_core.reports.heat_maps import write_heat_maps
from fsl_core.reports.requests import Inputs, Kind, Watch
from fsl_core.specs.request import PredictionSpec

HEAT_MAPS = "heat-maps.zip"
"""In the folder of a job that asked for them."""
_MOST_CACHED = 5000  # images of a batch that is reviewed, and so is classified again with other settings or a new fit


class _Predictions(msgspec.Struct):
    columns: dict[str, list[bool | int | float | str]]
    source: Source | None = None
    contents: dict[str, str] = {}
    """The digest of each input as it was classified."""

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.columns)
        if self.source:
            table.attrs[SOURCE] = as_json(self.source)
        return table


def _from_version_1(body: Json) -> Json:
    table = with_decisions(pd.DataFrame(body["columns"]), NO_PROMISE)
    return body | {"columns": table.to_dict("list")}


_PREDICTIONS = Format("predictions", _Predictions, {1: _from_version_1}, formerly="results")


def save_predictions(folder: Path, table: pd.DataFrame, contents: dict[str, str] | None = None) -> None:
    """Write the table into a job's folder."""
    stored = _Predictions(table.to_dict("list"), source_of(table), contents or {})
    _PREDICTIONS.save(folder / "predictions.json", stored)


class PredictKind(Kind[PredictionSpec]):
    reads_labels = False
    answers_unreadable = True
    takes_items_as_found = True
    checked_after = False

    @no_substitute()
    def resolve(self) -> tuple[PredictionSpec, Inputs]:
        check_precision(self.spec.precision)
        model = Path(self.spec.model)
        names = read_info(model, MODEL).encoder_names(self.spec.encoder)
        encoders = self.encoders(*names) if self.dataset.has_images and names != [STORED] else {}
        plugins = load_plugins(self.settings.plugins)
        return self.spec, Inputs(encoders=encoders, plugins=plugins, model=file_digest(model))

    def run(self) -> pd.DataFrame:
        spec, model = self.spec, load_model(self.spec.model)
        with self._settings_for(model) as settings:
            return model.predict_in_chunks(
                self.dataset, spec.encoder, spec.unknown, settings, self.progress, spec.precision
            )

    def _settings_for(self, model: Model) -> AbstractContextManager[Settings]:
        """A small batch joins the cache, and a large one does not."""
        if len(self.dataset) <= _MOST_CACHED:
            return nullcontext(self.settings)
        return model.scratch(self.settings, self.dataset.spec, self.spec.unknown, self.spec.precision)

    def store(self, folder: Path, watch: Watch) -> None:
        if not self.spec.heat_maps:
            save_predictions(folder, self.run(), _contents(self.dataset))
            return
        model, pictures = load_model(self.spec.model), (folder / HEAT_MAPS).with_suffix("")
        with self._settings_for(model) as settings:
            write_heat_maps(model, self.dataset, pictures, self.spec.encoder, settings, self.progress)
        shutil.make_archive(str(pictures), "zip", folder, pictures.name)
        shutil.rmtree(pictures)

    @staticmethod
    def load(folder: Path) -> pd.DataFrame:
        return _PREDICTIONS.load(folder / "predictions.json").table()


def current_predictions(folder: Path, dataset: Dataset) -> tuple[pd.DataFrame, list[str]]:
    """A job's rows for the inputs that are still as it found them, and the ids of the data's other inputs."""
    table, then = _stored(folder / "predictions.json", file_stamp(folder / "predictions.json"))
    now = _contents(dataset)
    unchanged = {id_ for id_, content in now.items() if then.get(id_) == content}
    return table[table["id"].isin(unchanged)], [id_ for id_ in now if id_ not in unchanged]


@lru_cache(maxsize=2)
def _stored(path: Path, stamp: object) -> tuple[pd.DataFrame, dict[str, str]]:
    """Remembered, since a review reads it at every key."""
    stored = _PREDICTIONS.load(path)
    return stored.table(), stored.contents


def _contents(dataset: Dataset) -> dict[str, str]:
    """An input that cannot be read has the reason in place of a digest."""
    reasons = {item.id: item.reason for item in dataset.unreadable}
    return reasons | dict(zip(dataset.ids, dataset.items.contents, strict=True))
