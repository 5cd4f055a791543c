"""The shipped hallucinators against ProtoNet, on classes that neither their training nor their choice of M has seen."""

from collections.abc import Iterator, Sequence

from benchmarks.measuring import Rows, real
from fsl_core import compare, open_data
from fsl_core.data.dataset import Dataset


def tasks() -> Iterator[tuple[str, Dataset, str]]:
    """Each with its title and its labelling."""
    for name in ("cifar-fs", "miniimagenet-sample", "cub-sample", "omniglot"):
        yield f"`{name}`, test classes", open_data(real(f"{name}.zip"), where={"split": "test"}), "label"
    for name in ("dtd-sample", "dogs-sample", "magnetic-tiles"):
        yield f"`{name}`", open_data(real(f"{name}.zip")), "label"
    yield "`bccd`, regions", open_data(real("bccd.zip"), regions=True), "label"
    for name, label in (
        ("fruits-stem", "fruit"),
        ("fruits-stem", "stem"),
        ("cub-sample", "back"),
        ("dogs-sample", "dogs"),
    ):
        yield f"`{name}`, `{label}`", open_data(real(f"{name}.zip")), label


def against_protonet(encoders: Sequence[str] = ("resnet18", "resnet50", "dinov2-small")) -> Rows:
    for title, dataset, label in tasks():
        for encoder in encoders:
            found = compare(dataset, label=label, encoders=encoder, methods="protonet,tfh", shots=(1, 5), episodes=1000)
            for protonet, tfh, gain in zip(found.results[::2], found.results[1::2], found.differences, strict=True):
                low, high = gain.ci_episodes
                yield (
                    f"{title}, `{encoder}`, {found.spec.ways}-way {tfh.shots}-shot",
                    f"`protonet` {protonet.accuracy:.1%}",
                    f"`tfh` {tfh.accuracy:.1%}",
                    f"{100 * gain.difference:+.1f} ± {50 * (high - low):.1f} points",
                )
