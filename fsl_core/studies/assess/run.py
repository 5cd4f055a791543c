"""From a request to an answer and its classifier."""

from collections.abc import Callable

from msgspec.structs import replace

from fsl_core.base.errors import listing
from fsl_core.base.notices import info, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.settings import Settings
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset, uncached
from fsl_core.encoders.names import split_name
from fsl_core.specs.request import AssessmentSpec
from fsl_core.studies.assess.assessment import Assessment
from fsl_core.studies.assess.assessment_run import AssessmentRun
from fsl_core.studies.assess.planning import filled_assessment, normal_class, read_outs, with_good_labels
from fsl_core.validation.mistakes import find_mistakes
from fsl_core.validation.plan import DEFAULT_REPEATS, plan_trial
from fsl_core.validation.sample import sampled


def run_assessment(
    dataset: Dataset,
    spec: AssessmentSpec,
    settings: Settings,
    progress: Progress = silent,
    first: Callable[[Assessment], None] | None = None,
) -> Assessment:
    """Assess the data. The command, the app's jobs, `assess`, the report and a replay all call this.

    `first` is given the first encoder's own answer, if the others have images still to encode.
    """
    spec = filled_assessment(dataset, spec, settings)
    assert spec.label
    label = spec.label
    whole = with_good_labels(dataset, spec)
    only_good = len(whole.counts(label)) == 1
    sample, notices = sampled(whole.labelled(label) if only_good else whole, label, spec.seed)
    notices += [warning("default-encoder-missing", text) for text in spec.notes]
    if not dataset.labels:
        notices.append(info("all-good", f"The data has no labels, so all its images are taken to be '{spec.good}'."))

    names = read_outs(dataset, spec, settings)
    leading, *others = names.values()
    encoded = [_encoded(sample, label, leading, settings, progress)]
    plain = embed_dataset(encoded[0].dataset, _without_extras(leading, settings), settings, progress)
    repeats = DEFAULT_REPEATS["assess"]
    plan = plan_trial(
        plain, label, repeats=repeats, group=spec.group, ignore=spec.ignore, seed=spec.seed, progress=progress
    )
    suspects = find_mistakes(whole, plain, plan, progress).suspects

    def assessed() -> Assessment:
        embeddings, losses = Embeddings.join(encoded), []
        if lost := sorted(set(sample.ids) - set(embeddings.dataset.ids)):
            losses.append(
                warning("undecoded", f"These images could not be decoded, and are left out: {listing(lost)}.")
            )
        decoded = plan.within(embeddings.dataset)
        run = AssessmentRun(embeddings, decoded, spec, normal_class(whole, spec), whole.counts(label), progress)
        assessment = run.run(tuple(names)[: len(encoded)], suspects)
        return replace(assessment, data=dataset.title, notes=(*notices, *losses, *assessment.notes))

    if first and any(uncached(sample, name, settings) for name in others):
        first(assessed())
    encoded += [_encoded(sample, label, name, settings, progress) for name in others]
    return assessed()


def _encoded(sample: Dataset, label: str, name: str, settings: Settings, progress: Progress) -> Embeddings:
    """Encode the sample. Patches are large, so only the labelled images' are kept."""
    if sample.has_images and split_name(name, settings)[1].patches:
        embed_dataset(sample.labelled(label), name, settings, progress, patches=True)
    return embed_dataset(sample, name, settings, progress)


def _without_extras(name: str, settings: Settings) -> str:
    """The name of the network's pooled vector at the same size, which the same pass has cached."""
    base, readout = split_name(name, settings)
    return f"{base}+{readout.size}px" if readout.size else base
