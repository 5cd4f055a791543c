"""What each kind of request computes, and the file in its job's folder that holds the result."""

import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
import pandas as pd

from fsl_core.base.formats import Format
from fsl_core.base.progress import History, Progress
from fsl_core.base.settings import Settings
from fsl_core.base.storage import write_bytes
from fsl_core.classifier.model import Model, load_model, run_prediction
from fsl_core.classifier.onnx.export import run_export
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.reports.heat_maps import write_heat_maps
from fsl_core.reports.requests import Spec
from fsl_core.specs.assess import AssessmentSpec
from fsl_core.specs.classifier import PredictionSpec
from fsl_core.specs.compare import ComparisonSpec
from fsl_core.specs.diagnose import DiagnosisSpec
from fsl_core.specs.encode import EncodingSpec
from fsl_core.specs.export import ExportSpec
from fsl_core.specs.report import ReportSpec
from fsl_core.specs.training import EstimateSpec, TrainingSpec
from fsl_core.studies.assess.answer import ANSWER, Answer
from fsl_core.studies.assess.run import run_assessment
from fsl_core.studies.compare.compare import run_comparison
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.diagnose.run import DIAGNOSIS, Diagnosis, run_diagnosis
from fsl_core.training.train import Training


class _Table(msgspec.Struct):
    columns: dict[str, list[bool | int | float | str]]


class _Estimate(msgspec.Struct):
    seconds: float


_TABLE, _ESTIMATE = Format("results", _Table), Format("results", _Estimate)


def compute(
    dataset: Dataset, spec: Spec, folder: Path, settings: Settings, progress: Progress, watch: Callable[[History], None]
) -> None:
    """Run the spec, and leave its result in the folder, in the cache or in the library."""
    match spec:
        case EncodingSpec():
            embed_dataset(dataset, spec.encoder, settings, progress)
        case AssessmentSpec():
            assessment = run_assessment(
                dataset, spec, settings, progress, lambda first: ANSWER.save(folder / "first.json", first.answer)
            )
            assessment.model.save(folder / "model.safetensors")
            ANSWER.save(folder / "answer.json", assessment.answer)
        case ComparisonSpec():
            run_comparison(dataset, spec, settings, progress).save(folder / "results.npz")
        case DiagnosisSpec():
            DIAGNOSIS.save(folder / "diagnosis.json", run_diagnosis(dataset, spec, settings, progress))
        case ReportSpec():
            from fsl_core.reports.folder import write_folder
            from fsl_core.reports.report import run_report

            report = run_report(dataset, spec, settings, progress)
            write_folder(report_page(folder).parent, report.record, report.files, overwrite=True)
            shutil.make_archive(str(folder / "report"), "zip", folder, "report")
        case PredictionSpec(heat_maps=True):
            pictures = heat_map_archive(folder).with_suffix("")
            write_heat_maps(load_model(spec.model), dataset, pictures, spec.encoder, settings, progress)
            shutil.make_archive(str(pictures), "zip", folder, pictures.name)
            shutil.rmtree(pictures)
        case PredictionSpec():
            table = run_prediction(dataset, spec, settings, progress)
            _TABLE.save(folder / "predictions.json", _Table(table.to_dict("list")))
        case ExportSpec():
            write_bytes(onnx_file(folder), run_export(spec, settings, progress).content)
        case TrainingSpec():
            Training(dataset, spec, settings).run(progress, watch)
        case EstimateSpec():
            _ESTIMATE.save(folder / "estimate.json", _Estimate(Training(dataset, spec.training, settings).estimate()))


def answer(folder: Path) -> Answer:
    """A finished `assess` job's."""
    return ANSWER.load(folder / "answer.json")


def first_answer(folder: Path) -> Answer | None:
    """That of an `assess` job's first encoder, once there is one."""
    return ANSWER.load(folder / "first.json") if (folder / "first.json").exists() else None


def assessed_model(folder: Path) -> Model:
    """The classifier that a finished `assess` job's answer is about."""
    return load_model(folder / "model.safetensors")


def comparison(folder: Path) -> Comparison:
    """A finished `compare` job's."""
    return Comparison.load(folder / "results.npz")


def diagnosis(folder: Path) -> Diagnosis:
    """A finished `diagnose` job's."""
    return DIAGNOSIS.load(folder / "diagnosis.json")


def predictions(folder: Path) -> pd.DataFrame:
    """A finished `predict` job's."""
    return pd.DataFrame(_TABLE.load(folder / "predictions.json").columns)


def heat_map_archive(folder: Path) -> Path:
    """A finished `predict` job's, if it asked for heat maps."""
    return folder / "heat-maps.zip"


def onnx_file(folder: Path) -> Path:
    """A finished `export` job's."""
    return folder / "model.onnx"


def estimated_seconds(folder: Path) -> float:
    """A finished `estimate` job's."""
    return _ESTIMATE.load(folder / "estimate.json").seconds


def report_page(folder: Path) -> Path:
    """A finished `report` job's HTML file."""
    return folder / "report" / "report.html"


def report_archive(folder: Path) -> Path:
    """The same with its figures, tables and record."""
    return folder / "report.zip"
