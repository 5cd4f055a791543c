"""Data sets that torchvision downloads, by name."""

from pathlib import Path

from filelock import FileLock

from fsl_core.errors import UserError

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
    kind, calls, folder = _SETS[name]
    root = cache_dir / "downloads" / name
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        if not (root / "complete").exists():
            import torchvision.datasets

            try:
                for arguments in calls:
                    getattr(torchvision.datasets, kind)(root, download=True, **arguments)
            except (OSError, RuntimeError) as error:
                raise UserError(
                    f"{name} could not be downloaded ({error}). Check the network, or download it yourself and "
                    "open its folder."
                ) from error
            (root / "complete").touch()
    return root / folder
