"""Run every diagnostic."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from fsl_core.base.errors import TooLittleData, UserError
from fsl_core.base.formats import Format
from fsl_core.base.notices import Notice, Remedy, as_texts, from_stored_texts, info
from fsl_core.base.progress import Progress, silent
from fsl_core.base.schema import Json, as_json
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.data.label_sources import without_guesses
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.embeddings.features import Features
from fsl_core.specs.request import DiagnosisSpec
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
from fsl_core.studies.diagnose.confused import ConfusedPair, confused_pairs
from fsl_core.studies.diagnose.finding import INCONCLUSIVE, SUPPORTED, Details, Finding, too_little
from fsl_core.studies.diagnose.measurements import Measurements, over_groupings
from fsl_core.studies.diagnose.sample import FEWEST_IMAGES, LEAST_IMAGES, Sample
from fsl_core.studies.diagnose.summary import Summary, summarise
from fsl_core.validation.confounds.confound import Confound
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.mistakes import find_mistakes
from fsl_core.validation.plan import plan_trial
from fsl_core.validation.split import offering_test_split, without_test

_FEWEST_FOR_A_CAUSE = 30  # images. With fewer, held-out scores fall below chance, and their intervals are too narrow


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The likeliest cause of failure, and each diagnostic's finding by name."""

    summary: Summary
    diagnostics: dict[str, Finding]
    settings: DiagnosisSpec
    """The request that gives this again, with nothing left out."""
    notes: tuple[Notice, ...]
    leak: Leak | None = None
    """Repeat shots of one object that the given groups do not cover. None in a result stored without that check."""
    data: str = field(default="", compare=False)
    """The data's title, for its charts."""
    confounds: tuple[Confound, ...] = ()
    confused: tuple[ConfusedPair, ...] = ()

    def to_dict(self) -> Json:
        """The command's JSON."""
        body = as_json(self)
        body["notes"] = as_texts(self.notes)
        del body["settings"]["kind"]
        body.pop("data", None)
        return body


def diagnosis_from_version_1(body: Json) -> Json:
    """Version 1 has plain sentences as notes, and gives a suspect its neighbours' class and share of the votes."""
    labels = body["diagnostics"]["labels"]
    details = dict(labels.get("details", {}))
    if suspects := details.get("suspects"):
        details["suspects"] = [old | {"predicted": old["neighbours"], "probability": old["share"]} for old in suspects]
    diagnostics = body["diagnostics"] | {"labels": labels | {"details": details}}
    notes = [notice | {"severity": "info"} for notice in from_stored_texts(body["notes"])]
    return body | {"diagnostics": diagnostics, "notes": notes}


DIAGNOSIS = Format("diagnosis", Diagnosis, {1: diagnosis_from_version_1}, formerly="results")


# By name: each diagnostic's hypothesis, and the function that tests it.
_DIAGNOSTICS: dict[str, tuple[str, Callable[[Measurements], Finding]]] = {
    "independence": (independence.HYPOTHESIS, partial(over_groupings, independence.examine)),
    "missing-features": (missing_features.HYPOTHESIS, partial(over_groupings, missing_features.examine)),
    "local-only": (local_only.HYPOTHESIS, local_only.examine),
    "bias": (bias.HYPOTHESIS, partial(over_groupings, bias.examine)),
    "dimension": (dimension.HYPOTHESIS, dimension.examine),
    "subspaces": (subspaces.HYPOTHESIS, partial(over_groupings, subspaces.examine)),
    "duplicates": (duplicates.HYPOTHESIS, duplicates.examine),
    "labels": (labels.HYPOTHESIS, labels.examine),
}
NAMES = tuple(_DIAGNOSTICS)


def filled_diagnosis(dataset: Dataset, spec: DiagnosisSpec, settings: Settings) -> DiagnosisSpec:
    """The spec with nothing left out, once it is known to suit the data."""
    label = dataset.column(spec.label)
    against = dataset.column(spec.against) if spec.against else None
    if label == against:
        leave_out = Remedy("Choose another, or leave the second out", {"against": False})
        raise UserError(f"'{label}' is both the task and the second labelling.", leave_out)
    if not dataset.counts(label):
        raise TooLittleData(f"No image has a class in '{label}'. Choose another labelling.")
    group = given_groups(dataset, label, spec.group).name if spec.group is not None else None
    return DiagnosisSpec(
        label, against, Features.of(dataset, spec.encoder, settings).name, spec.seed, group, spec.ignore
    )


def run_diagnosis(dataset: Dataset, spec: DiagnosisSpec, settings: Settings, progress: Progress = silent) -> Diagnosis:
    """Test every hypothesis, and name the likeliest cause."""
    spec = filled_diagnosis(dataset, spec, settings)
    assert spec.label is not None
    checked, guess_notes = without_guesses(dataset, spec.label)
    dataset, split_notes = without_test(checked, spec.label)
    embeddings = embed_dataset(dataset.labelled(spec.label), spec.encoder, settings, progress)
    plan = plan_trial(embeddings, spec.label, group=spec.group, ignore=spec.ignore, seed=spec.seed, progress=progress)
    seen_notes = plan.seen_notices
    if plan.teach_only:
        with offering_test_split(checked, spec.label):
            embeddings = embeddings.only(plan.tested_part().ids)
        dataset, plan = embeddings.dataset, plan.planned_for(embeddings, progress)
    sample = Sample(embeddings, spec.label, spec.seed, plan)
    measured = Measurements(sample, spec.against, find_mistakes(dataset, embeddings, plan, progress))
    is_tiny = sample.is_small and len(sample.plan) < _FEWEST_FOR_A_CAUSE

    findings: dict[str, Finding] = {}
    for name, (hypothesis, examine) in _DIAGNOSTICS.items():
        progress("Diagnosing", len(findings), len(_DIAGNOSTICS))
        if measured.enough:
            finding = examine(measured)
        else:
            spread = ", each in several groups" if plan.grouped else ""
            finding = too_little(f"two classes of {FEWEST_IMAGES} images{spread}")
        if finding.verdict == SUPPORTED and name != "duplicates" and is_tiny:
            finding = replace(finding, verdict=INCONCLUSIVE, reason=f"{finding.reason} So few images cannot settle it.")
        findings[name] = replace(finding, hypothesis=hypothesis)
    findings["labels"] = replace(findings["labels"], details=Details(suspects=list(measured.mistakes.suspects)))
    notes = (*guess_notes, *split_notes, *seen_notes, *_notes(measured))
    summary, confused = summarise(measured, findings), confused_pairs(measured) if measured.enough else ()
    return Diagnosis(summary, findings, spec, notes, plan.leak, dataset.title, plan.confounds, confused)


def _notes(measured: Measurements) -> tuple[Notice, ...]:
    sample, plan, checked = measured.sample, measured.sample.plan, measured.mistakes.checked
    notes = list(measured.accuracy.notices) if measured.enough else []
    if sample.is_partial:
        text = (
            f"The hypotheses were tested on a sample of {len(plan):,} of {len(sample.whole):,} images; "
            f"copies were sought in {len(sample.searched_plan):,}."
        )
        notes.append(info("sampled", text))
    if checked < len(sample.whole):
        notes.append(info("labels-sampled", f"Labels were checked on the {checked:,} images that an assessment uses."))
    if measured.enough and sample.is_small:
        text = f"With under {LEAST_IMAGES} images a class, the intervals are wide and few hypotheses are decided."
        notes.append(info("few-images", text))
    if measured.enough and plan.grouped:
        text = f"In every test, each of {plan.groups.max() + 1:,} groups was learned from or tested on, never both."
        notes.append(info("grouped", text))
    if measured.enough and not measured.against:
        clusterings = ", ".join(grouping.name for grouping in measured.groupings)
        text = f"Without a second labelling, groups of similar images (k-means, with {clusterings}) were used."
        notes.append(info("clustered", text))
    return tuple(notes)
