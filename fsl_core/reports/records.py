"""A run record holds what was asked and what came out, so that the numbers can be made again."""

from importlib.metadata import version

import msgspec

from fsl_core.base.formats import Format
from fsl_core.base.schema import Json
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.migration import with_stored_levels
from fsl_core.reports.kinds.assess import AssessKind
from fsl_core.reports.kinds.compare import CompareKind
from fsl_core.reports.requests import Inputs
from fsl_core.specs.data import DataSpec
from fsl_core.studies.assess.answer import Answer, answer_with_notices
from fsl_core.studies.compare.results import Comparison, ComparisonSummary, comparison_from_version_1
from fsl_core.studies.diagnose.run import Diagnosis, diagnosis_from_version_1

RECORD_FILE = "record.json"
_LIBRARIES = ("fewshot-explorer", "torch", "numpy", "umap-learn")


class Record(msgspec.Struct, frozen=True):
    """`data`, `inputs` and the `settings` of the comparison and the diagnosis are the resolved request."""

    data: DataSpec
    inputs: Inputs
    libraries: dict[str, str]
    comparison: ComparisonSummary
    diagnosis: Diagnosis | None
    files: dict[str, str] | None = None
    """The digest of each file that was written beside it, by its path. Version 1 lists none."""
    assessment: Answer | None = None


def _from_version_1(body: Json) -> Json:
    """Version 1 has no `inputs`, and knows a checkpoint by its file's name alone."""
    about = body["comparison"]["about"]
    checkpoints = {entry: {"path": name} for entry, name in about["checkpoints"].items()}
    return body | {"inputs": {"encoders": about["encoders"], "checkpoints": checkpoints}}


def _from_version_3(body: Json) -> Json:
    """Version 3 holds its results as version 1 of their own formats does, and some split folders as levels."""
    return body | {
        "data": with_stored_levels(body["data"], body),
        "assessment": body.get("assessment") and answer_with_notices(body["assessment"]),
        "comparison": comparison_from_version_1(body["comparison"]),
        "diagnosis": body["diagnosis"] and diagnosis_from_version_1(body["diagnosis"]),
    }


RECORD = Format("record", Record, {1: _from_version_1, 3: _from_version_3}, indent=1)


def record_of(
    dataset: Dataset,
    comparison: Comparison,
    diagnosis: Diagnosis | None,
    settings: Settings,
    answer: Answer | None = None,
) -> Record:
    """The record of results that were just computed on this dataset."""
    request = CompareKind(dataset, comparison.spec, settings, recorded=comparison.checkpoints).request()
    inputs = request.inputs
    if answer:
        inputs = inputs.joined(AssessKind(dataset, answer.settings, settings).resolve()[1])
    libraries = {name: version(name) for name in _LIBRARIES}
    return Record(request.data, inputs, libraries, comparison.summary(), diagnosis, assessment=answer)
