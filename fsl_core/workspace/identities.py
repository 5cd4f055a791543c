"""Know a data set again by its content, so that its labels and its session follow it when it is moved or renamed."""

import heapq
import uuid
from collections.abc import Collection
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
    """Names its files. For the first data set at a path it is the path's digest, which version 1 labels go by."""
    paths: tuple[str, ...]
    """Where it has been opened, the latest first."""
    sample: tuple[str, ...]
    """The smallest of its items' digests, which are a random sample of them."""
    size: int


IDENTITY = Format("place", DatasetIdentity)


def identify(dataset: Dataset, settings: Settings) -> DatasetIdentity:
    """Find the data set among those that have been opened, or add it, and note its present path and content."""
    path, digests = dataset.spec.data, set(dataset.whole.items.contents.tolist())
    sample = tuple(heapq.nsmallest(_SAMPLE, digests))
    with _locked(settings):
        known = _stored(settings)
        if found := _same_data(dataset, digests, known, settings):
            identity = msgspec.structs.replace(found, paths=tuple(dict.fromkeys([path, *found.paths])))
            if not dataset.spec.exclude:  # a part says less about the data than what is known already
                identity = msgspec.structs.replace(identity, sample=sample, size=len(digests))
        else:
            identity = DatasetIdentity(_new_key(path, known), (path,), sample, len(digests))
            _copy_labels(identity, known, settings)
        if identity != found:
            IDENTITY.save(_folder(settings) / f"{identity.key}.json", identity)
    return identity


def displaced_by(identity: DatasetIdentity, settings: Settings) -> list[DatasetIdentity]:
    """Labelled data sets of other content that were last seen at this one's path."""
    others = [other for other in _stored(settings) if other.key != identity.key and other.paths[0] == identity.paths[0]]
    return [other for other in others if labels_path(other.key, settings).exists()]


def places_of(digests: Collection[str], settings: Settings) -> list[str]:
    """The existing paths at which data with some of these items was opened, the likeliest first."""
    shared = {known.paths[0]: len(set(known.sample).intersection(digests)) for known in _stored(settings)}
    found = [path for path, count in shared.items() if count and (path in NAMED or Path(path).exists())]
    return sorted(found, key=shared.__getitem__, reverse=True)


def labels_path(key: str, settings: Settings) -> Path:
    """The file that holds a data set's label changes."""
    return settings.work_dir / "labels" / f"{key}.json"


def _same_data(
    dataset: Dataset, digests: set[str], known: list[DatasetIdentity], settings: Settings
) -> DatasetIdentity | None:
    """The known data set that this is: the one last seen at its path, or else one that has moved here."""
    path = dataset.spec.data
    shares = {other.key: len(digests.intersection(other.sample)) / max(len(other.sample), 1) for other in known}
    # Stored vectors keep their ids when they are encoded anew, and two parts of a folder may share no image.
    path_is_enough = not dataset.has_images or bool(dataset.spec.exclude)
    here = [other for other in known if other.paths[0] == path and (shares[other.key] or path_is_enough)]
    if not here and fingerprint(path) not in shares and labels_path(fingerprint(path), settings).exists():
        return None  # it has labels of its own, from version 1
    moved = [identity for identity in known if _has_gone(identity) and shares[identity.key] >= _MOVED]
    return max(here or moved, key=lambda identity: shares[identity.key], default=None)


def _has_gone(identity: DatasetIdentity) -> bool:
    return identity.paths[0] not in NAMED and not Path(identity.paths[0]).exists()


def _copy_labels(new: DatasetIdentity, known: list[DatasetIdentity], settings: Settings) -> None:
    """An exact copy starts with its original's labels, and the two then go their own ways."""
    originals = [labels_path(old.key, settings) for old in known if (old.sample, old.size) == (new.sample, new.size)]
    labelled, target = [path for path in originals if path.exists()], labels_path(new.key, settings)
    if labelled and not target.exists():
        write_bytes(target, max(labelled, key=lambda path: path.stat().st_mtime_ns).read_bytes())


def _new_key(path: str, known: list[DatasetIdentity]) -> str:
    taken = any(identity.key == fingerprint(path) for identity in known)
    return uuid.uuid4().hex[:16] if taken else fingerprint(path)


def _folder(settings: Settings) -> Path:
    return settings.work_dir / "places"


def _locked(settings: Settings) -> FileLock:
    _folder(settings).mkdir(parents=True, exist_ok=True)
    return FileLock(_folder(settings) / "lock")


def _stored(settings: Settings) -> list[DatasetIdentity]:
    known = []
    for path in sorted(_folder(settings).glob("*.json")):
        with suppress(UserError):
            known.append(IDENTITY.load(path))
    return known
