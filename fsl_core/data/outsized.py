"""Vectors so much larger than the others that one of them would decide every mean, scale and distance."""

from dataclasses import dataclass, replace

import numpy as np

from fsl_core.base.errors import listing
from fsl_core.base.notices import warning
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import Vectors

_SUSPECT = 50  # times the usual size. An encoder's vectors differ by under ten times; raw counts may by more
_RUINOUS = 1e4  # times: its square is beyond float32's seven digits, so beside it all the others are zero
_MOST = 0.5  # of the vectors. If so many are large, it is the small ones that are odd


@dataclass(frozen=True, eq=False)
class Outsized:
    """How many times the usual size each vector is."""

    factors: np.ndarray  # [item]

    @classmethod
    def among(cls, vectors: np.ndarray) -> "Outsized":
        """A size is the largest magnitude in a row of `vectors` [item, dim]; the usual one is the median of those."""
        sizes = np.maximum(vectors.max(1).astype(np.float64), -vectors.min(1).astype(np.float64))
        usual = np.quantile(sizes[sizes > 0], _MOST, method="higher") if sizes.any() else 1.0
        return cls(sizes / usual)

    @property
    def ruinous(self) -> np.ndarray:
        """Which [item] must be left out for any result to mean something."""
        return self.factors >= _RUINOUS

    def warnings(self, ids: np.ndarray) -> tuple[str, ...]:
        """Sentences that name the large vectors by their `ids` [item]."""
        suspect = (self.factors >= _SUSPECT) & ~self.ruinous
        sentences = []
        if self.ruinous.any():
            sentences.append(
                f"Left out for being far larger than the other vectors: {self._named(ids, self.ruinous)}. "
                "Such a vector would decide every result. Compute it again, or scale all to one length."
            )
        if suspect.any():
            sentences.append(
                f"Much larger than the other vectors: {self._named(ids, suspect)}. "
                "Such a vector can sway every result. Leave it out, or scale all to one length."
            )
        return tuple(sentences)

    def _named(self, ids: np.ndarray, which: np.ndarray) -> str:
        rows = np.flatnonzero(which)
        rows = rows[np.argsort(-self.factors[rows], kind="stable")]
        return listing(f"'{ids[row]}' ({self.factors[row]:.3g} times the usual size)" for row in rows)


def without_outsized(dataset: Dataset) -> Dataset:
    """Stored vectors with the ruinous ones skipped, as an unreadable image is, and a warning for any that is large."""
    assert isinstance(dataset.items, Vectors)
    outsized = Outsized.among(dataset.items.vectors)
    dataset = dataset.with_notices(*(warning("outsized-vectors", text) for text in outsized.warnings(dataset.ids)))
    if not outsized.ruinous.any():
        return dataset
    reasons = dict.fromkeys(np.flatnonzero(outsized.ruinous).tolist(), "far larger than the other vectors")
    return replace(dataset.with_unreadable(reasons), parent=None)
