"""A user's function or class as a method, held to the interface: its mistakes are named, never taken for results."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fsl_core.base.device import out_of_memory
from fsl_core.base.errors import UserError
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Footprint, Method, Needs

Distances = Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike]
_POSITIONS = 64  # the most that a feature map has


@dataclass(frozen=True, eq=False)
class FunctionCalls(Fitted):
    """The function takes support and queries together, so nothing can be done ahead."""

    name: str
    function: Distances

    def distances(self, queries: Queries) -> Tensor:
        joined = self.support.joined
        episodes = (joined.vectors.cpu(), self.support.labels.cpu(), joined.mask.cpu(), queries.vectors.cpu())
        results = [
            self._call(vectors[real].numpy(), labels[real].numpy(), asked.numpy())
            for vectors, labels, real, asked in zip(*episodes, strict=True)
        ]
        return torch.from_numpy(np.stack(results)).to(queries.rows.device)

    def _call(self, support: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
        try:
            result = np.array(self.function(support, labels, queries), dtype=np.float64)
        except Exception as error:
            raise UserError(f"The method '{self.name}' failed with {error!r}. Mend its function.") from error
        wanted = (len(queries), self.support.ways)
        if result.shape != wanted or not np.isfinite(result).all():
            raise UserError(
                f"The method '{self.name}' must return finite distances of the shape [query, class] = "
                f"{list(wanted)}, and it returned {list(result.shape)}."
            )
        return result


@dataclass(frozen=True)
class Custom(Method):
    function: ClassVar[Distances]

    def fit(self, support: Support) -> Fitted:
        return FunctionCalls(support, self.name, type(self).function)

    def footprint(self, support: Support) -> Footprint:
        return Footprint(support.size * support.pool.dim, support.pool.dim + support.size)


def checked_method(name: str, kind: type[Method]) -> type[Method]:
    """The class under this name. It need not be a dataclass yet."""
    if "__dataclass_fields__" not in vars(kind):
        with _blamed(name):
            dataclass(frozen=True)(kind)
    if kind.fit is Method.fit:
        raise UserError(f"The method '{name}' has no fit(self, support). Write one that returns a Fitted.")
    described = kind.__doc__ if kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}(") else None
    summary = vars(kind).get("summary") or (described or "Your own method.").strip().splitlines()[0]
    return type(name, (_Checks, kind), {"name": name, "summary": summary})


class _Checks(Method):
    """Comes before a user's class among the bases, and checks what its `fit` and `restore` give."""

    def fit(self, support: Support) -> Fitted:
        with _blamed(self.name):
            return self._checked(super().fit(support))

    def restore(self, support: Support, state: Mapping[str, Tensor]) -> Fitted:
        if "support.maps" in state:
            support = Support(replace(support.pool, maps=state["support.maps"]), support.rows)
        with _blamed(self.name):
            return self._checked(super().restore(support, state))

    def footprint(self, support: Support) -> Footprint:
        """Plain code works on the vectors or maps themselves, and may set each query beside each class."""
        image = support.pool.dim * (_POSITIONS if Needs.FEATURE_MAPS in self.needs else 1)
        usual = super().footprint(support)
        return Footprint(max(usual.fit, support.size * image), max(usual.each_query, support.ways * image))

    def _checked(self, fitted: object) -> Fitted:
        if not isinstance(fitted, Fitted):
            raise UserError(f"fit of the method '{self.name}' must return a Fitted, not a {type(fitted).__name__}.")
        if isinstance(fitted, _Checked):
            return fitted
        return _Checked(fitted.support, self, fitted, notes=fitted.notes)


@dataclass(frozen=True, eq=False)
class _Checked(Fitted):
    method: Method
    inner: Fitted

    def distances(self, queries: Queries) -> Tensor:
        name = self.method.name
        with _blamed(name):
            found = self.inner.distances(queries)
        wanted = [*queries.rows.shape, self.support.ways]
        if not isinstance(found, Tensor) or list(found.shape) != wanted:
            given = list(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
            raise UserError(
                f"The method '{name}' must return a tensor of distances [episode, query, way] = {wanted}, and it "
                f"returned {given}."
            )
        if not found[queries.mask].isfinite().all():
            raise UserError(f"The method '{name}' returned NaN or infinite distances. Mend its class.")
        return found.to(queries.rows.device).double()

    def heat(self, embeddings: Embeddings, row: int) -> Tensor | None:
        return self.inner.heat(embeddings, row)

    def saved_state(self) -> dict[str, Tensor]:
        """A saved model has no images, so it keeps the support's feature maps if the method reads them."""
        if Needs.FEATURE_MAPS not in self.method.needs:
            return {}
        pool = self.support.pool
        return {"support.maps": pool.feature_maps(torch.arange(len(pool.vectors), device=pool.vectors.device)).half()}


@contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or out_of_memory(error):
            raise
        raise UserError(f"The method '{name}' failed with {error!r}. Mend its class.") from error
