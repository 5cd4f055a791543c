"""What is classified: images from anywhere, or vectors from elsewhere. Each item has an id and a digest."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from PIL import Image

from fsl_core.data.images import BadImage, decode
from fsl_core.data.sources import Source
from fsl_core.storage import fingerprint


def content_digest(content: bytes) -> str:
    """What the cache knows an image by: 32 hexadecimal digits."""
    return hashlib.sha256(content).hexdigest()[:32]


class ChangedImage(BadImage):
    """The pixels are no longer those that the item's digest stands for."""

    def __init__(self, digest: str) -> None:
        super().__init__("changed since the data was opened")
        self.digest = digest


class Pixels(Protocol):
    """A way to get an item's pixels, whether from a file, a region of one, a table's row or an array."""

    def read(self, id_: str, digest: str, at_least: int | None) -> Image.Image:
        """An upright RGB image, which may be shrunk until a side is `at_least`. Raises BadImage or OSError."""


@dataclass(frozen=True)
class FilePixels:
    """Each item is a whole image file."""

    source: Source

    def read(self, id_: str, digest: str, at_least: int | None) -> Image.Image:
        """Raises ChangedImage rather than let new pixels pass under an old digest."""
        content = self.source.read(id_)
        if (now := content_digest(content)) != digest:
            raise ChangedImage(now)
        return decode(content, at_least)


@dataclass(frozen=True, eq=False)
class Images:
    """Items with pixels. Items of the same digest have the same pixels."""

    ids: np.ndarray = field(repr=False)  # [item]
    digests: np.ndarray = field(repr=False)  # [item]
    pixels: Pixels = field(repr=False)

    @cached_property
    def identity(self) -> str:
        """Changes with the ids and the content, and not with the place where they are kept."""
        return fingerprint(self.ids.tolist(), self.digests.tolist())

    def take(self, rows: np.ndarray) -> "Images":
        """The items in these rows."""
        return replace(self, ids=self.ids[rows], digests=self.digests[rows])

    def image(self, row: int, at_least: int | None = None) -> Image.Image:
        """See `Pixels.read`."""
        return self.pixels.read(self.ids[row], self.digests[row], at_least)

    def thumbnail(self, row: int, size: int) -> Image.Image:
        """The image, shrunk to fit a square."""
        image = self.image(row, size)
        image.thumbnail((size, size))
        return image

    def with_digests(self, digests: Mapping[int, str]) -> "Images":
        """The same items, after those in the given rows have changed."""
        updated = self.digests.copy()
        updated[list(digests)] = list(digests.values())
        return replace(self, digests=updated)


@dataclass(frozen=True, eq=False)
class Vectors:
    """Items that are embeddings already."""

    ids: np.ndarray = field(repr=False)  # [item]
    vectors: np.ndarray = field(repr=False)  # [item, dim]

    @cached_property
    def _checksums(self) -> np.ndarray:
        """A weighted sum of each vector: hashing gigabytes would take longer than comparing methods on them."""
        return np.einsum("nd,d->n", self.vectors, np.linspace(1, 2, self.vectors.shape[1], dtype=np.float32))

    @cached_property
    def digests(self) -> np.ndarray:
        """Text [item] that changes with an item's vector."""
        return self._checksums.astype(str).astype(object)

    @cached_property
    def identity(self) -> str:
        """Changes with the ids and the content, and not with the place where they are kept."""
        return fingerprint(self.ids.tolist(), self._checksums.tobytes().hex())

    def take(self, rows: np.ndarray) -> "Vectors":
        """The items in these rows."""
        return Vectors(self.ids[rows], self.vectors[rows])


Items = Images | Vectors
