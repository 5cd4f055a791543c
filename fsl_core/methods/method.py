"""What every method provides: `Method.fit(support)` gives a `Fitted`, and `Fitted.distances(queries)` answers.

A method's fields that are declared with `option` are what users set as `method:name=value`.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from enum import Flag, auto
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.geometry.products import TINY
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.views import View

Value = int | float | str | None
_LARGEST_EXPONENT = 600  # float64 overflows past e⁷⁰⁹


@dataclass(frozen=True)
class Option:
    default: Value
    """None stands for a value that is chosen from the episode or the checkpoint."""
    kind: type
    help: str
    least: float
    most: float
    choices: Sequence[str]

    def parse(self, text: str, name: str) -> Value:
        """The value that the text stands for. `name` is what an error calls the option."""
        if self.kind is str:
            if text and (not self.choices or text in self.choices):
                return text
            wanted = " or ".join(self.choices) or "a name or a path"
        else:
            with suppress(ValueError):
                if self.least <= (number := self.kind(text)) <= self.most:
                    return number
            wanted = f"a {'whole ' if self.kind is int else ''}number from {self.least:g} to {self.most:g}"
        raise UserError(f"The option {name} is '{text}'. Give {wanted}.")


def option(
    default: Value, kind: type, help: str, *, least: float = 0, most: float = 1e6, choices: Sequence[str] = ()
) -> Any:
    """Declare a field of a Method as an option, of the `kind` int, float or str. Users set it as `name:field=value`."""
    if kind not in (int, float, str):
        raise UserError(f"An option's kind is int, float or str, not {kind!r}. For a switch, use int with most=1.")
    return field(default=default, metadata={"option": Option(default, kind, help, least, most, choices)})


def options_of(method: Any) -> dict[str, Option]:
    """The options of a method, or of its class, by name."""
    return {declared.name: declared.metadata["option"] for declared in fields(method) if "option" in declared.metadata}


def title_of(kind: type["Method"]) -> str:
    """What a person reads for a method. A subclass does not take its parent's title."""
    return vars(kind).get("title") or kind.name


class Needs(Flag):
    """What a method reads of an image."""

    VECTORS = auto()
    FEATURE_MAPS = auto()
    PATCHES = auto()
    NETWORK_VECTORS = auto()
    """The network's own vector, whatever a read-out adds to it."""
    CONTEXT = auto()
    """A classifier's unlabelled images, and patches if there are any. It does without them in an episode."""
    NAMES = auto()
    """The classes' names, and an encoder that can read them. Its figures are marked as using the names."""


class FitContext(NamedTuple):
    """What a classifier knows besides its support, and an episode does not."""

    unlabelled: Tensor  # [image, dim]
    objects: np.ndarray | None  # [row], if some object has several images
    classes: tuple[str, ...] = ()
    """The names of the ways."""


class Footprint(NamedTuple):
    """Roughly how many float64 values one episode takes. It sets how many episodes run at once."""

    fit: int
    each_query: int


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that depends on the support alone, for a batch of episodes."""

    support: Support
    notes: tuple[Notice, ...] = field(default=(), kw_only=True)
    """What the reader of a result should know."""

    def distances(self, queries: Queries) -> Tensor:
        """[episode, query, way]; the nearest class wins."""
        raise NotImplementedError

    def heat(self, embeddings: Embeddings, row: int) -> Tensor | None:
        """How unusual each patch [height, width] of an image is in the first episode, for a method that knows."""
        return None

    def view_weights(self) -> list[tuple[View, float]]:
        """The views that it mixes in the first episode, with their weights, for a method that has several."""
        return []

    def saved_state(self) -> dict[str, Tensor]:
        """What a saved model must hold, besides the support and the options, for `Method.restore`."""
        return {}


@dataclass(frozen=True)
class Method:
    """A frozen set of options, with a rule from support to a Fitted."""

    name: ClassVar[str]
    """What flags, JSON and CSV call it."""
    title: ClassVar[str]
    """What its paper calls it, which is what a person reads. Without one of its own, that is the name."""
    summary: ClassVar[str]
    """One sentence, which the app shows."""
    needs: ClassVar[Needs] = Needs.VECTORS
    checkpoint_kind: ClassVar[str | None] = None
    """The kind of trained network that it needs, if any."""
    transductive: ClassVar[bool] = False
    """Whether one query can change another's result. Such a method gets all of an episode's queries at once."""
    differentiable: ClassVar[bool] = False
    """Whether an encoder can be trained through it."""
    sharpness: ClassVar[float] = 20.0
    """The factor on `scores` that gives probabilities where there are too few shots to fit one."""

    loaded: Checkpoint | None = field(default=None, repr=False, kw_only=True)
    """The checkpoint that `bind` was given."""

    @property
    def normal_classes(self) -> tuple[str, ...]:
        """The classes whose images a classifier takes as normal, to score how unusual others are."""
        return ()

    def fit(self, support: Support) -> Fitted:
        """Do once whatever does not depend on the queries."""
        raise NotImplementedError

    def reduces_to_protonet(self, support: Support) -> bool:
        """Whether it is another method that must, on every one of these supports, give ProtoNet's very answers."""
        return False

    def logits(self, distances: Tensor) -> Tensor:
        """What the training loss takes the softmax of, in the shape of `distances`."""
        return -distances

    def scores(self, distances: Tensor) -> Tensor:
        """Logits [..., way], up to one factor, that do not depend on the features' scale."""
        return -distances / distances.abs().mean(-1, keepdim=True).clamp_min(TINY)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> "Method":
        """The method ready for these embeddings. It gets a checkpoint if it declares a `checkpoint_kind`."""
        return self

    def within(self, context: FitContext) -> "Method":
        """The bound method, once it has learned what it can from a classifier's context."""
        return self

    def settled(self, fitted: Fitted) -> "Method":
        """The method with the choices that it made on one large support, for fits on most of that same support."""
        return self

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        """The Fitted that gave `state`, which is on the support's device. It needs no `bind`."""
        return self.fit(support)

    def footprint(self, support: Support) -> Footprint:
        """The default allows for a few Gram matrices for each class, and the vectors unless the pool has a Gram."""
        _, ways, shots = support.rows.shape
        vector = 0 if support.pool.use_gram else 2 * support.pool.dim
        return Footprint(ways * shots * (4 * shots + vector), 4 * ways * shots + vector)


@dataclass(frozen=True)
class Discriminative(Method):
    """A method that fits all classes together and scores them. Its distance is exp(−score)."""

    sharpness = 8.0

    def logits(self, distances: Tensor) -> Tensor:
        return -distances.log()

    def scores(self, distances: Tensor) -> Tensor:
        return self.logits(distances)

    def footprint(self, support: Support) -> Footprint:
        each = 4 * support.size + (0 if support.pool.use_gram else 2 * support.pool.dim)
        return Footprint(support.size * each, each)


def distances_from(scores: Tensor) -> Tensor:
    """A discriminative method's scores as distances of the same shape, so that the nearest class still wins."""
    return (-scores).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp()
