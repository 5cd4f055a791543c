"""What is classified: images from anywhere, or vectors from elsewhere. Each item has an id and a digest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np
from PIL import Image

from fsl_core.base.storage import content_digest, fingerprint
from fsl_core.data.reading import AS_STORED, PixelReading, Samples


class BadImage(Exception):
    """The file cannot be used; the message says why."""


class ChangedImage(BadImage):
    """The file is no longer the one that the item stands for."""

    def __init__(self, content: str, samples: Samples | None) -> None:
        super().__init__("changed since the data was opened")
        self.content, self.samples = content, samples


class Pixels(Protocol):
    """A way to get an item's pixels, whether from a file, a region of one, a table's row or an array."""

    def read(self, id_: str, content: str, at_least: int | None, reading: PixelReading) -> Image.Image:
        """An upright RGB image, which may be shrunk until a side is `at_least`. Raises BadImage or OSError."""


@dataclass(frozen=True, eq=False)
class Images:
    """Items with pixels."""

    ids: np.ndarray = field(repr=False)  # [item]
    contents: np.ndarray = field(repr=False)  # [item]
    """Digests of what is stored, however it is read. Labels and classifiers know an item again by these."""
    pixels: Pixels = field(repr=False)
    reading: PixelReading = AS_STORED
    samples: Mapping[str, Samples] = field(default_factory=dict, repr=False)
    """By their digest among `contents`, what the images store that are not plain 8-bit grey or colour."""

    @cached_property
    def digests(self) -> np.ndarray:
        """Each item's digest [item]. Items of the same digest have the same pixels."""
        key_of = cache(self.reading.key)
        if not key_of(None) and not self.samples:
            return self.contents

        def digest(content: str) -> str:
            key = key_of(self.samples.get(content))
            return content_digest(f"{content} {key}".encode()) if key else content

        return np.array([digest(content) for content in self.contents.tolist()], dtype=object)

    @cached_property
    def identity(self) -> str:
        """A digest of the ids and the pixels, and not of the place where they are kept."""
        return fingerprint(self.ids.tolist(), self.digests.tolist())

    def take(self, rows: np.ndarray) -> "Images":
        """The items in these rows."""
        return replace(self, ids=self.ids[rows], contents=self.contents[rows])

    def image(self, row: int, at_least: int | None = None) -> Image.Image:
        """An upright RGB image, which may be shrunk until a side is `at_least`."""
        return self.pixels.read(self.ids[row], self.contents[row], at_least, self.reading)

    def thumbnail(self, row: int, size: int) -> Image.Image:
        """The image, shrunk to fit a square."""
        image = self.image(row, size)
        image.thumbnail((size, size))
        return image

    def after(self, changes: Mapping[int, ChangedImage]) -> "Images":
        """The same items, with new digests in the rows whose files have changed."""
        contents = self.contents.copy()
        contents[list(changes)] = [change.content for change in changes.values()]
        samples = {change.content: change.samples for change in changes.values() if change.samples}
        return replace(self, contents=contents, samples={**self.samples, **samples})


@dataclass(frozen=True, eq=False)
class Vectors:
    """Items that are embeddings already."""

    ids: np.ndarray = field(repr=False)  # [item]
    vectors: np.ndarray = field(repr=False)  # [item, dim]
    dimensions: tuple[str, ...] = field(default=(), repr=False)
    """The names of the dimensions, if they were a DataFrame's columns."""

    @cached_property
    def _checksums(self) -> np.ndarray:
        """A weighted sum of each vector: hashing gigabytes would take longer than comparing methods on them."""
        return np.einsum("nd,d->n", self.vectors, np.linspace(1, 2, self.vectors.shape[1], dtype=np.float32))

    @cached_property
    def digests(self) -> np.ndarray:
        """Each item's digest [item], which changes with its vector."""
        return self._checksums.astype(str).astype(object)

    @property
    def contents(self) -> np.ndarray:
        """The same as `digests`, since a vector is read in only one way."""
        return self.digests

    @cached_property
    def identity(self) -> str:
        """A digest of the ids and the vectors, and not of the place where they are kept."""
        return fingerprint(self.ids.tolist(), self._checksums.tobytes().hex())

    def take(self, rows: np.ndarray) -> "Vectors":
        """The items in these rows."""
        return replace(self, ids=self.ids[rows], vectors=self.vectors[rows])


Items = Images | Vectors
