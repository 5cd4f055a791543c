"""Whether the user's descriptions of the classes helped: the same cross-validation with them and without."""

import msgspec
import numpy as np

from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.plan import TrialPlan

_LEAST_CHANGE = 0.01  # of the balanced accuracy


class Recalls(msgspec.Struct, frozen=True):
    """A class's held-out recall, or None if it could not be tested."""

    described: float | None
    plain: float | None


class DescriptionTest(msgspec.Struct, frozen=True):
    accuracy: float
    """The held-out balanced accuracy with the descriptions."""
    without: float
    """The same, on the same folds, with the names alone."""
    helped: bool
    classes: dict[str, Recalls]

    @classmethod
    def of(cls, plan: TrialPlan, described: HeldOut, plain: HeldOut) -> "DescriptionTest":
        """Compare two cross-validations of the plan."""
        both = [plan.recalls(one.rows, one.scores.argmax(1) == plan.codes[one.rows]) for one in (described, plain)]
        accuracy, without = np.nanmean(both, 1).tolist()
        by_class = np.where(np.isnan(both), None, both).T.tolist()  # type: ignore[call-overload]
        classes = {name: Recalls(*recalls) for name, recalls in zip(plan.classes, by_class, strict=True)}
        return cls(accuracy, without, accuracy - without >= _LEAST_CHANGE, classes)

    @property
    def sentence(self) -> str:
        """The result in words."""
        verdict, advice = ("helped", "") if self.helped else ("did not help", " Reword them, or leave them out.")
        return (
            f"The descriptions {verdict}: on the same held-out objects, the balanced accuracy is {self.accuracy:.1%} "
            f"with them and {self.without:.1%} without.{advice}"
        )
