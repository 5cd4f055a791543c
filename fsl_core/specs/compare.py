"""The request for a comparison."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from fsl_core.base.errors import UserError, listing
from fsl_core.base.schema import Json, as_json
from fsl_core.specs.episode import Episode

EPISODES = 600  # the number that few-shot papers most often report
CONCENTRATION = 2.0  # Veilleux et al.'s, which later papers keep
DUPLICATES = "duplicates"
"""As `group`: near copies, in place of a labelling."""
REPEATS = "repeats"
"""As `group`: the repeat shots that the search finds, for a command that does not keep them apart unasked."""
NO_GROUP = "none"
"""As `group`: every item stands alone, and no repeats are sought. A resolved comparison spells it as the empty text."""
LEAST_CONCENTRATION, MOST_CONCENTRATION = 0.01, 1000.0  # all queries in one class, and all but equal shares
UNITS = ("images", "groups", "classes")


class ComparisonSpec(msgspec.Struct, frozen=True, tag="compare", tag_field="kind"):
    """Methods × shots × encoders. What is left out is fitted to the data; docs/cli.md explains each field."""

    label: str | None = None
    ways: int | None = None
    shots: tuple[int, ...] | None = None
    queries: int | None = None
    episodes: int = EPISODES
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    group: str | None = None
    leave_one_out: bool | None = None
    resample: str | None = None
    methods: tuple[str, ...] | None = None
    encoders: tuple[str, ...] | None = None
    episode: Episode | None = None
    """One episode in place of random ones. Only `methods` and `encoders` then count."""
    dirichlet: float | None = None
    """The concentration of the classes' shares of the queries. Without one, the shares are equal."""

    def arguments(self) -> Json:
        """The `settings` of the command's JSON: the fields that count."""
        body = as_json(self)
        if self.episode:
            return {name: body[name] for name in ("episode", "methods", "encoders")}
        return {name: value for name, value in body.items() if name not in ("kind", "episode")}


def concentration_of(dirichlet: bool | float | None) -> float | None:
    """The Dirichlet concentration that a switch, or a number in its place, asks for."""
    if isinstance(dirichlet, bool):
        return CONCENTRATION if dirichlet else None
    return dirichlet


def parse_shots(texts: Sequence[str] | None) -> tuple[int, ...]:
    """The numbers of shots in what was typed."""
    try:
        return tuple(int(text) for text in texts or ())
    except ValueError as error:
        raise UserError(f"The shots are {listing(texts or ())}. Give whole numbers, such as 1,5,10.") from error
