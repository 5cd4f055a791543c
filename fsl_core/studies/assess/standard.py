"""The standard classifier, which `assess` tests, `fit` saves by default, and the Label page guesses with.

It is `blend` on all that `read_outs` reads of the default encoders, with the unlabelled images beside the support.
"""

from collections.abc import Iterable, Mapping

from fsl_core.base.notices import Notice, warning
from fsl_core.base.progress import Progress
from fsl_core.base.settings import Settings
from fsl_core.classifier.fitting import SUPPORT_TASK, check_support, fit_model, rows_to_fit
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings, embed_dataset
from fsl_core.encoders.names import split_name
from fsl_core.methods.blend import Blend
from fsl_core.specs.request import AssessmentSpec
from fsl_core.studies.assess.planning import normal_classes, read_outs, usable_encoders
from fsl_core.validation.leaks.leak import Leak


def standard_encoders(dataset: Dataset, spec: AssessmentSpec, settings: Settings) -> list[str]:
    """The encoders with their read-outs, for the spec's task and any encoders that it names."""
    encoders = usable_encoders(dataset, spec.encoders, settings)[0]
    return list(read_outs(dataset, AssessmentSpec(spec.label, encoders=encoders), settings).values())


def missing_encoders(notes: Iterable[str]) -> list[Notice]:
    """The notes of `usable_encoders` as warnings."""
    return [warning("default-encoder-missing", text) for text in notes]


def fit_standard(
    dataset: Dataset, support: Mapping[str, str], spec: AssessmentSpec, settings: Settings, progress: Progress
) -> tuple[Model, Leak]:
    """`fit_model` with the standard classifier. The spec gives the task if there is one, its objects and encoders."""
    check_support(support)
    task = spec.label or SUPPORT_TASK
    used = dataset.take(rows_to_fit(dataset, support, Blend(), spec.label)).relabel({task: support})
    of_task = AssessmentSpec(task, encoders=spec.encoders)
    encoded = [encode(used, task, name, settings, progress) for name in standard_encoders(used, of_task, settings)]
    embeddings = Embeddings.join(encoded)
    return fit_model(
        embeddings,
        {id_: name for id_, name in support.items() if id_ in embeddings.dataset.row_of},
        Blend.name,
        spec.label,
        group=spec.group,
        ignore=spec.ignore,
        seed=spec.seed,
        goods=normal_classes(used, of_task),
        searched=plain_vectors(encoded[0], progress),
        progress=progress,
    )


def encode(dataset: Dataset, label: str, name: str, settings: Settings, progress: Progress) -> Embeddings:
    """Encode the images. Patches are large, so only the labelled images' are kept."""
    if dataset.has_images and split_name(name, settings)[1].patches:
        embed_dataset(dataset.labelled(label), name, settings, progress, patches=True)
    return embed_dataset(dataset, name, settings, progress)


def plain_vectors(embeddings: Embeddings, progress: Progress) -> Embeddings:
    """The network's pooled vectors at the same size, which the same pass has cached. Repeats are sought in them."""
    base, readout = split_name(embeddings.name, embeddings.settings)
    name = f"{base}+{readout.size}px" if readout.size else base
    return embed_dataset(embeddings.dataset, name, embeddings.settings, progress)
