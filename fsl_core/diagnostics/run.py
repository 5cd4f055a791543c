"""Run every diagnostic."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from fsl_core.data.dataset import Dataset
from fsl_core.diagnostics import (
    bias,
    dimension,
    duplicates,
    independence,
    labels,
    local_only,
    missing_features,
    subspaces,
)
from fsl_core.diagnostics.finding import INCONCLUSIVE, Finding, too_little
from fsl_core.diagnostics.groupings import Grouping
from fsl_core.diagnostics.measurements import Measurements
from fsl_core.diagnostics.sample import LEAST_IMAGES, Sample
from fsl_core.diagnostics.spec import DiagnosisSpec
from fsl_core.diagnostics.summary import Summary, summarise
from fsl_core.embeddings.embed import Features, embed_dataset
from fsl_core.errors import UserError
from fsl_core.formats import Format
from fsl_core.progress import Progress, silent
from fsl_core.schema import Json, as_json, validated
from fsl_core.settings import Settings


@dataclass(frozen=True)
class Diagnosis:
    """The likeliest cause of failure, and each diagnostic's finding by name."""

    summary: Summary
    diagnostics: dict[str, Finding]
    settings: DiagnosisSpec
    """The request that gives this again, with nothing left out."""
    notes: tuple[str, ...]

    def to_dict(self) -> Json:
        """The command's JSON."""
        body = as_json(self)
        del body["settings"]["kind"]
        return body


DIAGNOSIS = Format("results", Diagnosis)


def _over_groupings(examine: Callable[[Measurements, Grouping], Finding], measured: Measurements) -> Finding:
    """One finding from several numbers of clusters: inconclusive where they conflict, or under half of them decide."""
    findings = {grouping.name: examine(measured, grouping) for grouping in measured.groupings}
    if with_data := {name: finding for name, finding in findings.items() if finding.figure}:
        findings = with_data
    decided = [finding for finding in findings.values() if finding.verdict != INCONCLUSIVE]
    candidates = decided or list(findings.values())
    middle = candidates[len(candidates) // 2]
    unanimous = all(finding.verdict == middle.verdict for finding in candidates)
    if unanimous and 2 * len(candidates) >= len(findings):
        return middle
    verdicts = ", ".join(f"{finding.verdict} with {name}" for name, finding in findings.items())
    return replace(middle, verdict=INCONCLUSIVE, reason=f"It depends on the clustering: {verdicts}. {middle.reason}")


@dataclass(frozen=True)
class _Diagnostic:
    name: str
    hypothesis: str
    examine: Callable[[Measurements], Finding]


_DIAGNOSTICS = (
    _Diagnostic("independence", independence.HYPOTHESIS, partial(_over_groupings, independence.examine)),
    _Diagnostic("missing-features", missing_features.HYPOTHESIS, partial(_over_groupings, missing_features.examine)),
    _Diagnostic("local-only", local_only.HYPOTHESIS, partial(_over_groupings, local_only.examine)),
    _Diagnostic("bias", bias.HYPOTHESIS, partial(_over_groupings, bias.examine)),
    _Diagnostic("dimension", dimension.HYPOTHESIS, dimension.examine),
    _Diagnostic("subspaces", subspaces.HYPOTHESIS, partial(_over_groupings, subspaces.examine)),
    _Diagnostic("duplicates", duplicates.HYPOTHESIS, duplicates.examine),
    _Diagnostic("labels", labels.HYPOTHESIS, labels.examine),
)
NAMES = tuple(diagnostic.name for diagnostic in _DIAGNOSTICS)


def diagnose(
    dataset: Dataset,
    *,
    label: str | None = None,
    against: str | None = None,
    encoder: str | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Diagnosis:
    """Test each hypothesis about the task `label`. Without a second labelling `against`, k-means clusters stand in."""
    spec = validated(DiagnosisSpec, label=label, against=against, encoder=encoder, seed=seed)
    return run_diagnosis(dataset, spec, Settings.from_environment(device), progress)


def filled_diagnosis(dataset: Dataset, spec: DiagnosisSpec, settings: Settings) -> DiagnosisSpec:
    """The spec with nothing left out, once it is known to suit the data."""
    label = dataset.column(spec.label)
    against = dataset.column(spec.against) if spec.against else None
    if label == against:
        raise UserError(f"'{label}' is both the task and the second labelling. Choose another, or leave out --against.")
    if not dataset.counts(label):
        raise UserError(f"No image has a class in '{label}'. Choose another labelling.")
    return DiagnosisSpec(label, against, Features.of(dataset, spec.encoder, settings).name, spec.seed)


def run_diagnosis(dataset: Dataset, spec: DiagnosisSpec, settings: Settings, progress: Progress = silent) -> Diagnosis:
    """What the command, the app's jobs, `diagnose` and a replay all call."""
    spec = filled_diagnosis(dataset, spec, settings)
    assert spec.label is not None
    embeddings = embed_dataset(dataset.labelled(spec.label), spec.encoder, settings, progress)
    measured = Measurements(Sample(embeddings, spec.label, spec.seed), spec.against)

    findings = {}
    for done, diagnostic in enumerate(_DIAGNOSTICS):
        progress("Diagnosing", done, len(_DIAGNOSTICS))
        if measured.sample.enough:
            finding = diagnostic.examine(measured)
        else:
            finding = too_little(f"two classes of {LEAST_IMAGES} images")
        findings[diagnostic.name] = replace(finding, hypothesis=diagnostic.hypothesis)
    return Diagnosis(summarise(measured, findings), findings, spec, _notes(measured))


def _notes(measured: Measurements) -> tuple[str, ...]:
    sample = measured.sample
    notes = []
    if sample.is_partial:
        notes.append(
            f"The hypotheses were tested on a sample of {len(sample.dataset):,} of {len(sample.whole):,} images; "
            f"copies and labels were checked on {len(sample.searched.dataset):,}."
        )
    if sample.enough and not measured.against:
        clusterings = ", ".join(grouping.name for grouping in measured.groupings)
        notes.append(f"Without a second labelling, k-means stood in for it, with {clusterings}.")
    return tuple(notes)
