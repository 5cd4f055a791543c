"""A user's function as a method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.methods.method import Fitted, Footprint, Method
from fsl_core.methods.pool import Queries
from fsl_core.methods.support import Support

Distances = Callable[[np.ndarray, np.ndarray, np.ndarray], ArrayLike]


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
