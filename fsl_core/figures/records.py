"""A run record holds what was asked and what came out, so that the numbers can be made again."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fsl_core.data.dataset import Dataset
from fsl_core.data.opening import reopen
from fsl_core.diagnostics.run import Diagnosis, diagnose
from fsl_core.errors import UserError
from fsl_core.evaluation.compare import compare_as
from fsl_core.evaluation.results import Comparison
from fsl_core.progress import Progress
from fsl_core.storage import load_json

RECORD = "record.json"
_TOLERANCE = 0.003  # another device or precision moves an accuracy by less than this


def record_of(dataset: Dataset, comparison: Comparison, diagnosis: Diagnosis | None) -> dict[str, Any]:
    return {
        "data": dict(dataset.origin),
        "libraries": {name: version(name) for name in ("fewshot-explorer", "torch", "numpy")},
        "comparison": comparison.to_dict(),
        "diagnosis": diagnosis and diagnosis.to_dict(),
    }


@dataclass(frozen=True)
class Replay:
    dataset: Dataset
    comparison: Comparison
    diagnosis: Diagnosis | None
    reproduced: bool
    changes: list[str]


def replay(path: Path, data: str | None, table: Path | None, device: str, progress: Progress) -> Replay:
    record = load_json(path / RECORD if path.is_dir() else path, "record")
    try:
        before, diagnosed, origin = record["comparison"], record["diagnosis"], record["data"]
        settings, about = before["settings"], before["about"]
        then = {(row["method"], row["encoder"], row["shots"]): row["accuracy"] for row in before["results"]}
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} lacks {error}. Use the record as it was written.") from error
    try:
        dataset = reopen(origin | ({"data": data} if data else {}) | ({"table": str(table)} if table else {}), progress)
    except UserError as error:
        raise UserError(f"{error} If the data has moved, give its place with --data or --table.") from error
    comparison = compare_as(dataset, settings, device, progress)
    diagnosis = diagnosed and diagnose(dataset, **diagnosed["settings"], device=device, progress=progress)
    now = {(r.method, r.encoder, r.shots): r.accuracy for r in comparison.results}
    wrong = [
        f"{key[0]} with {key[1]} at {key[2]} shots was {accuracy:.2%}, and is now "
        f"{f'{now[key]:.2%}' if key in now else 'skipped'}."
        for key, accuracy in then.items()
        if abs(now.get(key, -1) - accuracy) > _TOLERANCE
    ]
    for name, finding in (diagnosed["diagnostics"] if diagnosis else {}).items():
        if (verdict := diagnosis.diagnostics[name].verdict) != finding["verdict"]:
            wrong.append(f"{name} was {finding['verdict']}, and is now {verdict}.")
    inputs = {"data_identity": "images", "encoders": "encoders' weights", "checkpoints": "checkpoints"}
    changed = [
        f"The {what} are not those of the record."
        for key, what in inputs.items()
        if comparison.about[key] != about[key]
    ]
    return Replay(dataset, comparison, diagnosis, not wrong, changed + wrong)
