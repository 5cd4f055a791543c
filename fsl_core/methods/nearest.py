"""The nearest-neighbour rule."""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.geometry.products import root
from fsl_core.methods.method import Method
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class Nearest(Method):
    name = "nearest"
    summary = "A query goes to the class of the single nearest support image."
    differentiable = True

    def distances(self, task: Task) -> Tensor:
        # Padding repeats an image of the class, so it cannot change the minimum.
        return root(task.products.to_support().unflatten(1, task.mask.shape[1:]).amin(2)).mT
