"""What suits the data, and what to know before a training starts."""

from fsl_core.base.errors import counted, listing
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import given_split
from fsl_core.training.splits import LEAST_CLASSES
from fsl_core.training.train import Training

# The smallest set on which this project's own training from scratch was useful is 64 classes of 100 images.
_FROM_SCRATCH = 5000  # labelled images
_TO_FINE_TUNE = 1000


def suited_network(dataset: Dataset, label: str) -> str:
    """An encoder needs images, and classes to hold out. A hallucinator can do without both."""
    return "encoder" if dataset.has_images and len(dataset.counts(label)) >= LEAST_CLASSES else "vfh"


def suited_architecture(dataset: Dataset, label: str) -> str:
    """A pretrained one, unless there is enough for a small network to learn from nothing."""
    return "resnet18" if _is_little(dataset, label) else "conv4"


def _is_little(dataset: Dataset, label: str) -> bool:
    return sum(dataset.counts(label).values()) < _FROM_SCRATCH


def cautions(dataset: Dataset, training: Training) -> list[str]:
    """Why it may not help, and which figures it will flatter."""
    spec, split, images = training.setup.spec, training.split, len(training.setup.train)
    little = f"{counted(images, 'image')} of {len(split.train):,} classes"
    said = []
    if spec.network == "encoder" and not spec.pretrained and _is_little(dataset, training.setup.label):
        said.append(f"From scratch, {little} are unlikely to come near a pretrained encoder. Fine-tune one instead.")
    elif images < _TO_FINE_TUNE:
        said.append(f"With {little}, training is unlikely to beat the frozen encoders that Overview uses.")
    given = given_split(dataset, training.setup.label)
    if given is None or not set(split.train) <= set(given["train"]):
        unseen = f"Only {listing(split.test, 5)} stay unseen." if split.test else "No class stays unseen."
        said.append(f"It will see classes that you test on, so its figures on this data will be optimistic. {unseen}")
    return said
