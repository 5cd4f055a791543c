"""The measurements that several diagnostics share."""

from functools import cached_property

from fsl_core.base.errors import UserError
from fsl_core.studies.diagnose.accuracy import EpisodeAccuracy, InsideGroups, accuracy_inside_groups
from fsl_core.studies.diagnose.groupings import Grouping, groupings_of
from fsl_core.studies.diagnose.sample import Sample
from fsl_core.studies.diagnose.score import Score
from fsl_core.studies.diagnose.separation import Separation, separation_of
from fsl_core.validation.leaks.leak import Leak
from fsl_core.validation.probe import probe_on_unseen_images


class Measurements:
    """Each is made once, when it is first asked for. They need `enough` images."""

    def __init__(self, sample: Sample, against: str | None, leak: Leak | None = None, *, apart: bool = False) -> None:
        self.sample = sample
        self.against = against
        self.leak = leak
        """None where no repeats were sought."""
        self.flattered = bool(leak and leak.found and not apart)
        """Whether repeat shots fall on both sides of the tests. With `apart`, the sample's groups are the leak's."""

    @cached_property
    def enough(self) -> bool:
        """Whether episodes can be drawn, with the sample's groups kept apart."""
        try:
            return self.sample.enough and bool(self.accuracy and self.probe)
        except UserError:
            return False

    @cached_property
    def honest(self) -> EpisodeAccuracy | None:
        """Episodes with the leak's groups on one side, if any can be drawn."""
        assert self.leak
        if not self.flattered:
            return self.accuracy
        sample = self.sample
        try:
            return EpisodeAccuracy(
                Sample(sample.embeddings, sample.label, sample.seed, self.leak.codes(sample.dataset))
            )
        except UserError:
            return None

    @cached_property
    def groupings(self) -> list[Grouping]:
        """The other labelling, or else clusters."""
        return groupings_of(self.sample, self.against)

    @cached_property
    def accuracy(self) -> EpisodeAccuracy:
        """Episodes on all of the sample."""
        return EpisodeAccuracy(self.sample)

    @cached_property
    def protonet(self) -> Score:
        """What the hypotheses set out to explain."""
        return self.accuracy.score("ProtoNet on all images", self.accuracy.correct("protonet"))

    @cached_property
    def inside(self) -> dict[Grouping, InsideGroups]:
        """Episodes that stay inside one group."""
        runner = self.accuracy.runner
        return {grouping: accuracy_inside_groups(self.sample, grouping, runner) for grouping in self.groupings}

    @cached_property
    def probe(self) -> Score:
        """A linear classifier with many labels, on images that it has not seen."""
        return probe_on_unseen_images(self.sample)

    @cached_property
    def separation(self) -> Separation:
        """How far apart the classes lie."""
        return separation_of(self.sample)
