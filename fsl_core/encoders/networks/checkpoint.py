"""Trained weights with their description, and the library of them. checkpoints/README.md lists the fields."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import msgspec
from torch import Tensor, nn

from fsl_core.base.errors import UserError, listing
from fsl_core.base.formats import Format
from fsl_core.base.progress import History
from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_digest
from fsl_core.encoders.networks.tensor_files import is_of_format, read_info, read_tensors, with_prefix, write_tensors


class Network(msgspec.Struct, frozen=True, omit_defaults=True):
    """The arguments that build a checkpoint's network. Each kind of checkpoint sets its own fields."""

    # An encoder
    arch: str = ""
    size: int = 0
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    # A hallucinator
    shape: tuple[int, ...] = ()
    condition: int = 0
    feature_range: tuple[float, ...] = ()
    centred_on_vector: bool = False
    # A membership network
    dim: int = 0
    # Both of those
    width: int = 0


class FrozenEncoder(msgspec.Struct, frozen=True):
    """The encoder on whose features a hallucinator or a membership network was trained."""

    name: str
    identity: str
    dim: int


class ClassSplit(msgspec.Struct, frozen=True):
    """Base, validation and test classes, and the rule that divided them. On small data the first two overlap."""

    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]
    rule: str

    @property
    def validates_on_base(self) -> bool:
        """Whether the validation accuracy is of classes that were trained on."""
        return not set(self.train).isdisjoint(self.val)

    @property
    def validated_on(self) -> str:
        """What the validation accuracy is of, as a phrase."""
        return "classes that it was trained on" if self.validates_on_base else "validation classes"


class Metrics(msgspec.Struct, frozen=True):
    validation_accuracy: float
    step: int


class CheckpointInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """A checkpoint's description. Imported weights have only `kind` and `network`."""

    kind: str
    """encoder, tfh, vfh, membership, or resume for an interrupted run"""
    data: str | None = None
    label: str | None = None
    classes: ClassSplit | None = None
    settings: dict[str, bool | int | float | str] = {}
    run: str | None = None
    network: Network = Network()
    encoder: FrozenEncoder | None = None
    samples: dict[int, int] = {}
    """A hallucinator's M for each number of shots."""
    largest_misfit: dict[int, float] = {}
    """For each number of shots, the misfit past which M is 0. Without it, there is no such limit."""
    accuracy_by_samples: dict[int, dict[int, float]] = {}
    metrics: Metrics | None = None
    history: History | None = None
    finished: bool | None = None
    seen: str = ""
    """The record of the items that it, its teacher or its frozen encoder was trained or validated on."""
    # An interrupted run
    step: int = 0
    scaler: dict[str, int | float] = {}


class CheckpointRef(msgspec.Struct, frozen=True):
    """The path and digest of the checkpoint that a result came from. A version 1 record knows only its file's name."""

    path: str
    digest: str | None = None


CHECKPOINT = Format("checkpoint", CheckpointInfo)
_OF_DEFAULT_ENCODER = "tfh-resnet18-cifar-fs.safetensors"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    path: Path
    info: CheckpointInfo

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        """Read its description. The tensors are read, and checked, when they are asked for."""
        return cls(path, read_info(path, CHECKPOINT))

    @classmethod
    def write(cls, path: Path, info: CheckpointInfo, tensors: Mapping[str, Tensor]) -> None:
        """Write a checkpoint atomically."""
        write_tensors(path, CHECKPOINT, info, tensors)

    @property
    def kind(self) -> str:
        """What it holds: encoder, tfh, vfh, membership or resume."""
        return self.info.kind

    @property
    def ref(self) -> CheckpointRef:
        """Its path and the digest of its content."""
        return CheckpointRef(str(self.path), file_digest(self.path))

    @property
    def trained_classes(self) -> tuple[str, ...]:
        """The classes that it has seen, as far as is known."""
        return self.info.classes.train if self.info.classes else ()

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        """Read the tensors whose names start with `prefix`, and take it off their names."""
        return with_prefix(read_tensors(self.path, CHECKPOINT), prefix)

    def provenance(self) -> str:
        """What it was trained on, as a phrase."""
        if not self.trained_classes:
            return "imported weights"
        return f"trained on {len(self.trained_classes):,} classes of {self.info.data}"


def is_checkpoint(path: Path) -> bool:
    """Whether `Checkpoint.write` wrote the file."""
    return is_of_format(path, CHECKPOINT)


def load_strictly(module: nn.Module, tensors: Mapping[str, Tensor], name: object) -> None:
    """Load every weight, or list the keys that do not fit."""
    wanted = module.state_dict()
    problems = {
        "Missing": [key for key in wanted if key not in tensors and not key.endswith("num_batches_tracked")],
        "Unexpected": [key for key in tensors if key not in wanted],
        "Of another shape": [
            f"{key} ({list(tensor.shape)}, not {list(wanted[key].shape)})"
            for key, tensor in tensors.items()
            if key in wanted and tensor.shape != wanted[key].shape
        ],
    }
    if found := [f"{problem}: {listing(keys)}." for problem, keys in problems.items() if keys]:
        raise UserError(f"The weights in {name} do not fit this architecture. {' '.join(found)}")
    module.load_state_dict(wanted | dict(tensors))


def library_dir(settings: Settings) -> Path:
    """The folder of the user's checkpoints."""
    return settings.work_dir / "checkpoints"


def superseded() -> list[Checkpoint]:
    """The checkpoints that earlier releases shipped, which their records still need."""
    return [Checkpoint.open(path) for path in Path(str(files("fsl_checkpoints"))).glob("superseded/*.safetensors")]


def library(settings: Settings) -> list[Checkpoint]:
    """All checkpoints by precedence: the default encoder's shipped one, the user's (newest first), other shipped."""
    shipped = sorted(Path(str(files("fsl_checkpoints"))).glob("*.safetensors"))
    trained = sorted(library_dir(settings).glob("*.safetensors"), key=lambda path: -path.stat().st_mtime)
    first = [path for path in shipped if path.name == _OF_DEFAULT_ENCODER]
    found = []
    for path in dict.fromkeys((*first, *trained, *shipped)):
        with suppress(UserError):
            found.append(Checkpoint.open(path))
    return found


def candidates_for(path: str, settings: Settings) -> list[Checkpoint]:
    """Where the checkpoint that was at a path may be now: there, in the library, or renamed within its folder."""
    nearby, found = [], []
    with suppress(UserError):
        was = settings.permitted(path)
        nearby = [was, *sorted(was.parent.glob("*.safetensors"))]
    for file in dict.fromkeys(nearby):
        with suppress(UserError):
            found.append(Checkpoint.open(file))
    return [*found, *superseded(), *library(settings)]


def recorded_checkpoint(ref: CheckpointRef, settings: Settings) -> Checkpoint | None:
    """The checkpoint of this content, wherever it is known to be; without a digest, the one of this name."""
    candidates = candidates_for(ref.path, settings)
    if ref.digest is None:
        return next((found for found in candidates if found.path.name == Path(ref.path).name), None)
    return next((found for found in candidates if found.ref.digest == ref.digest), None)
