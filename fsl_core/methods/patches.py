"""Ridge regression on each image's unusual patches, for things too small to show in a pooled vector.

The usual patches are those of the support's good images or, without a good class, of all its images. `PatchBank` pools
an image's patches with weights towards those that are far from them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fsl_core.base.errors import Unavailable, listing
from fsl_core.base.notices import info
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.method import Discriminative, Fitted, Footprint, Method, Needs, option
from fsl_core.methods.patch_bank import MOST_PATCHES, PatchBank, marks_on_patches
from fsl_core.methods.ridge import Ridge

_FLOAT64_FOR_A_PATCH = 256  # a usual patch of up to 512 numbers, in float32


@dataclass(frozen=True, eq=False)
class PatchRidge:
    """One episode's classifier."""

    bank: PatchBank
    ridge: Fitted

    def distances(self, embeddings: Embeddings, rows: np.ndarray) -> Tensor:
        """The distances [row, way] of these images from the classes."""
        distinct, position = np.unique(rows, return_inverse=True)
        features = self.bank.features(self.bank.look(embeddings, distinct))
        return self.ridge.distances(Queries.on(Pool(features), position[None]))[0]


@dataclass(frozen=True, eq=False)
class PatchRidges(Fitted):
    episodes: tuple[PatchRidge, ...]

    def distances(self, queries: Queries) -> Tensor:
        assert queries.pool.embeddings
        asked = zip(self.episodes, queries.rows.cpu().numpy(), strict=True)
        return torch.stack([episode.distances(queries.pool.embeddings, rows) for episode, rows in asked])

    def heat(self, embeddings: Embeddings, row: int) -> Tensor:
        return self.episodes[0].bank.heat(embeddings, row)

    def saved_state(self) -> dict[str, Tensor]:
        (only,) = self.episodes
        return only.bank.state() | {"pooled": only.ridge.support.pool.vectors, "pooled_rows": only.ridge.support.rows}


@dataclass(frozen=True)
class Patches(Discriminative):
    name = "patches"
    title = "Patches"
    summary = "A linear fit to each image's unusual patches, for defects and other small things."
    needs = Needs.PATCHES

    good: str | None = option(None, str, "The class of good parts, whose patches are the usual ones.")
    marks: str = option("use", str, "Whether the support's masks or boxes guide it.", choices=("use", "ignore"))
    bank: int = option(1024, int, "The most usual patches that are kept.", least=64, most=4 * MOST_PATCHES)
    strength: float = option(0.1, float, "The penalty, as for ridge.", least=1e-6)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        datasets = (embeddings.dataset, embeddings.dataset.whole)
        if self.good and not any(_labellings_with(dataset, self.good) for dataset in datasets):
            whole = datasets[1]
            classes = whole.codes(whole.column(None))[0] if whole.labels else ()
            remedy = f"Choose one of: {listing(classes, 12)}." if classes else "Label some good parts first."
            raise Unavailable(f"{whole.name} has no class '{self.good}' for the option good of patches. {remedy}")
        return self

    def fit(self, support: Support) -> Fitted:
        embeddings = support.pool.embeddings
        assert embeddings
        episodes, notes = [], set()
        for rows in support.rows.cpu().numpy():
            good = self._good_rows(embeddings.dataset, rows)
            if self.good and good is None:
                text = f"Where a support lacks two different images of '{self.good}', all its images count as usual."
                notes.add(info("no-good-images", text))
            episodes.append(self._fit_one(embeddings, rows, good))
        return PatchRidges(support, tuple(episodes), notes=tuple(notes))

    def _good_rows(self, dataset: Dataset, rows: np.ndarray) -> np.ndarray | None:
        """Of a support [way, shot], the way that some labelling calls good, if one of its images can be left out."""
        for is_good in _labellings_with(dataset, self.good) if self.good else ():
            for members in (way[way >= 0] for way in rows):
                whole_way_and_no_other = is_good[members].all() and is_good[rows[rows >= 0]].sum() == len(members)
                if whole_way_and_no_other and len(set(dataset.items.digests[members])) > 1:
                    return members
        return None

    def _fit_one(self, embeddings: Embeddings, rows: np.ndarray, good: np.ndarray | None) -> PatchRidge:
        """Fit one support [way, shot]. No image is compared with its own patches, just as no query will be."""
        images = np.unique(rows[rows >= 0])
        groups = np.unique(embeddings.dataset.items.digests[images], return_inverse=True)[1]
        usual = np.ones(len(images), bool) if good is None else np.isin(images, good)
        bank = PatchBank.fit(embeddings, images[usual], groups[usual], most=self.bank)
        marks = marks_on_patches(embeddings, images) if self.marks == "use" else None
        seen = bank.look(embeddings, images, groups if len(bank.groups.unique()) > 1 else None, marks=marks)
        if good is not None:  # being unlike the other support images would say nothing of an image's class
            bank = bank.scaled_to(seen)
        positions = np.where(rows >= 0, np.searchsorted(images, rows), -1)
        pooled = Support.on(Pool(bank.features(seen)), positions[None])
        return PatchRidge(bank, Ridge(self.strength).fit(pooled))

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        pooled = Support(Pool(state["pooled"]), state["pooled_rows"])
        return PatchRidges(support, (PatchRidge(PatchBank.restore(state), Ridge(self.strength).fit(pooled)),))

    def footprint(self, support: Support) -> Footprint:
        ridge = super().footprint(support)
        return Footprint(ridge.fit + self.bank * _FLOAT64_FOR_A_PATCH, ridge.each_query)


def _labellings_with(dataset: Dataset, name: str) -> list[np.ndarray]:
    """For each labelling that has this class, whether each item [item] is in it."""
    labellings = (values == dataset.spelt(column, name) for column, values in dataset.labels.items())
    return [members for members in labellings if members.any()]
