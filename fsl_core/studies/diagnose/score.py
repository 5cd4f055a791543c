"""An accuracy beside chance."""

from dataclasses import dataclass

from fsl_core.studies.diagnose.finding import Estimate

GOOD_SKILL = 0.6  # 80% at two ways: features that reach it plainly hold the task


@dataclass(frozen=True)
class AccuracyScore:
    """Skill is accuracy rescaled to run from 0 at chance to 1 at no mistakes, so that any ways can be compared."""

    estimate: Estimate
    chance: float

    @property
    def skill(self) -> float:
        """The skill at the estimate."""
        return self._skill_at(self.estimate.value)

    @property
    def skill_low(self) -> float:
        """The skill at the interval's lower end."""
        return self._skill_at(self.estimate.low)

    @property
    def skill_high(self) -> float:
        """The skill at the interval's upper end."""
        return self._skill_at(self.estimate.high)

    @property
    def clearly_good(self) -> bool:
        """Whether the whole interval reaches `GOOD_SKILL`."""
        return self.skill_low >= GOOD_SKILL

    @property
    def clearly_poor(self) -> bool:
        """Whether the whole interval falls short of `GOOD_SKILL`."""
        return self.skill_high < GOOD_SKILL

    def _skill_at(self, accuracy: float) -> float:
        return (accuracy - self.chance) / (1 - self.chance)
