"""The training that is suggested for a dataset, and warnings before it starts."""

import numpy as np

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import given_split
from fsl_core.encoders.embeddings.features import STORED
from fsl_core.encoders.names import DEFAULT
from fsl_core.encoders.networks.checkpoint import Checkpoint, CheckpointInfo
from fsl_core.specs.data import Labels
from fsl_core.training.division import LEAST_CLASSES
from fsl_core.training.train import Training

# The smallest set on which this project's own training from scratch was useful is 64 classes of 100 images.
_FROM_SCRATCH = 5000  # labelled images
_TO_FINE_TUNE = 1000
NONE_HELD_OUT = "No classes were held out, and the images that it saw cannot test it. Compare it on other data."


def suited_network(dataset: Dataset, label: str) -> str:
    """The network to suggest: an encoder if there are images and classes to hold out, or else a hallucinator."""
    return "encoder" if dataset.has_images and len(dataset.counts(label)) >= LEAST_CLASSES else "vfh"


def suited_architecture(dataset: Dataset, label: str) -> str:
    """The architecture to suggest: a pretrained one, unless there is enough data to train from scratch."""
    return "resnet18" if _is_little(dataset, label) else "conv4"


def _is_little(dataset: Dataset, label: str) -> bool:
    return sum(dataset.counts(label).values()) < _FROM_SCRATCH


def cautions(dataset: Dataset, training: Training) -> list[Notice]:
    """Warnings that the training may not help, or will leave little of this data to test on."""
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
        unseen = f"These classes stay unseen: {listing(split.test, 5)}." if split.test else "No class stays unseen."
        text = f"It will see classes that you test on, and the images that it sees cannot test it. {unseen}"
        notices.append(warning("trains-on-tested-classes", text))
    return notices


def held_out_filter(trained: CheckpointInfo, dataset: Dataset, edits: Labels) -> tuple[str, ...]:
    """The conditions that keep the classes which a network never met; none if under two are left.

    It was trained on `dataset` with the `edits`. A filter comes before those, so it names the classes as read.
    """
    label, test = trained.label or "", trained.classes.test if trained.classes else ()
    if len(test) < 2 or label not in dataset.labels:
        return ()
    is_tested, as_read = np.isin(dataset.edited(edits).labels[label], test), dataset.labels[label]
    test = tuple(name for name in dataset.counts(label) if is_tested[as_read == name].mean() > 0.5)
    if not test:
        return ()
    others = tuple(condition for condition in dataset.spec.where if condition.partition("=")[0] != label)
    if "split" in dataset.labels and set(dataset.labels[label][dataset.labels["split"] == "test"]) == set(test):
        return *(condition for condition in others if not condition.startswith("split=")), "split=test"
    return *others, *(f"{label}={name}" for name in test)


def rivals(checkpoint: Checkpoint) -> tuple[list[str], list[str]]:
    """The encoders and the methods that show what a checkpoint has gained. A learned method comes last."""
    info = checkpoint.info
    if info.encoder is None:
        return [DEFAULT, str(checkpoint.path)], ["protonet"]
    methods = ["fsn", "fsn-learned"] if info.kind == "membership" else ["protonet", info.kind]
    return [] if info.encoder.name == STORED else [info.encoder.name], methods
