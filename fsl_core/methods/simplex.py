"""The simplex baseline of Kvinge et al. (2021).

Its ratio vol(support ∪ q) / vol(support) equals d_sub / shots. This is d_sub itself, the distance to the support's
affine hull, so that no class is divided by another count.
"""

from dataclasses import dataclass

from torch import Tensor

from fsl_core.geometry.products import root, to_span
from fsl_core.methods.method import Method
from fsl_core.methods.task import Task


@dataclass(frozen=True)
class Simplex(Method):
    name = "simplex"
    summary = "A class is the flat through all of its support images."
    differentiable = True

    def distances(self, task: Task) -> Tensor:
        classes, shots = task.classes, task.distinct.sum(-1)
        if (shots != shots[:, :1]).any():
            task.notes.add("Shots are unequal: a class with more has a larger hull, which favours it.")
        if shots.max() > task.pool.vectors.shape[1]:
            task.notes.add("A class has more shots than the features have dimensions, so its hull holds every query.")
        return root(to_span(classes.within, classes.cross, classes.offset, classes.tolerance)).mT
