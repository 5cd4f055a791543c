"""The shipped hallucinators against ProtoNet, on classes that neither their training nor their choice of M has seen."""

from collections.abc import Iterator, Sequence

from benchmarks.measuring import Rows, real
from fsl_core import compare, open_data
from fsl_core.data.dataset import Dataset
from fsl_core.training.division import of_classes

_MOST_CLASSES, _IMAGES = 47, 600  # of each set, which bounds the encoding
_TEST = {"where": {"split": "test"}}
_SETS = [  # the archive, how it is opened, and its labellings
    ("cifar-fs", _TEST, ["label"]),
    ("magnetic-tiles", {}, ["label"]),
    ("bccd", {"regions": True}, ["label"]),
    ("fruits-stem", {}, ["fruit", "stem"]),
    ("dogs-sample", {}, ["label"]),
    ("dtd-sample", {}, ["label"]),
    ("omniglot", _TEST, ["label"]),
    ("cub-sample", _TEST, ["label", "back"]),
    ("miniimagenet-sample", _TEST, ["label"]),
]


def tasks() -> Iterator[tuple[str, Dataset, str]]:
    """Each with its title and its labelling."""
    for name, reading, labels in _SETS:
        dataset = open_data(real(f"{name}.zip"), **reading)
        classes = tuple(dataset.counts(labels[0]))[:_MOST_CLASSES]
        sample = of_classes(dataset, labels[0], classes, _IMAGES // len(classes))
        for label in labels:
            yield f"`{dataset.spec.title}`, `{label}`", sample, label


def against_protonet(encoders: Sequence[str] = ("resnet18", "resnet50", "dinov2-small")) -> Rows:
    for title, dataset, label in tasks():
        for encoder in encoders:
            found = compare(
                dataset, label=label, encoders=encoder, methods="protonet,tfh", shots=1, episodes=1000, group="none"
            )
            (protonet, tfh), (gain,) = found.results, found.differences
            low, high = gain.ci_episodes
            yield (
                f"{title}, `{encoder}`, {found.spec.ways}-way 1-shot",
                f"`protonet` {protonet.accuracy:.1%}",
                f"`tfh` {tfh.accuracy:.1%}",
                f"{100 * gain.difference:+.1f} ± {50 * (high - low):.1f} points",
            )
