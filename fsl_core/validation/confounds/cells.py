"""The table of classes by a factor's values, counted in objects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

_NEGLIGIBLE = 0.1  # of a class's weight: values so rare need not be seen in every class


@dataclass(frozen=True, eq=False)
class Cells:
    """Each object's class and value, both numbered from 0 without gaps. Every class weighs the same."""

    classes: np.ndarray  # [object]
    values: np.ndarray  # [object]

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of objects [class, value]."""
        shape = self.classes.max() + 1, self.values.max() + 1
        return np.bincount(self.classes * shape[1] + self.values, minlength=shape[0] * shape[1]).reshape(shape)

    @cached_property
    def shares(self) -> np.ndarray:
        """The share [class, value] of each class's objects that have each value."""
        return self.counts / self.counts.sum(1, keepdims=True)

    @cached_property
    def is_unusual(self) -> np.ndarray:
        """Whether [class, value] the value is rarer in the class than in others, so that it points away from it."""
        return self.shares < self.shares.mean(0) - 1e-9

    @cached_property
    def unusual_weights(self) -> np.ndarray:
        """The share [class] that a class's unusual values would have, if the values said nothing of the class."""
        return self.is_unusual @ self.shares.mean(0)

    @cached_property
    def is_confined(self) -> np.ndarray:
        """Whether [class] a class has no object with an unusual value, so that it cannot be tested across them."""
        return ~(self.counts * self.is_unusual).any(1) & (self.unusual_weights > _NEGLIGIBLE)

    def left_out_probabilities(self) -> np.ndarray:
        """For each class [class], the mean probability that the other objects' values give to an object's own class."""
        own, shares = self._left_out_shares, self.shares
        total = (shares.sum(0) - shares) + own
        probabilities = np.divide(own, total, out=np.full_like(own, 1 / len(own)), where=total > 1e-9)
        return (shares * probabilities).sum(1)

    def left_out_accuracy(self) -> float:
        """The balanced accuracy of naming the class in which an object's value is commonest, without that object."""
        own, shares = self._left_out_shares, self.shares
        second, first = np.sort(shares, axis=0)[-2:]
        rival = np.where(shares == first, second, first)
        # Classes that share a value about equally would each lose by their own left-out object, so they are drawn.
        return max(float((shares * (own > rival)).sum(1).mean()), float(self.left_out_probabilities().mean()))

    @cached_property
    def _left_out_shares(self) -> np.ndarray:
        """`shares` [class, value], each without one of its cell's objects."""
        return (self.counts - 1).clip(0) / (self.counts.sum(1, keepdims=True) - 1).clip(1)
