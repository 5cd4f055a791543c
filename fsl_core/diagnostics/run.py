"""Run every diagnostic."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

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
from fsl_core.diagnostics.finding import INCONCLUSIVE, Estimate, Finding, too_little
from fsl_core.diagnostics.subject import LEAST_IMAGES, Grouping, Subject
from fsl_core.diagnostics.summary import Suggestion, Summary, summarise
from fsl_core.embeddings.embed import embed
from fsl_core.errors import UserError
from fsl_core.progress import Progress, silent

_BY_GROUP = {
    "independence": independence,
    "missing-features": missing_features,
    "local-only": local_only,
    "bias": bias,
    "subspaces": subspaces,
}
_WHOLE = {"dimension": dimension, "duplicates": duplicates, "labels": labels}
NAMES = ("independence", "missing-features", "local-only", "bias", "dimension", "subspaces", "duplicates", "labels")


@dataclass(frozen=True)
class Diagnosis:
    summary: Summary
    diagnostics: dict[str, Finding]
    settings: dict[str, Any]
    """The arguments with which `diagnose` gives this again."""
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values."""
        return dict(json.loads(json.dumps(asdict(self))))

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> "Diagnosis":
        def finding(row: dict[str, Any]) -> Finding:
            estimates: dict[str, Any] = {key: row[key] and Estimate(**row[key]) for key in ("figure", "control")}
            estimates["others"] = tuple(Estimate(**other) for other in row["others"])
            return Finding(**row | estimates)

        top = body["summary"]
        steps, methods = (
            tuple(Suggestion(**step) for step in top["suggestions"]),
            tuple(Estimate(**m) for m in top["methods"]),
        )
        findings = {name: finding(row) for name, row in body["diagnostics"].items()}
        return cls(Summary(top["cause"], top["text"], steps, methods), findings, body["settings"], tuple(body["notes"]))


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
    label, against = dataset.column(label), against and dataset.column(against)
    if label == against:
        raise UserError(f"'{label}' is both the task and the second labelling. Choose another, or leave out --against.")
    if not dataset.counts(label):
        raise UserError(f"No image has a class in '{label}'. Choose another labelling.")
    embeddings = embed(dataset.labelled(label), encoder, device=device, progress=progress)
    subject, findings = Subject(embeddings, label, against, seed), {}
    for done, name in enumerate(NAMES):
        progress("Diagnosing", done, len(NAMES))
        module = (_BY_GROUP | _WHOLE)[name]
        if not subject.enough:
            finding = too_little(f"two classes of {LEAST_IMAGES} images")
        else:
            finding = _over_groupings(module.examine, subject) if name in _BY_GROUP else module.examine(subject)
        findings[name] = replace(finding, hypothesis=module.HYPOTHESIS)
    notes = []
    if len(subject.vectors) < len(embeddings.vectors):
        notes.append(
            f"The hypotheses were tested on a sample of {len(subject.vectors):,} of "
            f"{len(embeddings.vectors):,} images; "
            f"copies and labels were checked on {len(subject.searched.vectors):,}."
        )
    if subject.enough and not against:
        notes.append(
            f"Without a second labelling, k-means stood in for it, with {', '.join(g.name for g in subject.groupings)}."
        )
    settings = {"label": label, "against": against, "encoder": embeddings.name, "seed": seed}
    return Diagnosis(summarise(subject, findings), findings, settings, tuple(notes))


def _over_groupings(examine: Callable[[Grouping], Finding], subject: Subject) -> Finding:
    """One finding from several numbers of clusters: inconclusive where they contradict each other."""
    found = {grouping.name: examine(grouping) for grouping in subject.groupings}
    measured = {name: finding for name, finding in found.items() if finding.figure} or found
    decided = [finding for finding in measured.values() if finding.verdict != INCONCLUSIVE] or list(measured.values())
    chosen = decided[len(decided) // 2]
    if len({finding.verdict for finding in decided}) == 1 and 2 * len(decided) >= len(measured):
        return chosen
    verdicts = ", ".join(f"{finding.verdict} with {name}" for name, finding in measured.items())
    return replace(chosen, verdict=INCONCLUSIVE, reason=f"It depends on the clustering: {verdicts}. {chosen.reason}")
