"""The trial plan: what counts as one object, which items may teach, and which may be tested."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fsl_core.base.notices import Notice, info
from fsl_core.base.progress import Progress, silent
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.geometry.duplicates import components, near_copies
from fsl_core.specs.request import DUPLICATES, NO_GROUP, REPEATS
from fsl_core.validation.confounds.confound import Confound
from fsl_core.validation.confounds.find import find_confounds, values_of
from fsl_core.validation.leak_cache import cached_leak
from fsl_core.validation.leaks.given import given_groups
from fsl_core.validation.leaks.leak import KINDS, Leak
from fsl_core.validation.sample import rows_by_class
from fsl_core.validation.unseen import SEEN, checkpoints_of, may_have_seen, nothing_left, seen_items, seen_notice

_STRAY = 0.05  # of the items: fewer repeats than this are kept apart without a word, unless they are a leak


@dataclass(frozen=True, eq=False)
class TrialPlan:
    """The labelled items of a task, in the data's order. All may teach, and none is tested beside its own group."""

    ids: np.ndarray  # [item]
    classes: tuple[str, ...]
    codes: np.ndarray  # [item]: positions in `classes`, each of which has an item
    groups: np.ndarray  # [item]: the object that it shows, numbered from 0 without gaps
    grouped: bool
    """Whether groups were named, or many were found. If not, all but a few stray repeats are objects of their own."""
    unlabelled: tuple[str, ...] = ()
    """The ids of the unlabelled items that may teach: those that show no labelled object."""
    confounds: tuple[Confound, ...] = ()
    """What predicts the class besides the items' content."""
    confound_values: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By name, the values [item] of each confound that the classes overlap across."""
    tested_across: tuple[str, ...] = ()
    """Their names, unless the papers' protocol was asked for. Episodes and calibration are scored across them."""
    leak: Leak = field(default_factory=Leak)
    notices: tuple[Notice, ...] = ()
    """Why items were left out."""
    teach_only: frozenset[str] = frozenset()
    """The ids of the items that may be support, and are never asked about."""

    # What `plan_trial` was asked.
    label: str = ""
    group: str | None = None
    ignore: tuple[str, ...] = ()
    seed: int = 0
    networks: tuple[Checkpoint, ...] = ()

    @classmethod
    def of_codes(cls, codes: np.ndarray, groups: np.ndarray | None = None) -> "TrialPlan":
        """A plan for bare arrays [item]. `codes` number the classes from 0, and an item's id is its row."""
        classes = tuple(map(str, range(codes.max() + 1)))
        return cls(np.arange(len(codes)), classes, codes, _numbered(groups, len(codes)), groups is not None)

    @classmethod
    def of_labels(cls, dataset: Dataset, label: str, groups: np.ndarray | None = None) -> "TrialPlan":
        """A plan for the items that have a class in `label`, with `groups` [labelled item] and no search."""
        classes, codes = dataset.codes(label)
        known = codes >= 0
        numbered = _numbered(groups, known.sum())
        return cls(dataset.ids[known], classes, codes[known], numbered, groups is not None, label=label)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The rows of each class."""
        return rows_by_class(self.codes, len(self.classes))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of items [class]."""
        return np.bincount(self.codes)

    @property
    def counts(self) -> dict[str, int]:
        """The number of items by class."""
        return dict(zip(self.classes, self.sizes.tolist(), strict=True))

    @cached_property
    def objects(self) -> np.ndarray:
        """The number of groups [class] that have an item of each class."""
        pairs = np.unique(np.column_stack([self.codes, self.groups]), axis=0)
        return np.bincount(pairs[:, 0])

    @cached_property
    def may_test(self) -> np.ndarray:
        """Whether [item] it may be asked about: neither it nor another shot of its object is `teach_only`."""
        is_barred = np.array([id_ in self.teach_only for id_ in self.ids], dtype=bool)
        return ~np.isin(self.groups, self.groups[is_barred])

    @cached_property
    def testable(self) -> np.ndarray:
        """Whether [class] one of a class's groups can be left out, and every class still have some support."""
        is_only_object = self.objects[self.codes] == 1
        must_teach = np.isin(self.groups, self.groups[is_only_object]) | ~self.may_test
        return np.bincount(self.codes[~must_teach], minlength=len(self.classes)) > 0

    @property
    def has_repeats(self) -> bool:
        """Whether some group has several items."""
        return bool(self.groups.max() + 1 < len(self))

    def is_of(self, classes: Collection[str]) -> np.ndarray:
        """Whether [item] its class is one of these."""
        return np.array([name in classes for name in self.classes], dtype=bool)[self.codes]

    def recalls(self, rows: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The mean [class] of `right` [row] over each class's objects among `rows`, or NaN if it has none."""
        weights = self.weights(rows)
        asked = np.bincount(self.codes[rows], weights, len(self.classes))
        return np.bincount(self.codes[rows], weights * right, len(self.classes)) / np.where(asked, asked, np.nan)

    def weights(self, rows: np.ndarray) -> np.ndarray:
        """Weights [row] under which each object of a class counts once among `rows`, however often it was shot."""
        pairs = self.groups[rows] * len(self.classes) + self.codes[rows]
        _, positions, shots = np.unique(pairs, return_inverse=True, return_counts=True)
        return 1 / shots[positions]

    def balanced_weights(self, rows: np.ndarray) -> np.ndarray:
        """`weights` [row], scaled so that each class among `rows` has the same share of a total of 1."""
        weights, codes = self.weights(rows), self.codes[rows]
        return weights / np.bincount(codes, weights)[codes] / len(np.unique(codes))

    def take(self, rows: np.ndarray) -> "TrialPlan":
        """The plan for these rows, or this mask. A class that has no item left is dropped."""
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        classes = tuple(self.classes[code] for code in present)
        groups = _numbered(self.groups[rows], len(codes))
        values = {name: all_values[rows] for name, all_values in self.confound_values.items()}
        return replace(self, ids=self.ids[rows], classes=classes, codes=codes, groups=groups, confound_values=values)

    @property
    def seen_notices(self) -> tuple[Notice, ...]:
        """The notices of the items that a network saw, and then of those that it may have."""
        return tuple(notice for notice in self.notices if notice.code == SEEN)

    def tested_part(self) -> "TrialPlan":
        """The plan for the items that may be tested, from which episodes are drawn. They must be enough for a test."""
        if self.may_test.all():
            return self
        rest = self.take(self.may_test) if self.may_test.any() else None
        if rest is None or (rest.objects > 1).sum() < 2:
            raise nothing_left(self.seen_notices[0])
        return rest

    def within(self, dataset: Dataset) -> "TrialPlan":
        """The plan for the items that `dataset` has, such as those that a second encoder could decode too."""
        unlabelled = tuple(id_ for id_ in self.unlabelled if id_ in dataset.row_of)
        return replace(self.take(np.array([id_ in dataset.row_of for id_ in self.ids])), unlabelled=unlabelled)

    def planned_for(self, embeddings: Embeddings, progress: Progress) -> "TrialPlan":
        """The plan that the same request gives for other items."""
        return plan_trial(
            embeddings,
            self.label,
            group=self.group,
            ignore=self.ignore,
            seed=self.seed,
            networks=self.networks,
            progress=progress,
        )

    def regrouped(self, groups: np.ndarray | None) -> "TrialPlan":
        """The same items in other `groups` [item]. With None, each is an object of its own."""
        return replace(self, groups=_numbered(groups, len(self)), grouped=groups is not None)


def plan_trial(
    embeddings: Embeddings,
    label: str,
    *,
    group: str | None = None,
    ignore: Collection[str] = (),
    seed: int = 0,
    networks: Iterable[Checkpoint] = (),
    progress: Progress = silent,
) -> TrialPlan:
    """Decide what an object is for the task `label`. Repeat shots are sought and kept apart, unless `group` declines.

    `group` is read by `given_groups`, and `ignore` names the kinds of evidence for repeat shots that are not used.
    What the embeddings' encoders or the further `networks` saw in training may only teach.
    """
    dataset = embeddings.dataset
    label = dataset.column(label)
    given = given_groups(dataset, label, group)
    codes = dataset.codes(label)[1]
    is_labelled = codes >= 0
    leak = cached_leak(embeddings, label, group, ignore, seed, progress) if given.search else Leak()
    if given.word == DUPLICATES:
        groups = components(len(dataset), near_copies(embeddings.tensor(), codes))
    else:
        groups = leak.codes(dataset) if leak.evidence else given.codes
    plan = TrialPlan.of_labels(dataset, label, groups[is_labelled])
    is_named = given.column is not None or given.word in (DUPLICATES, REPEATS)
    grouped = is_named or leak.found or len(np.unique(plan.groups)) < (1 - _STRAY) * len(plan)

    # A new object has no other shots among the unlabelled items, so neither may one that is held out.
    shows_labelled_object = np.isin(groups, groups[is_labelled])
    notices = []
    if unused := int((shows_labelled_object & ~is_labelled).sum()):
        text = f"Unlabelled shots of labelled objects would flatter the figure, so {unused:,} are not used."
        notices.append(info("unlabelled-repeats", text))
    unlabelled = tuple(dataset.ids[~shows_labelled_object])
    plan = replace(plan, unlabelled=unlabelled, leak=leak, grouped=grouped)
    networks = (*networks, *checkpoints_of(encoding.encoder for encoding in embeddings.encodings))
    if (seen := np.isin(groups, groups[seen_items(dataset, networks, given.column)]) & is_labelled).any():
        notices.append(seen_notice(dataset, networks, int(seen.sum()), len(plan)))
    notices += may_have_seen(dataset, label, networks)
    plan = replace(plan, teach_only=frozenset(dataset.ids[seen]), notices=tuple(notices))
    labelled = dataset.take(dataset.rows(plan.ids))
    confounds = find_confounds(labelled, label, plan.groups, embeddings.settings, seed, progress)
    values = {each.name: values_of(each, labelled, label, embeddings.settings) for each in confounds if each.overlaps}
    is_papers_protocol = given.word == NO_GROUP or set(ignore) == set(KINDS)
    across = () if is_papers_protocol else tuple(values)
    plan = replace(plan, confounds=confounds, confound_values=values, tested_across=across)
    return replace(plan, group=group, ignore=tuple(ignore), seed=seed, networks=networks)


def _numbered(groups: np.ndarray | None, count: int) -> np.ndarray:
    """The groups [item] from 0 without gaps, in the order of their values."""
    return np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
