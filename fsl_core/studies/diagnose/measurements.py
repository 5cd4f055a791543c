"""The measurements that several diagnostics share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fsl_core.base.errors import UserError
from fsl_core.studies.diagnose.accuracy import EpisodeAccuracy, InsideGroups, accuracy_inside_groups
from fsl_core.studies.diagnose.finding import Estimate
from fsl_core.studies.diagnose.groupings import Grouping, groupings_of
from fsl_core.studies.diagnose.sample import LEAST_IMAGES, Sample
from fsl_core.studies.diagnose.score import AccuracyScore
from fsl_core.studies.diagnose.separation import Separation, separation_of
from fsl_core.validation.folds import group_folds
from fsl_core.validation.intervals import wilson
from fsl_core.validation.mistakes import Mistakes
from fsl_core.validation.probe import Probe

_PROBE_FOLDS = LEAST_IMAGES  # so that every class that can fill an episode is in every fold


@dataclass(frozen=True, eq=False)
class Measurements:
    """Each is made once, when it is first asked for. They need `enough` images."""

    sample: Sample
    against: str | None
    mistakes: Mistakes

    @cached_property
    def enough(self) -> bool:
        """Whether episodes can be drawn and the probe tested, with the plan's groups kept apart."""
        try:
            return bool(self.accuracy and self.probe)
        except UserError:
            return False

    @cached_property
    def honest(self) -> EpisodeAccuracy | None:
        """Episodes with the repeat shots that were found on one side, if any can be drawn."""
        plan = self.sample.plan
        try:
            return EpisodeAccuracy(self.sample, plan.regrouped(plan.leak.codes(self.sample.embeddings.dataset)))
        except UserError:
            return None

    @cached_property
    def groupings(self) -> list[Grouping]:
        """The other labelling, or else clusters."""
        return groupings_of(self.sample, self.against)

    @cached_property
    def accuracy(self) -> EpisodeAccuracy:
        """Episodes on all of the sample."""
        return EpisodeAccuracy(self.sample, self.sample.plan)

    @cached_property
    def protonet(self) -> AccuracyScore:
        """ProtoNet's accuracy, which the hypotheses set out to explain."""
        return self.accuracy.score("ProtoNet on all images", "protonet")

    @cached_property
    def inside(self) -> dict[Grouping, InsideGroups]:
        """Episodes that stay inside one group."""
        pool = self.accuracy.pool
        return {grouping: accuracy_inside_groups(self.sample, grouping, pool) for grouping in self.groupings}

    @cached_property
    def probe(self) -> AccuracyScore:
        """A linear classifier with many labels, on objects that it has not seen."""
        folds = group_folds(self.sample.plan, _PROBE_FOLDS, np.random.default_rng(self.sample.seed))
        if score := self.probe_score("A linear probe", folds):
            return score
        raise UserError("A diagnosis needs two classes that each occur in several groups. Group by something finer.")

    @cached_property
    def separation(self) -> Separation:
        """How far apart the classes lie."""
        return separation_of(self.sample)

    def probe_score(self, name: str, folds: list[np.ndarray]) -> AccuracyScore | None:
        """The probe's balanced accuracy on the `folds`, each a mask [image]. None if under two classes are tested."""
        plan = self.sample.plan
        predictions = self._probe.predictions(folds, plan.groups)
        tested = np.flatnonzero(predictions >= 0)
        sizes = np.unique(plan.codes[tested], return_counts=True)[1]
        if len(sizes) < 2:
            return None
        accuracy = float(np.nanmean(plan.recalls(tested, predictions[tested] == plan.codes[tested])))
        # A mean of recalls varies as much as a plain share of this many trials would.
        trials = float(len(sizes) ** 2 / (1 / sizes).sum())
        return AccuracyScore(Estimate(name, accuracy, *wilson(accuracy, trials)), chance=1 / len(sizes))

    @cached_property
    def _probe(self) -> Probe:
        return Probe(self.sample.embeddings.tensor(), self.sample.plan.codes)
