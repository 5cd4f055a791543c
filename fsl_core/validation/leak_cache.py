"""The search for repeat shots, cached on disk by the content of all that it depends on."""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.base.progress import Progress
from fsl_core.base.storage import file_digest, fingerprint, write_bytes
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.validation.leaks.check import check_leak
from fsl_core.validation.leaks.leak import Leak

_DETECTORS = Path(__file__).with_name("leaks")


def cached_leak(
    embeddings: Embeddings, label: str, group: str | None, ignore: Collection[str], seed: int, progress: Progress
) -> Leak:
    """What `check_leak` gives. A damaged entry is searched for again, and a cache that cannot be written is skipped."""
    path = embeddings.settings.cache_dir / "repeats" / f"{_key(embeddings, label, group, sorted(ignore), seed)}.json"
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Leak)
    leak = check_leak(embeddings, label, group=group, ignore=ignore, seed=seed, progress=progress)
    with suppress(UserError):
        write_bytes(path, msgspec.json.encode(leak))
    return leak


def _key(embeddings: Embeddings, *arguments: object) -> str:
    dataset = embeddings.dataset
    code = version("fewshot-explorer"), [file_digest(path) for path in sorted(_DETECTORS.glob("*.py"))]
    vectors = None  # stored ones are in the items' identity
    if dataset.has_images:
        vectors = hashlib.sha256(np.ascontiguousarray(embeddings.vectors).data).hexdigest()
    labels = list(dataset.labels), dataset.labels_identity, dict(dataset.origins), dataset.group
    return fingerprint(code, dataset.items.identity, vectors, labels, arguments)
