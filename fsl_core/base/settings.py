"""Where and how work runs. An entry point reads the environment once, and the result travels as an argument."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from fsl_core.base.errors import UserError

UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST)
"""The errors of writing in a folder that is read-only, another user's, or below a file."""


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
    scratch_dir: Path | None = None
    """Takes the cache's place for images that are seen once. `base/scratch.py` gives a run one."""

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
            _move_library_caches(cache_dir)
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

    @property
    def images_cache_dir(self) -> Path:
        """Where whatever is computed from images is written."""
        return self.scratch_dir or self.cache_dir

    def permitted(self, typed: str | os.PathLike[str]) -> Path:
        """Resolve a typed path, and refuse it if it lies outside `data_root` and the work folder."""
        root = self.data_root
        path = Path(os.path.realpath((root or Path()) / os.path.expanduser(typed)))  # noqa: PTH111, for ~unknown
        if root and not (path.is_relative_to(root) or path.is_relative_to(self.work_dir.resolve())):
            raise UserError(
                f"{typed} is outside the data folder that this server was started with. Choose data inside it."
            )
        return path

    def check_writable(self) -> None:
        """Refuse a cache or work folder that cannot be made or written in."""
        for folder in (self.cache_dir, self.work_dir):
            if not _is_writable(folder):
                raise _unwritable(folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Within the block, a failure to write in the cache or work folder says how to move them."""
        try:
            yield
        except (OSError, UserError) as error:
            cause = error if isinstance(error, OSError) else error.__cause__
            if isinstance(cause, OSError) and cause.errno in UNWRITABLE and isinstance(cause.filename, str):
                failed = Path(cause.filename)
                for folder in (self.cache_dir, self.work_dir):
                    is_missing_parent = failed in folder.parents and not os.path.isdir(failed)  # noqa: PTH112
                    if failed.is_relative_to(folder) or is_missing_parent:
                        raise _unwritable(folder) from error
            raise


def _unwritable(folder: Path) -> UserError:
    return UserError(
        f"Cannot write in {folder}. Set the environment variable FEWSHOT_HOME to a folder that you can write in: "
        "the cache and saved work then go there."
    )


def _is_writable(folder: Path) -> bool:
    """Whether files can be made in the folder or, if it is missing, in its nearest parent."""
    nearest = next(filter(os.path.exists, [folder, *folder.parents]), None)
    return nearest is not None and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _move_library_caches(cache_dir: Path) -> None:
    """Where the user's own cache folder is read-only, have the libraries keep theirs in `cache_dir`."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111, for no home
    if _is_writable(usual):
        return
    os.environ.setdefault("NUMBA_CACHE_DIR", str(cache_dir / "numba"))
    os.environ.setdefault("MPLCONFIGDIR", str(cache_dir / "matplotlib"))
    if not os.access(usual / "huggingface", os.R_OK):  # weights that are there stay in use
        os.environ.setdefault("HF_HOME", str(cache_dir / "huggingface"))
