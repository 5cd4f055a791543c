"""A folder that a model sorted holds a manifest of its guesses, which goes with it when it is moved or zipped."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.base.formats import Format
from fsl_core.data.cells import clean
from fsl_core.data.dataset import MODEL, Dataset, source_column
from fsl_core.data.inference.label_names import MANIFEST
from fsl_core.data.pixels.files import FilePixels
from fsl_core.data.sources.source import Source

REVIEW, UNREADABLE = "review", "unreadable"
"""The folders that are no class."""


class Manifest(msgspec.Struct, frozen=True):
    guesses: dict[str, str] = {}
    """Each copy's path in the folder -> its digest."""
    checked: tuple[str, ...] = ()
    """The paths of those whose class a person gave."""

    @classmethod
    def of(cls, folder: Path) -> "Manifest":
        """What earlier runs have put into the folder."""
        return SORTED.load(folder / MANIFEST) if (folder / MANIFEST).exists() else cls()

    def save_with(self, copies: Mapping[str, str], checked: Iterable[str], folder: Path) -> None:
        """Write it with further copies (path -> digest), and with further paths that a person has checked."""
        SORTED.save(folder / MANIFEST, Manifest(self.guesses | dict(copies), tuple(sorted({*self.checked, *checked}))))


SORTED = Format("sorted", Manifest)


def with_sorted_guesses(dataset: Dataset) -> Dataset:
    """Mark the files that still lie where a model put them. One for review has no class."""
    if not (dataset.has_images and isinstance(dataset.images.pixels, FilePixels)):
        return dataset
    source = dataset.images.pixels.source
    changed: dict[str, dict[str, str]] = defaultdict(dict)
    answered: dict[str, frozenset[str]] = dict(dataset.answered)
    for root, manifest in _manifests(source):
        batch, unchecked = _copies(dataset, source, root, manifest)
        for column, values in dataset.labels.items():
            named = [
                id_ for id_, folder in unchecked.items() if clean(folder) in values[dataset.row_of[id_]].split("/")
            ]
            for id_ in named:
                if unchecked[id_] in (REVIEW, UNREADABLE):
                    changed[column][id_] = ""
                else:
                    changed[source_column(column)][id_] = MODEL
            if named:
                answered[column] = batch.union(answered.get(column, ()))
    return replace(dataset.relabel(changed), answered=answered) if changed else dataset


def _manifests(source: Source) -> Iterator[tuple[str, Manifest]]:
    """Each manifest among the files, after the start of the ids in its folder."""
    for id_ in source.stamps:
        if id_.rpartition("/")[2] == MANIFEST:
            try:
                yield id_.removesuffix(MANIFEST), SORTED.loads(source.read(id_), id_)
            except OSError as error:
                raise UserError(f"Cannot read {id_}, which says which classes are guesses: {error}.") from error


def _copies(dataset: Dataset, source: Source, root: str, manifest: Manifest) -> tuple[frozenset[str], dict[str, str]]:
    """The ids of all its copies, and the folder of each that no person has moved or checked.

    A renamed file is known by its content, and one that was edited, or is a channel of an image, by its path.
    """
    checked, digests = set(manifest.checked), set(manifest.guesses.values())
    guesses = {path: path.partition("/")[0] for path in manifest.guesses if path not in checked}
    by_path = {source.field_of.get(root + path, root + path): folder for path, folder in guesses.items()}
    by_content = {(manifest.guesses[path], folder) for path, folder in guesses.items()}
    batch, unchecked = set(), {}
    for id_, content in zip(dataset.ids, dataset.items.contents, strict=True):
        if id_.startswith(root) and (content in digests or id_ in by_path):
            batch.add(id_)
            folder = PurePosixPath(id_).parent.name
            if id_ in by_path or (content, folder) in by_content:
                unchecked[id_] = by_path.get(id_, folder)
    return frozenset(batch), unchecked
