"""Where and how work runs. An entry point reads the environment once, and the result travels as an argument."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from fsl_core.base.errors import UserError


@dataclass(frozen=True)
class Settings:
    """The folders, the device and the process's rank. What to compute is in a request, not here."""

    cache_dir: Path
    """Holds only what can be computed or downloaded again."""
    work_dir: Path
    """Holds sessions, labels, jobs, uploads, checkpoints and models."""
    device: str = "auto"
    float32: bool = False
    """Whether networks keep to float32 where the hardware has bfloat16."""
    plugins: tuple[Path, ...] = ()
    data_root: Path | None = None
    """The folder outside which nothing is opened."""
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    """With `rank` and `local_rank`, this process's place in a job that torchrun started."""
    local_world_size: int = 1
    """How many of that job's processes are on this machine."""

    @classmethod
    def from_environment(
        cls, device: object = "auto", plugins: Iterable[Path] = (), data_root: Path | None = None
    ) -> "Settings":
        """Read the variables of docs/cli.md. `plugins` add to the environment's, and `data_root` overrides it."""
        variables = os.environ
        precision = variables.get("FEWSHOT_PRECISION") or "auto"
        if precision not in ("auto", "float32"):
            raise UserError(f"FEWSHOT_PRECISION is '{precision}'. Set it to auto or float32.")
        if home := variables.get("FEWSHOT_HOME"):
            folder = Path(home).expanduser().absolute()
            cache_dir, work_dir = folder / "cache", folder / "work"
        else:
            cache_dir = platformdirs.user_cache_path("fewshot-explorer")
            work_dir = platformdirs.user_data_path("fewshot-explorer")
        listed = [Path(path) for path in variables.get("FEWSHOT_PLUGINS", "").split(os.pathsep) if path]
        root = data_root or variables.get("FEWSHOT_DATA_ROOT")
        return cls(
            cache_dir,
            work_dir,
            device=str(device),
            float32=precision == "float32",
            plugins=tuple(path.absolute() for path in (*listed, *plugins)),
            data_root=Path(root).resolve() if root else None,
            rank=int(variables.get("RANK", 0)),
            local_rank=int(variables.get("LOCAL_RANK", 0)),
            world_size=int(variables.get("WORLD_SIZE", 1)),
            local_world_size=int(variables.get("LOCAL_WORLD_SIZE", 1)),
        )

    def permitted(self, typed: str | os.PathLike[str]) -> Path:
        """Resolve a typed path, and refuse it if it lies outside `data_root` and the work folder."""
        root = self.data_root
        path = Path(os.path.realpath((root or Path()) / os.path.expanduser(typed)))  # noqa: PTH111, for ~unknown
        if root and not (path.is_relative_to(root) or path.is_relative_to(self.work_dir.resolve())):
            raise UserError(
                f"{typed} is outside the data folder that this server was started with. Choose data inside it."
            )
        return path
