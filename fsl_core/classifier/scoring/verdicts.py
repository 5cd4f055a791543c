"""The defect scores of labelled objects, and the misses and false alarms that a threshold gives on them."""

from bisect import bisect_left

import msgspec
import numpy as np

from fsl_core.base.errors import counted
from fsl_core.base.schema import Json, plain
from fsl_core.classifier.defects import CONFIDENCE, Rate, defects_needed
from fsl_core.validation.exact_intervals import clopper_pearson, span


class Scores(msgspec.Struct, frozen=True):
    """Held-out defect scores of the good parts, or of the defects."""

    values: tuple[float, ...]
    """Ascending."""
    ids: tuple[str, ...]
    trials: float
    """How many objects they show."""
    shots: tuple[int, ...] = ()
    """For each, how many of them show its object. Without these, all weigh the same."""

    @classmethod
    def of(cls, values: np.ndarray, ids: np.ndarray, groups: np.ndarray) -> "Scores":
        """Sort the scores, and count the objects behind them. All three arrays are [image]."""
        order = np.argsort(values, kind="stable")
        shots = tuple(shot_counts(groups)[order].tolist())
        return cls(tuple(values[order].tolist()), tuple(ids[order].tolist()), len(np.unique(groups)), shots)

    @property
    def weights(self) -> np.ndarray:
        """Each score's part [image] of an object."""
        return 1 / np.array(self.shots) if self.shots else np.ones(len(self.values)) * self.trials / len(self.values)

    def objects_below(self, threshold: float) -> float:
        """How many objects pass a threshold. One counts by the share of its shots that do."""
        return round(float(self.weights @ (np.array(self.values) < threshold)), 9)

    def share_from(self, threshold: float) -> float:
        """The share of the objects that fail a threshold."""
        return max(1 - self.objects_below(threshold) / self.trials, 0.0)

    def quantiles(self, shares: tuple[float, ...]) -> np.ndarray:
        """The scores [share] below which these shares of the objects lie."""
        values, positions = np.unique(self.values, return_inverse=True)
        weights = np.bincount(positions, self.weights)
        return np.interp(np.array(shares) * (self.trials - 1), weights.cumsum() - (weights + 1) / 2, values)


class Verdicts(msgspec.Struct, frozen=True):
    """A pass or fail rule on objects that had no part in setting it."""

    threshold: float
    bearable_miss_rate: float
    good_scores: Scores
    defect_scores: Scores

    @property
    def miss_rate(self) -> Rate | None:
        """The share of the defective objects that pass, if there are any."""
        defects = self.defect_scores
        return _rate(1 - defects.share_from(self.threshold), defects.trials) if defects.values else None

    @property
    def false_alarm_rate(self) -> Rate | None:
        """The share of the good objects that fail, if there are any."""
        goods = self.good_scores
        return _rate(goods.share_from(self.threshold), goods.trials) if goods.values else None

    @property
    def miss_rate_at_most(self) -> float | None:
        """The miss rate that holds with 95% confidence."""
        missed = self.miss_rate
        return clopper_pearson(missed.value, self.defect_scores.trials, 2 * CONFIDENCE - 1)[1] if missed else None

    @property
    def missed(self) -> list[str]:
        """The ids of the defects that pass, the lowest score first."""
        return list(self.defect_scores.ids[: bisect_left(self.defect_scores.values, self.threshold)])

    @property
    def rejected(self) -> list[str]:
        """The ids of the good parts that fail, the highest score first."""
        return list(self.good_scores.ids[bisect_left(self.good_scores.values, self.threshold) :][::-1])

    def to_dict(self) -> Json:
        """The commands' JSON."""
        return {
            "threshold": self.threshold,
            "miss_rate": plain(self.miss_rate),
            "false_alarm_rate": plain(self.false_alarm_rate),
            "miss_rate_at_most": self.miss_rate_at_most,
            "goods": int(self.good_scores.trials),
            "defects": int(self.defect_scores.trials),
            "defects_needed": defects_needed(self.bearable_miss_rate),
            "missed": self.missed,
            "rejected": self.rejected,
        }

    def __str__(self) -> str:
        return f"As pass or fail, it {self.rates}."

    @property
    def rates(self) -> str:
        """The misses and the false alarms, as the end of a sentence."""
        parts = []
        if missed := self.miss_rate:
            parts.append(f"misses {rate(missed)} of {counted(int(self.defect_scores.trials), 'defective object')}")
        if rejected := self.false_alarm_rate:
            parts.append(f"rejects {rate(rejected)} of {counted(int(self.good_scores.trials), 'good object')}")
        return " and ".join(parts)

    @property
    def assurance(self) -> str:
        """A sentence on whether the bearable miss rate holds with 95% confidence."""
        bearable, bound = f"{100 * self.bearable_miss_rate:g}%", self.miss_rate_at_most
        needs = f"To show {bearable} takes {defects_needed(self.bearable_miss_rate):,} defective objects and no miss."
        if bound is None:
            return f"No defect was tested, so the miss rate is unknown. {needs}"
        text = f"With 95% confidence it misses at most {bound:.1%}"
        return f"{text}, which keeps to {bearable}." if bound <= self.bearable_miss_rate else f"{text}. {needs}"


def catches_and_passes(missed: Rate, rejected: Rate) -> str:
    """The miss rate and the false alarm rate as a headline."""
    return f"It catches {1 - missed.value:.0%} of defects and passes {1 - rejected.value:.0%} of good parts"


def rate(share: Rate) -> str:
    """A rate with its interval, in whole percent."""
    return f"{share.value:.0%} ({span(share.ci95)})"


def shot_counts(groups: np.ndarray) -> np.ndarray:
    """The size [image] of each image's group."""
    _, positions, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[positions]


def _rate(share: float, objects: float) -> Rate:
    return Rate(share, clopper_pearson(share, objects))
