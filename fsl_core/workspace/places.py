"""Know a data set again by its content, so that its labels and its session follow it when it is moved or renamed."""

import heapq
import uuid
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.base.settings import Settings
from fsl_core.base.storage import fingerprint, write_bytes
from fsl_core.data.dataset import Dataset
from fsl_core.data.opening import NAMED

_SAMPLE = 256  # digests: the share of them that is found again is within a few points of the true share
_MOVED = 0.5  # of its images make a new path the same data, where the old one has gone


class DatasetIdentity(msgspec.Struct, frozen=True):
    """One data set, wherever it has been."""

    key: str
    """Names its files. The first is the digest of its path, as version 1 of the labels has it."""
    paths: tuple[str, ...]
    """The latest first."""
    sample: tuple[str, ...]
    """The smallest of its items' digests, which are a random sample of them."""
    size: int


PLACE = Format("place", DatasetIdentity)


def place_of(dataset: Dataset, settings: Settings) -> DatasetIdentity:
    """Find the data set among those that have been opened, or add it, and note its present path and content."""
    path, digests = dataset.spec.data, set(dataset.whole.items.contents.tolist())
    sample = tuple(heapq.nsmallest(_SAMPLE, digests))
    with _locked(settings):
        places = _places(settings)
        if found := _same_data(dataset, digests, places, settings):
            place = msgspec.structs.replace(found, paths=tuple(dict.fromkeys([path, *found.paths])))
            if not dataset.spec.exclude:  # a part says less about the data than what is known already
                place = msgspec.structs.replace(place, sample=sample, size=len(digests))
        else:
            place = DatasetIdentity(_new_key(path, places), (path,), sample, len(digests))
            _copy_labels(place, places, settings)
        if place != found:
            PLACE.save(_folder(settings) / f"{place.key}.json", place)
    return place


def displaced_by(place: DatasetIdentity, settings: Settings) -> list[DatasetIdentity]:
    """Labelled data sets of other content that were last seen at this one's path."""
    others = [other for other in _places(settings) if other.key != place.key and other.paths[0] == place.paths[0]]
    return [other for other in others if labels_path(other.key, settings).exists()]


def labels_path(key: str, settings: Settings) -> Path:
    """The file of a place's label changes."""
    return settings.work_dir / "labels" / f"{key}.json"


def _same_data(
    dataset: Dataset, digests: set[str], places: list[DatasetIdentity], settings: Settings
) -> DatasetIdentity | None:
    path = dataset.spec.data
    shares = {place.key: len(digests.intersection(place.sample)) / max(len(place.sample), 1) for place in places}
    # Stored vectors keep their ids when they are encoded anew, and two parts of a folder may share no image.
    path_is_enough = not dataset.has_images or bool(dataset.spec.exclude)
    here = [place for place in places if place.paths[0] == path and (shares[place.key] or path_is_enough)]
    if not here and fingerprint(path) not in shares and labels_path(fingerprint(path), settings).exists():
        return None  # it has labels of its own, from version 1
    moved = [place for place in places if _has_gone(place) and shares[place.key] >= _MOVED]
    return max(here or moved, key=lambda place: shares[place.key], default=None)


def _has_gone(place: DatasetIdentity) -> bool:
    return place.paths[0] not in NAMED and not Path(place.paths[0]).exists()


def _copy_labels(new: DatasetIdentity, places: list[DatasetIdentity], settings: Settings) -> None:
    """An exact copy starts with its original's labels, and the two then go their own ways."""
    originals = [labels_path(own.key, settings) for own in places if (own.sample, own.size) == (new.sample, new.size)]
    labelled, target = [path for path in originals if path.exists()], labels_path(new.key, settings)
    if labelled and not target.exists():
        write_bytes(target, max(labelled, key=lambda path: path.stat().st_mtime_ns).read_bytes())


def _new_key(path: str, places: list[DatasetIdentity]) -> str:
    taken = any(place.key == fingerprint(path) for place in places)
    return uuid.uuid4().hex[:16] if taken else fingerprint(path)


def _folder(settings: Settings) -> Path:
    return settings.work_dir / "places"


def _locked(settings: Settings) -> FileLock:
    _folder(settings).mkdir(parents=True, exist_ok=True)
    return FileLock(_folder(settings) / "lock")


def _places(settings: Settings) -> list[DatasetIdentity]:
    places = []
    for path in sorted(_folder(settings).glob("*.json")):
        with suppress(UserError):
            places.append(PLACE.load(path))
    return places
