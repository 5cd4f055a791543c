"""What trained networks have seen of some data, and so may not be tested on."""

from collections.abc import Iterable, Iterator

import numpy as np

from fsl_core.base.errors import TooLittleData, UserError, listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.encoder import Encoder
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.encoders.networks.seen import seen_by

SEEN = "seen-in-training"
_TEST_ANYWAY = Remedy("Test on them all the same, which flatters it", {"no_guess": "seen"})


def checkpoints_of(encoders: Iterable[Encoder | None]) -> tuple[Checkpoint, ...]:
    """The checkpoints that these encoders were loaded from."""
    return tuple(encoder.checkpoint for encoder in encoders if encoder and encoder.checkpoint)


def seen_items(dataset: Dataset, networks: Iterable[Checkpoint], group: str | None = None) -> np.ndarray:
    """Whether [item] a network was trained or validated on it, or on any item of its class in the labelling `group`."""
    seen, whole = np.zeros(len(dataset), dtype=bool), dataset.whole
    for network in () if "seen" in dataset.spec.no_guess else networks:
        seen |= seen_by(network, dataset)
        if group and group in whole.labels:  # a filter may hide the shots that it saw
            seen |= np.isin(dataset.labels[group], list(set(whole.labels[group][seen_by(network, whole)]) - {""}))
    return seen


def seen_notice(dataset: Dataset, networks: Iterable[Checkpoint], barred: int, labelled: int) -> Notice:
    """Why `barred` of the `labelled` items are not tested on."""
    culprits = {network.path: network for network in networks if seen_by(network, dataset.whole).any()}.values()
    text = (
        f"Of the {labelled:,} labelled images, {barred:,} are not tested on: "
        f"{listing(network.path.name for network in culprits)} saw them, or other shots of their objects, in training."
    )
    if not all(network.info.seen for network in culprits):
        text += " An earlier release's checkpoint names only its classes, so all their images count as seen."
    return warning(SEEN, text, _TEST_ANYWAY)


def may_have_seen(dataset: Dataset, label: str, networks: Iterable[Checkpoint]) -> Iterator[Notice]:
    """Warn of each earlier checkpoint that was trained on just these classes, in data of another name."""
    for network in networks:
        info, classes = network.info, set(network.trained_classes)
        if not info.seen and info.data != dataset.name and classes and classes <= set(dataset.codes(label)[0]):
            text = (
                f"{network.path.name} was trained on classes of this task in {info.data}, and does not record on which "
                "images. If they are among these, the figures are too high. Train it again to know."
            )
            yield warning(SEEN, text)


def nothing_left(notice: Notice) -> UserError:
    """The error for a `seen_notice` that leaves too few items for a test."""
    return TooLittleData(
        f"{notice.text} Nothing is left to test on. Add labelled images of other objects, or open other data.",
        Remedy("Use a network that has not seen them", {"encoder": None}),
        _TEST_ANYWAY,
        code=SEEN,
    )


def without_seen(dataset: Dataset, label: str, networks: Iterable[Checkpoint]) -> Dataset:
    """The labelled items that no network saw, which must be enough for an episode."""
    dataset, networks = dataset.labelled(label), list(networks)
    if not (seen := seen_items(dataset, networks)).any():
        return dataset
    rest = dataset.take(np.flatnonzero(~seen))
    if sum(size > 1 for size in rest.counts(label).values()) < 2:
        raise nothing_left(seen_notice(dataset, networks, int(seen.sum()), len(dataset)))
    return rest
