"""The training that is suggested for a dataset, and warnings before it starts."""

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import given_split
from fsl_core.training.division import LEAST_CLASSES
from fsl_core.training.train import Training

# The smallest set on which this project's own training from scratch was useful is 64 classes of 100 images.
_FROM_SCRATCH = 5000  # labelled images
_TO_FINE_TUNE = 1000


def suited_network(dataset: Dataset, label: str) -> str:
    """The network to suggest: an encoder if there are images and classes to hold out, or else a hallucinator."""
    return "encoder" if dataset.has_images and len(dataset.counts(label)) >= LEAST_CLASSES else "vfh"


def suited_architecture(dataset: Dataset, label: str) -> str:
    """The architecture to suggest: a pretrained one, unless there is enough data to train from scratch."""
    return "resnet18" if _is_little(dataset, label) else "conv4"


def _is_little(dataset: Dataset, label: str) -> bool:
    return sum(dataset.counts(label).values()) < _FROM_SCRATCH


def cautions(dataset: Dataset, training: Training) -> list[Notice]:
    """Warnings that the training may not help, or will inflate the figures on this data."""
    spec, split, images = training.setup.spec, training.split, len(training.setup.train)
    little = f"{counted(images, 'image')} of {len(split.train):,} classes"
    notices = []
    if spec.network == "encoder" and not spec.pretrained and _is_little(dataset, training.setup.label):
        text = f"From scratch, {little} are unlikely to come near a pretrained encoder."
        fine_tune = Remedy("Fine-tune one instead", {"arch": "resnet18", "pretrained": True})
        notices.append(warning("little-from-scratch", text, fine_tune))
    elif images < _TO_FINE_TUNE:
        text = f"With {little}, training is unlikely to beat a frozen pretrained encoder."
        notices.append(warning("little-to-train-on", text))
    given = given_split(dataset, training.setup.label)
    if given is None or not set(split.train) <= set(given["train"]):
        unseen = f"Only {listing(split.test, 5)} stay unseen." if split.test else "No class stays unseen."
        text = f"It will see classes that you test on, so its figures on this data will be optimistic. {unseen}"
        notices.append(warning("trains-on-tested-classes", text))
    return notices
