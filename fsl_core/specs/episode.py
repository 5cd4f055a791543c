"""Episodes as values: one of ids that a user builds and saves, and many as arrays that methods run on."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fsl_core.base.errors import UserError, listing
from fsl_core.base.formats import Format

MOST_SUPPORT = 5_000  # a support's Gram matrix is then 200 MB, and `auto` holds several
MOST_IMAGES_IN_ALL = 100_000_000  # their rows alone are 800 MB


def check_size(support: int, queries: int = 0, episodes: int = 1) -> None:
    """Refuse episodes of so many images if they are past the limits."""
    if support > MOST_SUPPORT:
        raise UserError(
            f"{support:,} support images are past the limit of {MOST_SUPPORT:,} for an episode or a classifier. Use "
            "fewer classes or shots."
        )
    if episodes * (support + queries) > MOST_IMAGES_IN_ALL:
        raise UserError(
            f"{episodes:,} episodes of {support + queries:,} images are past the limit of "
            f"{MOST_IMAGES_IN_ALL:,} in all. Use fewer or smaller episodes."
        )


@dataclass(frozen=True, eq=False)
class Episodes:
    """Many episodes over one pool of ids. -1 pads unequal shots and queries."""

    ids: np.ndarray = field(repr=False)
    names: tuple[str, ...]
    classes: np.ndarray  # [episode, way]: positions in `names`
    support: np.ndarray  # [episode, way, shot]: positions in `ids`
    queries: np.ndarray  # [episode, query]: positions in `ids`
    truth: np.ndarray  # [episode, query]: the right way, or -1 where it is unknown

    def __len__(self) -> int:
        return len(self.support)

    @property
    def shots(self) -> int:
        """The support images of the smallest class."""
        return int((self.support >= 0).sum(-1).min())

    def blocks(self, size: int) -> Iterator[tuple[slice, "Episodes"]]:
        """Consecutive episodes, `size` at a time, each with their places. Nothing is copied."""
        for start in range(0, len(self), size):
            part = slice(start, start + size)
            arrays = (array[part] for array in (self.classes, self.support, self.queries, self.truth))
            yield part, Episodes(self.ids, self.names, *arrays)

    @property
    def images_each(self) -> int:
        """The images in one episode, with its padding."""
        return self.support[0].size + self.queries.shape[1]

    def __getitem__(self, number: int) -> "Episode":
        names = [self.names[code] for code in self.classes[number]]
        support = {
            self.ids[row]: name
            for name, rows in zip(names, self.support[number], strict=True)
            for row in rows
            if row >= 0
        }
        asked = zip(self.queries[number], self.truth[number], strict=True)
        return Episode(
            tuple(names), support, {self.ids[row]: names[way] if way >= 0 else "" for row, way in asked if row >= 0}
        )


def padded(rows: Sequence[Sequence[int] | np.ndarray], width: int | None = None) -> np.ndarray:
    """Rows of unequal length as one array [row, width], filled up with -1."""
    table = np.full((len(rows), max(map(len, rows), default=0) if width is None else width), -1, dtype=np.int64)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table


@dataclass(frozen=True)
class Episode:
    """`support` and `queries` map an image's id to its class. A query's class may be unknown: the empty text."""

    classes: tuple[str, ...] = ()
    support: dict[str, str] = field(default_factory=dict)
    queries: dict[str, str] = field(default_factory=dict)

    @property
    def classes_by_id(self) -> dict[str, str]:
        """Each image's class: the support, then the queries."""
        return self.support | self.queries

    def members(self, role: str, name: str) -> list[str]:
        """The ids of one class, as `support` or as `query`."""
        return [id_ for id_, its in (self.support if role == "support" else self.queries).items() if its == name]

    def without_class(self, name: str) -> "Episode":
        """The episode without the class and its images."""
        rest = self.without([*self.members("support", name), *self.members("query", name)])
        return replace(rest, classes=tuple(other for other in self.classes if other != name))

    def without(self, ids: Iterable[str]) -> "Episode":
        """The episode without these images. Their classes stay."""
        gone = set(ids)
        support, queries = (
            {i: name for i, name in role.items() if i not in gone} for role in (self.support, self.queries)
        )
        return Episode(self.classes, support, queries)

    def adding(self, role: str, images: Mapping[str, str]) -> "Episode":
        """The episode with these images in this role. One that had another role or class moves."""
        rest = self.without(images)
        classes = tuple(dict.fromkeys([*self.classes, *filter(None, images.values())]))
        if role == "support":
            return Episode(classes, {**rest.support, **images}, rest.queries)
        return Episode(classes, rest.support, {**rest.queries, **images})

    def with_classes(self, classes: Mapping[str, str]) -> "Episode":
        """The given images in other classes, each in the role that it has."""
        support = {id_: name for id_, name in classes.items() if id_ in self.support}
        queries = {id_: name for id_, name in classes.items() if id_ in self.queries}
        return self.adding("support", support).adding("query", queries)

    def missing(self) -> list[str]:
        """What has to be added before it can run."""
        shots = Counter(self.support.values())
        needs = [f"a support image for '{name}'" for name in self.classes if not shots[name]]
        if len(self.classes) < 2:
            needs.insert(0, "a second class" if self.classes else "two classes")
        return needs if self.queries else [*needs, "a query image"]

    def checked(self, name: object) -> "Episode":
        """Check that an episode from a file is consistent, and return it. `name` is what an error calls the file."""
        if not all(self.classes):
            raise UserError(f"A class in {name} is blank. Give it a name.")
        if strangers := {*self.support.values(), *filter(None, self.queries.values())} - set(self.classes):
            raise UserError(f"{name} uses classes that its `classes` does not list: {listing(strangers)}. Add them.")
        if both := self.support.keys() & self.queries.keys():
            raise UserError(
                f"In {name}, these images are both support and query: {listing(sorted(both))}. Keep one role."
            )
        return replace(self, classes=tuple(dict.fromkeys(self.classes)))


EPISODE = Format("episode", Episode, indent=1)
