"""A run record holds what was asked and what came out, so that the numbers can be made again and compared."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress
from fsl_core.base.schema import Json
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.migration import with_stored_levels
from fsl_core.data.opening import open_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.names import short_name
from fsl_core.methods.registry import method_title
from fsl_core.reports.kinds.assess import AssessKind
from fsl_core.reports.kinds.compare import CompareKind
from fsl_core.reports.kinds.diagnose import DiagnoseKind
from fsl_core.reports.paths import checkpoint_file, checkpoint_moves, moved
from fsl_core.reports.requests import Inputs
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import NO_GROUP, NO_SITE, REPEATS
from fsl_core.studies.assess.answer import Answer, answer_with_notices
from fsl_core.studies.compare.results import Comparison, ComparisonSummary, Difference, comparison_from_version_1
from fsl_core.studies.diagnose.run import Diagnosis, diagnosis_from_version_1
from fsl_core.validation.leaks.leak import KINDS

RECORD_FILE = "record.json"
_LIBRARIES = ("fewshot-explorer", "torch", "numpy", "umap-learn")
_TOLERANCE = 0.003  # another device or precision moves an accuracy by less than this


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
    body = _with_earlier_protocol(body)
    return body | {
        "data": with_stored_levels(body["data"], body),
        "assessment": body.get("assessment") and _of_one_source(answer_with_notices(body["assessment"])),
        "comparison": comparison_from_version_1(body["comparison"]),
        "diagnosis": body["diagnosis"] and diagnosis_from_version_1(body["diagnosis"]),
    }


def _with_earlier_protocol(body: Json) -> Json:
    """Up to version 3 any labelled image was tested on, and episodes kept apart only the groups that were asked for."""

    def unsearched(study: Json) -> Json:
        settings = study["settings"]
        if settings.get("episode"):
            return study | {"settings": settings | {"group": NO_GROUP}}
        return study if settings.get("group") == REPEATS else study | {"settings": settings | {"ignore": KINDS}}

    data, diagnosis = body["data"], body["diagnosis"]
    return body | {
        "data": data | {"no_guess": [*data.get("no_guess", ()), "test", "sources", "seen", "folders"]},
        "comparison": unsearched(body["comparison"]),
        "diagnosis": diagnosis and unsearched(diagnosis),
    }


def _of_one_source(answer: Json) -> Json:
    """Up to version 3 no assessment was tested across a confound."""
    return answer | {"settings": answer["settings"] | {"site": NO_SITE}}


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


@dataclass(frozen=True)
class Replay:
    """The new results, and how they compare with the record's."""

    comparison: Comparison
    diagnosis: Diagnosis | None
    reproduced: bool
    changes: list[str]
    answer: Answer | None = None


def recorded_data(
    record: Record, data: str | None, table: Path | None, settings: Settings, progress: Progress
) -> Dataset:
    """The record's data, from `data` and `table` if they have moved."""
    spec = msgspec.structs.replace(
        record.data, data=data or record.data.data, table=str(table) if table else record.data.table
    )
    try:
        return open_dataset(spec, settings, progress)
    except UserError as error:
        moved = Remedy("If the data or its table has moved, say where it is", {"data": None, "table": None})
        raise UserError(error.notice.text, *error.notice.remedies, moved) from error


def with_checkpoints_found(record: Record, settings: Settings) -> Record:
    """The record with the present path of each checkpoint that has been renamed or moved."""
    record = moved(record, checkpoint_moves(record.inputs, settings))
    for name in record.inputs.encoders:
        if (file := checkpoint_file(name)) and not settings.permitted(file).is_file():
            raise UserError(
                f"This record needs the checkpoint {Path(file).name}, and no file with its content is in its folder "
                "or in the library. Put a copy in either, under any name."
            )
    return record


def run_again(record: Record, dataset: Dataset, settings: Settings, progress: Progress) -> Replay:
    """Run the record's studies again, with the very checkpoints that it names, whatever has been trained since."""
    checkpoints = record.inputs.checkpoints
    comparison = CompareKind(dataset, record.comparison.settings, settings, progress, recorded=checkpoints).run()
    diagnosis = DiagnoseKind(dataset, record.diagnosis.settings, settings, progress).run() if record.diagnosis else None
    answer = (
        AssessKind(dataset, record.assessment.settings, settings, progress).run().answer if record.assessment else None
    )
    now = record_of(dataset, comparison, diagnosis, settings, answer)
    different = [*_different_results(record, now), *_different_findings(record, now), *_different_verdicts(record, now)]
    changes = [*_different_inputs(record, now, dataset, settings), *different]
    return Replay(comparison, diagnosis, not different, changes, answer)


def _different_inputs(then: Record, now: Record, dataset: Dataset, settings: Settings) -> Iterator[str]:
    encoders = {name: Features.of(dataset, name, settings).migrated(old) for name, old in then.inputs.encoders.items()}
    knows_all = bool(then.inputs.release)  # version 1 recorded neither labels nor plugins
    changed = {
        "images": then.comparison.about.data_identity != now.comparison.about.data_identity,
        "labels": knows_all and then.inputs.labels != now.inputs.labels,
        "encoders' weights": encoders != now.inputs.encoders,
        "checkpoints": then.inputs.checkpoints.keys() != now.inputs.checkpoints.keys(),
        "plugins": knows_all and sorted(then.inputs.plugins) != sorted(now.inputs.plugins),
    }
    yield from (f"The {what} are not those of the record." for what, differs in changed.items() if differs)


def _different_results(then: Record, now: Record) -> Iterator[str]:
    accuracies = {(row.method, row.encoder, row.shots): row.accuracy for row in now.comparison.results}
    reasons = {(entry.method, entry.encoder): entry.reason for entry in now.comparison.skipped}
    for row in then.comparison.results:
        was = f"{method_title(row.method)} with {short_name(row.encoder)} at {row.shots} shots was {row.accuracy:.2%}"
        accuracy = accuracies.get((row.method, row.encoder, row.shots))
        if accuracy is None:
            yield f"{was}, and is now skipped. {reasons.get((row.method, row.encoder), '')}".strip()
        elif abs(accuracy - row.accuracy) > _TOLERANCE:
            yield f"{was}, and is now {accuracy:.2%}."
    if then.assessment and now.assessment:
        figures = _assessed(now.assessment)
        for name, before in _assessed(then.assessment).items():
            if abs((after := figures.get(name, 0)) - before) > _TOLERANCE:
                yield f"The assessed {name} was {before:.2%}, and is now {after:.2%}."


def _assessed(answer: Answer) -> dict[str, float]:
    figures = {} if answer.accuracy is None else {"accuracy": answer.accuracy}
    if answer.test:
        figures["accuracy on the test split"] = answer.test.accuracy
    if answer.pass_fail and answer.pass_fail.auroc:
        figures["AUROC"] = answer.pass_fail.auroc.value
    sites = answer.sites.items()
    return figures | {f"accuracy at '{name}'": site.accuracy for name, site in sites if site.accuracy is not None}


def _different_findings(then: Record, now: Record) -> Iterator[str]:
    """A sentence for each diagnostic whose verdict has changed."""
    if then.diagnosis and now.diagnosis:
        for name, finding in then.diagnosis.diagnostics.items():
            if name == "duplicates" and set(KINDS) <= set(then.diagnosis.settings.ignore):
                continue  # its verdict came from a search that this request leaves out
            if (verdict := now.diagnosis.diagnostics[name].verdict) != finding.verdict:
                yield f"{name} was {finding.verdict}, and is now {verdict}."


def _different_verdicts(then: Record, now: Record) -> Iterator[str]:
    """A sentence for each paired difference whose verdict has changed. One that is gone is a skipped result."""

    def pair(paired: Difference) -> tuple[object, ...]:
        return paired.method, paired.encoder, paired.against, paired.against_encoder, paired.shots

    verdicts = {pair(paired): paired.verdict for paired in now.comparison.differences}
    for paired in then.comparison.differences:
        if (verdict := verdicts.get(pair(paired), paired.verdict)) != paired.verdict:
            yield (
                f"{method_title(paired.method)} with {short_name(paired.encoder)} at {paired.shots} shots was "
                f"'{paired.verdict}' against {method_title(paired.against)}, and is now '{verdict}'."
            )
