"""Look at the disk without opening data: what could be opened, and which files open data depends on."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fsl_core.base.settings import Settings
from fsl_core.base.storage import file_digest, file_stamp
from fsl_core.data.annotations import boxes
from fsl_core.data.assembly import SHARDS_LAYOUT
from fsl_core.data.dataset import Dataset
from fsl_core.data.inference.label_names import holds_or_hides_labels
from fsl_core.data.opening import NAMED, SUFFIXES, folder_read, located
from fsl_core.data.pixels.images import is_image
from fsl_core.data.pixels.recognising import is_unnamed_image
from fsl_core.data.sources.folder import open_folder
from fsl_core.data.tables import parquet
from fsl_core.specs.data import DataSpec

_MOST_LISTED = 1000  # more would stall the browser's list


def openable_near(typed: str, settings: Settings, suffix: str = "") -> dict[str, str]:
    """The paths inside a folder that could be opened, and its parent, with a name to show for each.

    With `suffix`, the files are those that end in it, and not those that hold data.
    """
    try:
        folder = settings.permitted(typed.strip() or settings.data_root or Path.home())
        visible = (path for path in folder.iterdir() if not path.name.startswith("."))
        entries = sorted(visible, key=lambda path: (is_image(path.name), path))[:_MOST_LISTED]
        found = {} if folder in (folder.parent, settings.data_root) else {str(folder.parent): ".."}
        for path in entries:
            if path.is_dir():
                found[str(path)] = f"{path.name}/"
            elif path.name.lower().endswith(suffix or SUFFIXES) or (is_image(path.name) and not suffix):
                found[str(path)] = path.name
    except (OSError, ValueError):
        return {}
    return found


@dataclass(frozen=True)
class DataStamp:
    """A value that changes, within one process, whenever a file of the data does; and the number of those files."""

    value: int
    files: int


def data_stamp(spec: DataSpec, settings: Settings) -> DataStamp:
    """The data's stamp, from its files' sizes and times alone."""
    spec = located(spec, settings)
    stamps: dict[str, object] = {}
    if spec.data not in NAMED and (folder := folder_read(Path(spec.data))):
        stamps.update(open_folder(folder, settings.data_root).stamps)
    for name in filter(None, (spec.data, spec.table)):
        with suppress(OSError):
            stamps[name] = Path(name).is_dir() or file_stamp(Path(name))
    return DataStamp(hash(tuple(stamps.items())), len(stamps))


def is_part_of(path: Path, dataset: Dataset) -> bool:
    """Whether opening the data reads this file, or would if it were there."""
    spec, path = dataset.spec, path.resolve()
    named = [Path(name) for name in (spec.data, spec.table) if name and name not in NAMED]
    if path.is_file() and any(path.samefile(other) for other in named):
        return True
    if spec.data in NAMED or not dataset.has_images:
        return False
    name, folder = path.name.lower(), folder_read(Path(spec.data))
    annotation = spec.regions and name.endswith(boxes.SUFFIXES) and path.is_file()
    shard = dataset.layout == SHARDS_LAYOUT and name.endswith(parquet.SUFFIX)
    inside = folder is not None and path.is_relative_to(folder)
    if inside and (is_image(name) or annotation or shard or holds_or_hides_labels(path)):
        return True
    # A link may lead to an image that is kept elsewhere.
    is_one = (path.is_file() and is_image(name)) or is_unnamed_image(path)
    return is_one and file_digest(path) in dataset.whole.items.contents
