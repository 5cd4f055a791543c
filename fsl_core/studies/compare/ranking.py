"""Which results may be ranked against each other, and which are repeated trainings of one thing."""

from collections.abc import Sequence
from typing import TypeVar

from fsl_core.base.storage import fingerprint
from fsl_core.encoders.embeddings.features import Features
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.protonet import ProtoNet
from fsl_core.studies.compare.results import ResultRow

R = TypeVar("R", bound=ResultRow)


def is_protonet(result: ResultRow) -> bool:
    """Whether it is ProtoNet, or must give ProtoNet's very answers."""
    return ProtoNet.name in (result.same_as, result.method.lower())


def comparable(results: Sequence[R]) -> list[R]:
    """The results whose methods see only the support and one query, or if there are none, those of the first's kind."""
    kinds = [result.advantage for result in results]
    kind = "" if "" in kinds else kinds[0]
    return [result for result in results if result.advantage == kind]


def ranked(results: Sequence[R]) -> list[R]:
    """The comparable results at one number of shots, the most accurate first. ProtoNet's copies count as one."""
    distinct: dict[tuple[str, str], R] = {}
    for result in sorted(comparable(results), key=lambda result: result.same_as is not None):
        distinct.setdefault((ProtoNet.name if is_protonet(result) else result.method, result.encoder), result)
    return sorted(distinct.values(), key=lambda result: -result.accuracy)


def recipe_of(features: Features, learned: Checkpoint | None) -> str:
    """A digest of how an encoder and a method's checkpoint were made, which leaves out their trainings' seeds."""
    encoder = features.encoder
    made: object = features.name
    if encoder and encoder.checkpoint:
        made = _without_seed(encoder.checkpoint), encoder.readout.suffix
    elif ":arch=" in features.name:  # a plain state dict tells nothing else
        made = features.name.rpartition(":arch=")[2]
    return fingerprint(made, learned and _without_seed(learned))


def _without_seed(checkpoint: Checkpoint) -> object:
    info = checkpoint.info
    settings = {name: value for name, value in info.settings.items() if name != "seed"}
    return info.kind, info.network.arch, info.network.size, info.data, info.label, settings
