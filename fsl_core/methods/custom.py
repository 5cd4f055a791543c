"""A user's function as a method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from fsl_core.errors import UserError
from fsl_core.methods.method import Method
from fsl_core.methods.task import Task

Distances = Callable[[np.ndarray, np.ndarray, np.ndarray], Any]


@dataclass(frozen=True)
class Custom(Method):
    function: ClassVar[Distances]

    def distances(self, task: Task) -> Tensor:
        results = []
        for support, mask, queries in zip(task.support.cpu(), task.mask.cpu(), task.queries.cpu(), strict=True):
            try:
                answer = type(self).function(support[mask].numpy(), mask.nonzero()[:, 0].numpy(), queries.numpy())
                result = torch.tensor(np.array(answer, dtype=np.float64))
            except Exception as error:
                raise UserError(f"The method '{self.name}' failed with {error!r}. Mend its function.") from error
            if result.shape != (len(queries), len(mask)) or not result.isfinite().all():
                raise UserError(
                    f"The method '{self.name}' must return finite distances of the shape [query, class] = "
                    f"{[len(queries), len(mask)]}, and it returned {list(result.shape)}."
                )
            results.append(result)
        return torch.stack(results).to(task.rows.device)
