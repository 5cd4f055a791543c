"""Whether the user's descriptions of the classes helped: the same cross-validation with them and without."""

import msgspec
import numpy as np

from fsl_core.validation.cross_validation import HeldOut
from fsl_core.validation.exact_intervals import Gain, paired_difference
from fsl_core.validation.plan import TrialPlan

_VERDICTS = {"better": "helped", "worse": "did harm", "unclear": "are not shown to help or to harm"}


class Recalls(msgspec.Struct, frozen=True):
    """A class's held-out recall, or None if it could not be tested."""

    described: float | None
    plain: float | None


class DescriptionTest(msgspec.Struct, frozen=True):
    accuracy: float
    """The held-out balanced accuracy with the descriptions."""
    without: float
    """The same, on the same folds, with the names alone."""
    difference: Gain
    helped: bool
    """Whether the difference's whole interval is above 0."""
    classes: dict[str, Recalls]

    @classmethod
    def of(cls, plan: TrialPlan, described: HeldOut, plain: HeldOut) -> "DescriptionTest":
        """Compare two cross-validations of the plan."""
        rows, right = described.by_image(described.scores.argmax(1) == plan.codes[described.rows])
        right_without = plain.by_image(plain.scores.argmax(1) == plan.codes[plain.rows])[1]
        gain = Gain(*paired_difference(plan, rows, right - right_without))
        both = [plan.recalls(rows, right), plan.recalls(rows, right_without)]
        accuracy, without = np.nanmean(both, 1).tolist()
        by_class = np.where(np.isnan(both), None, both).T.tolist()  # type: ignore[call-overload]
        classes = {name: Recalls(*recalls) for name, recalls in zip(plan.classes, by_class, strict=True)}
        return cls(accuracy, without, gain, gain.verdict == "better", classes)

    @property
    def sentence(self) -> str:
        """The result in words."""
        return (
            f"The descriptions {_VERDICTS[self.difference.verdict]}: on the same held-out objects, the balanced "
            f"accuracy is {self.accuracy:.1%} with them and {self.without:.1%} without. The difference is "
            f"{self.difference.points} points."
        )
