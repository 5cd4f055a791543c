"""Run every diagnostic."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.progress import Progress, silent
from fsl_core.base.schema import Json, as_json
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.specs.diagnose import DiagnosisSpec
from fsl_core.studies.diagnose import (
    bias,
    dimension,
    duplicates,
    independence,
    labels,
    local_only,
    missing_features,
    subspaces,
)
from fsl_core.studies.diagnose.finding import INCONCLUSIVE, SUPPORTED, Finding, too_little
from fsl_core.studies.diagnose.groupings import Grouping
from fsl_core.studies.diagnose.measurements import Measurements
from fsl_core.studies.diagnose.sample import FEWEST_IMAGES, LEAST_IMAGES, Sample
from fsl_core.studies.diagnose.summary import Summary, summarise
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.leaks.given import REPEATS, given_groups
from fsl_core.validation.leaks.leak import Leak

_FEWEST_FOR_A_CAUSE = 30  # images. With fewer, held-out scores fall below chance, and their intervals are too narrow


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The likeliest cause of failure, and each diagnostic's finding by name."""

    summary: Summary
    diagnostics: dict[str, Finding]
    settings: DiagnosisSpec
    """The request that gives this again, with nothing left out."""
    notes: tuple[str, ...]
    leak: Leak | None = None
    """Repeat shots of one object that the given groups do not cover. None in a result stored without that check."""
    data: str = field(default="", compare=False)
    """The data's title, for its charts."""

    def to_dict(self) -> Json:
        """The command's JSON."""
        body = as_json(self)
        del body["settings"]["kind"]
        body.pop("data", None)
        if self.leak is None:
            body.pop("leak", None)
            del body["settings"]["group"]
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


def filled_diagnosis(dataset: Dataset, spec: DiagnosisSpec, settings: Settings) -> DiagnosisSpec:
    """The spec with nothing left out, once it is known to suit the data."""
    label = dataset.column(spec.label)
    against = dataset.column(spec.against) if spec.against else None
    if label == against:
        raise UserError(f"'{label}' is both the task and the second labelling. Choose another, or leave out --against.")
    if not dataset.counts(label):
        raise UserError(f"No image has a class in '{label}'. Choose another labelling.")
    group = given_groups(dataset, label, spec.group).name if spec.group else None
    return DiagnosisSpec(label, against, Features.of(dataset, spec.encoder, settings).name, spec.seed, group)


def run_diagnosis(dataset: Dataset, spec: DiagnosisSpec, settings: Settings, progress: Progress = silent) -> Diagnosis:
    """What the command, the app's jobs, `diagnose` and a replay all call."""
    spec = filled_diagnosis(dataset, spec, settings)
    assert spec.label is not None
    embeddings = embed_dataset(dataset.labelled(spec.label), spec.encoder, settings, progress)
    leak = check_leak(embeddings, spec.label, group=spec.group, seed=spec.seed, progress=progress)
    measured = _measurements(embeddings, spec, leak)

    findings = {}
    for done, diagnostic in enumerate(_DIAGNOSTICS):
        progress("Diagnosing", done, len(_DIAGNOSTICS))
        if measured.enough:
            finding = diagnostic.examine(measured)
        else:
            spread = "" if measured.sample.groups is None else ", each in several groups"
            finding = too_little(f"two classes of {FEWEST_IMAGES} images{spread}")
        if finding.verdict == SUPPORTED and diagnostic.name != "duplicates" and _is_tiny(measured.sample):
            finding = replace(finding, verdict=INCONCLUSIVE, reason=f"{finding.reason} So few images cannot settle it.")
        findings[diagnostic.name] = replace(finding, hypothesis=diagnostic.hypothesis)
    return Diagnosis(summarise(measured, findings), findings, spec, _notes(measured), leak, dataset.title)


def _is_tiny(sample: Sample) -> bool:
    return sample.is_small and len(sample.codes) < _FEWEST_FOR_A_CAUSE


def _measurements(embeddings: Embeddings, spec: DiagnosisSpec, leak: Leak) -> Measurements:
    assert spec.label is not None
    given = given_groups(embeddings.dataset, spec.label, spec.group)
    groups = given.codes if given.column else None
    if apart := given.word == REPEATS and bool(leak.groups):
        groups = leak.codes(embeddings.dataset)
    embeddings = replace(embeddings, dataset=replace(embeddings.dataset, group=None))  # `given` has taken its place
    sample = Sample(embeddings, spec.label, spec.seed, groups)
    return Measurements(sample, spec.against, leak if given.search else None, apart=apart)


def _notes(measured: Measurements) -> tuple[str, ...]:
    sample = measured.sample
    notes = []
    if sample.is_partial:
        notes.append(
            f"The hypotheses were tested on a sample of {len(sample.dataset):,} of {len(sample.whole):,} images; "
            f"copies and labels were checked on {len(sample.searched.dataset):,}."
        )
    if measured.enough and sample.is_small:
        notes.append(
            f"With under {LEAST_IMAGES} images a class, the intervals are wide and few hypotheses are decided."
        )
    if measured.enough and sample.groups is not None:
        notes.append(f"Each of {len(set(sample.groups)):,} groups stayed on one side of every test.")
    if measured.enough and not measured.against:
        clusterings = ", ".join(grouping.name for grouping in measured.groupings)
        notes.append(f"Without a second labelling, k-means stood in for it, with {clusterings}.")
    return tuple(notes)
