"""The checkpoint format: safetensors, with a JSON description in its metadata. No pickle is ever written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from fsl_core.errors import UserError, listing
from fsl_core.storage import stamped, unstamped, work_dir, write_bytes


@dataclass(frozen=True, eq=False)
class Checkpoint:
    path: Path
    about: dict[str, Any]
    """Its kind, network, encoder, data, classes, settings and metrics; checkpoints/README.md lists the fields."""

    @classmethod
    def open(cls, path: Path) -> "Checkpoint":
        return cls(path, read_about(path, "checkpoint"))

    @property
    def kind(self) -> str:
        return str(self.about["kind"])

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        return with_prefix(safetensors.torch.load_file(self.path), prefix)

    def provenance(self) -> str:
        if not self.about.get("classes"):
            return "imported weights"
        return f"trained on {len(self.about['classes']['train']):,} classes of {self.about['data']}"


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], about: Mapping[str, Any]) -> None:
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    write_bytes(path, safetensors.torch.save(plain, {"fewshot": stamped(kind, about)}))


def read_about(path: Path, kind: str) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no {kind} at {path}. Check the path.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return unstamped(kind, (file.metadata() or {}).get("fewshot", "{}"), path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a Few-Shot Explorer {kind} file, or it is damaged ({error}).") from error


def with_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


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


def library_dir() -> Path:
    return work_dir() / "checkpoints"


def library() -> list[Checkpoint]:
    """The shipped checkpoints, then the user's, newest first."""
    shipped = sorted(Path(str(files("fsl_checkpoints"))).glob("*.safetensors"))
    own = sorted(library_dir().glob("*.safetensors"), key=lambda path: -path.stat().st_mtime)
    found = []
    for path in (*shipped, *own):
        with suppress(UserError):
            found.append(Checkpoint.open(path))
    return found
