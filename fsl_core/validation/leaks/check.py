"""Find the groups of repeat shots that flatter the accuracy, from the links that the detectors give."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection

import numpy as np
from msgspec.structs import replace
from scipy.cluster.hierarchy import DisjointSet

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.progress import Progress, silent
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.geometry.duplicates import components
from fsl_core.validation.leaks import columns, copies, folders, numbers, scenes, times
from fsl_core.validation.leaks.given import GivenGroups, given_groups
from fsl_core.validation.leaks.leak import KINDS, Evidence, Kind, Leak, describe, ids_by_group
from fsl_core.validation.leaks.search import Links, Search
from fsl_core.validation.probe import Probe

_DETECTORS: dict[Kind, Callable[[Search], Links | None]] = {
    "copies": copies.find,
    "scenes": scenes.find,
    "times": times.find,
    "numbers": numbers.find,
    "columns": columns.find,
    "folders": folders.find,
}
"""Columns and folders come last, as they are judged by the repeats that the others have found."""
_WORTHWHILE = 0.02  # of accuracy: less would change no decision
_FEW = 0.05  # of the images: collections from the web have up to so many repeats, and are none the worse
_SHUFFLES = 39  # so that the second lowest of them is the 5% point
_MOSTLY_SINGLE = 0.25  # of the classes. With so many that are one object each, the figure says little of new ones
_EXAMPLES, _EXAMPLE_IMAGES = 4, 6  # what fits on a page at a glance
_ALIKE_ACROSS = 0.35  # mean remoteness, which is 0.5 for other objects
_SMALL = 12  # items. A chain is long; a set this small may well be most of a small class


def check_leak(
    embeddings: Embeddings,
    label: str,
    *,
    group: str | None = None,
    ignore: Collection[str] = (),
    seed: int = 0,
    progress: Progress = silent,
) -> Leak:
    """Find repeat shots of one object, and whether they flatter the accuracy on the task `label`.

    `group` is read by `given_groups`. `ignore` names the kinds of evidence that are not to be used.
    """
    if unknown := sorted(set(ignore) - set(KINDS)):
        raise UserError(f"There is no evidence of the kind {listing(unknown)}. Choose among: {listing(KINDS)}.")
    dataset = embeddings.dataset
    label = dataset.column(label)
    given = given_groups(dataset, label, group)
    names, classes = dataset.codes(label)
    if not given.search or not names:
        return Leak(group=given.column, groups=ids_by_group(dataset.ids, given.codes))

    search = Search(embeddings, label, given.codes, seed, progress)
    codes, evidence, one_scene = linked_groups(search, given, ignore, progress)
    is_named = given.column not in (None, dataset.default_group(label))
    single = _single_classes(classes, codes)
    effect = _effect(search, given.codes, codes, single, seed)
    newly_single = np.setdiff1d(single, _single_classes(classes, given.codes))
    # A classifier may get the few objects of such a class right by luck, and the effect would then be hidden.
    newly_swallowed = _swallowed_classes(classes, codes) - _swallowed_classes(classes, given.codes)
    leak = replace(
        effect,
        also_by=() if is_named or "columns" in ignore else columns.wider_groupings(search, codes),
        found=effect.found or bool(newly_swallowed) or len(newly_single) >= _MOSTLY_SINGLE * len(names),
        evidence=tuple(evidence),
        group=given.column,
        single_classes=tuple(names[code] for code in single),
        searched=int((search.classes >= 0).sum()),
        groups=ids_by_group(dataset.ids, codes),
    )
    return replace(leak, sentence=describe(leak, int((classes >= 0).sum()), one_scene))


def linked_groups(
    search: Search,
    given: GivenGroups,
    ignore: Collection[str],
    progress: Progress,
    is_earlier: np.ndarray | None = None,
) -> tuple[np.ndarray, list[Evidence], bool]:
    """The groups [item of the whole] that the detectors join, their evidence, and whether most items show one scene.

    Where two data sets are searched together, `is_earlier` [item of the whole] marks the first.
    """
    dataset, label = search.whole, search.label
    names, classes = dataset.codes(label)
    groups, evidence, one_scene = Groups(given.codes, classes), [], False
    is_named = given.column not in (None, dataset.default_group(label))
    for done, (kind, find) in enumerate(_DETECTORS.items()):
        progress("Comparing shots", done, len(_DETECTORS))
        # Where the user has said what an object is, no other column or folder overrules that.
        overruled = is_named and kind in ("columns", "folders")
        if kind not in ignore and not overruled and (links := find(search)):
            # With no other class to show what the backdrop is, like parts in one fixture all match.
            if kind == "scenes" and len(names) == 1 and _joins_most(dataset, links):
                one_scene = True
                continue
            if is_earlier is not None and kind not in ("copies", "scenes"):
                links = _without_coincidences(search, links, is_earlier)
            pairs = groups.join(links)
            if kind not in ("columns", "folders"):
                search.repeats = groups.codes()
            pairs = pairs[given.codes[pairs[:, 0]] != given.codes[pairs[:, 1]]]
            if (classes[pairs] >= 0).any():
                evidence.append(_evidence(dataset, kind, links, pairs))
    return groups.codes(), evidence, one_scene


def _without_coincidences(search: Search, links: Links, is_earlier: np.ndarray) -> Links:
    """Two data sets may use the same numbers and names for other objects, so links between them must look alike."""
    between = is_earlier[links.pairs[:, 0]] != is_earlier[links.pairs[:, 1]]
    places = np.argsort(search.rows)[links.pairs[between]]  # the sample is the whole, in another order
    remoteness = search.remoteness[places[:, 0], places[:, 1]]
    if np.isfinite(remoteness).any() and np.nanmean(remoteness) <= _ALIKE_ACROSS:
        return links
    return dataclasses.replace(links, pairs=links.pairs[~between])


def _most_in_a_chain(classes: np.ndarray) -> np.ndarray:
    """The most items [class] of each of the `classes` [item] that unsure links may put into one group."""
    return np.maximum(np.bincount(classes[classes >= 0]) / 2, _SMALL)


class Groups:
    """Disjoint sets of the items, whose `classes` [item] are -1 where unlabelled. They start as `given` [item].

    No chain of unsure links may swallow a class, or run from one class to another.
    """

    def __init__(self, given: np.ndarray, classes: np.ndarray) -> None:
        self._given = given.tolist()
        self._sets = DisjointSet(self._given)
        self._most = _most_in_a_chain(classes)
        self._counts: dict[int, Counter[int]] = {group: Counter() for group in self._given}
        for group, code in zip(self._given, classes.tolist(), strict=True):
            self._counts[group][code] += 1

    def join(self, links: Links) -> np.ndarray:
        """Follow the links, as far as they may swallow a class or join classes. Returns those that hold."""
        holds = np.ones(len(links.pairs), dtype=bool)
        sure, across = np.broadcast_to(links.sure, holds.shape), np.broadcast_to(links.across, holds.shape)
        for link, pair in enumerate(links.pairs):
            first, second = (self._sets[self._given[row]] for row in pair)
            if first == second:
                continue
            counts = self._counts[first] + self._counts[second]
            swallows = any(count > self._most[code] for code, count in counts.items() if code >= 0)
            mine, theirs = self._counts[first].keys() - {-1}, self._counts[second].keys() - {-1}
            are_rivals = bool(mine and theirs) and mine.isdisjoint(theirs)
            holds[link] = (sure[link] or not swallows) and (across[link] or not are_rivals)
            if holds[link]:
                self._sets.merge(first, second)
                self._counts[self._sets[first]] = counts
        return links.pairs[holds]

    def codes(self) -> np.ndarray:
        """A number [item] for each item's group."""
        return np.array([self._sets[group] for group in self._given])


def _joins_most(dataset: Dataset, links: Links) -> bool:
    return bool(np.bincount(components(len(dataset), links.pairs)).max() > len(dataset) / 2)


def _effect(search: Search, given: np.ndarray, codes: np.ndarray, single: np.ndarray, seed: int) -> Leak:
    """A leak with only its figures: the cost of keeping the groups `codes` [item of the whole] apart, past `given`."""
    labelled = search.classes >= 0
    classes, rows = search.classes[labelled], search.rows[labelled]
    present, sizes = np.unique(classes, return_counts=True)
    repeats = len(np.unique(given[rows])) - len(np.unique(codes[rows]))
    are_many = repeats >= _FEW * len(np.unique(given[rows]))
    if len(present) == 1:  # there is no accuracy to flatter, but a left-out good part would meet its own repeat
        return Leak(found=are_many)
    tested = (sizes > 1) & ~np.isin(present, single)
    if not tested.any() or len(np.unique(codes[rows])) == len(rows):
        return Leak()
    probe = Probe(search.vectors[labelled], classes, robust=True)

    def accuracy(groups: np.ndarray) -> float:
        return float(probe.recalls(groups)[tested].mean())

    naive, before, grouped = accuracy(rows), accuracy(given[rows]), accuracy(codes[rows])
    if before - grouped < _WORTHWHILE or not are_many:
        return Leak(naive=naive, grouped=grouped)
    # Holding out any large group costs accuracy, as there is less left to learn from.
    generator = np.random.default_rng(seed)
    random = np.sort([accuracy(_shuffled(codes[rows], classes, generator)) for _ in range(_SHUFFLES)])
    found = bool(grouped < random[1] and random.mean() - grouped >= _WORTHWHILE)
    return Leak(found=found, naive=naive, grouped=grouped)


def _shuffled(groups: np.ndarray, classes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Random groups [item] that take as many items from each of the `classes` [item] as `groups` do."""
    random = np.empty_like(groups)
    random[np.lexsort((generator.random(len(groups)), classes))] = groups[np.argsort(classes, kind="stable")]
    return random


def _single_classes(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The classes of several items that lie in one group."""
    labelled = classes >= 0
    class_of_each_group = np.unique(np.column_stack([classes, codes])[labelled], axis=0)[:, 0]
    return np.flatnonzero((np.bincount(class_of_each_group) == 1) & (np.bincount(classes[labelled]) > 1))


def _swallowed_classes(classes: np.ndarray, codes: np.ndarray) -> set[int]:
    """The classes of which one large group holds most."""
    cells, sizes = np.unique(np.column_stack([classes, codes])[classes >= 0], axis=0, return_counts=True)
    return set(cells[sizes > _most_in_a_chain(classes)[cells[:, 0]], 0].tolist())


def _evidence(dataset: Dataset, kind: str, links: Links, pairs: np.ndarray) -> Evidence:
    sets = ids_by_group(dataset.ids, components(len(dataset), pairs))
    sentence = f"{sum(map(len, sets)):,} images in {counted(len(sets), 'set')} {links.reason}."
    examples = tuple(_spread(ids, _EXAMPLE_IMAGES) for ids in _spread(sets, _EXAMPLES))
    return Evidence(kind, sentence, examples, links.column)


def _spread(values: tuple, most: int) -> tuple:
    """At most `most` of the values, evenly spaced from the first."""
    count = min(most, len(values))
    return tuple(values[place * len(values) // count] for place in range(count))
