"""From a request to an answer and its classifier."""

from collections.abc import Callable

from msgspec.structs import replace

from fsl_core.base.errors import listing
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset, uncached
from fsl_core.encoders.names import split_name
from fsl_core.specs.assess import AssessmentSpec
from fsl_core.studies.assess.assessment import Assessment
from fsl_core.studies.assess.planning import filled_assessment, read_outs, usual_class, with_good_labels
from fsl_core.studies.assess.trial import Trial
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.sample import sampled


def run_assessment(
    dataset: Dataset,
    spec: AssessmentSpec,
    settings: Settings,
    progress: Progress = silent,
    first: Callable[[Assessment], None] | None = None,
) -> Assessment:
    """What the command, the app's jobs, `assess`, the report and a replay all call.

    `first` is given the first encoder's own answer, if the others have images still to encode.
    """
    spec = filled_assessment(dataset, spec, settings)
    assert spec.label
    names = read_outs(dataset, spec, settings)
    notes = list(spec.notes)
    if not dataset.labels:
        notes.append(f"The data has no labels, so all its images are taken to be '{spec.good}'.")
    whole = with_good_labels(dataset, spec)
    only_good = len(whole.counts(spec.label)) == 1
    sample, cuts = sampled(whole.labelled(spec.label) if only_good else whole, spec.label, spec.seed)
    usual = usual_class(whole, spec)

    leading, *others = names.values()
    encoded = [_encoded(sample, spec.label, leading, settings, progress)]
    plain = embed_dataset(encoded[0].dataset, _without_extras(leading, settings), settings, progress)
    leak = check_leak(plain, spec.label, group=spec.group, ignore=spec.ignore, seed=spec.seed, progress=progress)

    def assessed(more_notes: list[str]) -> Assessment:
        embeddings = Embeddings.join(encoded)
        if lost := sorted(set(sample.ids) - set(embeddings.dataset.ids)):
            more_notes = [*more_notes, f"These images could not be decoded, and are left out: {listing(lost)}."]
        trial = Trial(embeddings, spec, tuple(names)[: len(encoded)], leak, usual, whole.counts(spec.label or ""))
        return replace(
            trial.run(progress), data=dataset.title, notes=(*notes, *map(str, cuts), *more_notes, *trial.notes())
        )

    if first and any(uncached(sample, name, settings) for name in others):
        first(assessed([]))
    encoded += [_encoded(sample, spec.label, name, settings, progress) for name in others]
    return assessed([])


def _encoded(sample: Dataset, label: str, name: str, settings: Settings, progress: Progress) -> Embeddings:
    """Only the labelled images' patches are used, and they are large."""
    if sample.has_images and split_name(name, settings)[1].patches:
        embed_dataset(sample.labelled(label), name, settings, progress, patches=True)
    return embed_dataset(sample, name, settings, progress)


def _without_extras(name: str, settings: Settings) -> str:
    """The network's own vector at the same size, which the same pass has cached."""
    base, readout = split_name(name, settings)
    return f"{base}+{readout.size}px" if readout.size else base
