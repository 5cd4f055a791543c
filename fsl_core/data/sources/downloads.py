"""Data sets that torchvision downloads, by name."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

from filelock import FileLock

from fsl_core.base.errors import UserError

# name -> torchvision's class, the arguments of each call that it takes, and the folder that it fills
_SETS: dict[str, tuple[str, list[dict[str, bool]], str]] = {
    "cifar100": ("CIFAR100", [{}], "cifar-100-python"),
    "omniglot": ("Omniglot", [{"background": True}, {"background": False}], "omniglot-py"),
    "dtd": ("DTD", [{}], "dtd/dtd/images"),
    "aircraft": ("FGVCAircraft", [{}], "fgvc-aircraft-2013b/data"),
}
NAMES = tuple(_SETS)


def fetch(name: str, cache_dir: Path) -> Path:
    """The data set's folder, downloaded on first use."""
    root = cache_dir / "downloads" / name
    root.mkdir(parents=True, exist_ok=True)
    mark, folder = root / "unpacked", root / _SETS[name][2]
    with FileLock(root / "lock"):
        if not (mark.exists() and folder.exists()):
            try:
                _unpack_again(root)
                if not _download(name, root):
                    _empty(root)
                    if not _download(name, root):
                        raise RuntimeError("some of its images are missing")
            except (OSError, RuntimeError, EOFError, tarfile.TarError) as error:
                raise UserError(
                    f"{name} could not be downloaded ({error}). Check the network, or download it yourself and "
                    "open its folder."
                ) from error
            mark.touch()
    return folder


def _download(name: str, root: Path) -> bool:
    """Download what is missing, and return whether all the images that the data set lists are there."""
    import torchvision.datasets

    kind, calls, _ = _SETS[name]
    try:
        opened = [getattr(torchvision.datasets, kind)(root, download=True, **arguments) for arguments in calls]
    except FileNotFoundError:  # a list of its files is itself missing
        return False
    return all(Path(file).is_file() for part in opened for file in getattr(part, "_image_files", ()))


def _unpack_again(root: Path) -> None:
    """Unpack the archives afresh: torchvision takes any folder that is there for a finished download."""
    from torchvision.datasets.utils import extract_archive

    archives = [path for pattern in ("*.tar.gz", "*/*.tar.gz", "*/*.zip") for path in root.glob(pattern)]
    for folder in {path for archive in archives for path in archive.parent.iterdir() if path.is_dir()}:
        shutil.rmtree(folder)
    try:
        for archive in archives:
            extract_archive(archive)
    except (EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, gzip.BadGzipFile):  # half downloaded
        _empty(root)


def _empty(root: Path) -> None:
    for path in root.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != "lock":
            path.unlink()
