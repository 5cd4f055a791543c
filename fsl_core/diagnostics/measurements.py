"""The measurements that several diagnostics share."""

from functools import cached_property

from fsl_core.diagnostics.accuracy import EpisodeAccuracy, InsideGroups, accuracy_inside_groups
from fsl_core.diagnostics.groupings import Grouping, groupings_of
from fsl_core.diagnostics.probe import probe_on_unseen_images
from fsl_core.diagnostics.sample import Sample
from fsl_core.diagnostics.score import Score
from fsl_core.diagnostics.separation import Separation, separation_of


class Measurements:
    """Each is made once, when it is first asked for. They need a sample with `enough` images."""

    def __init__(self, sample: Sample, against: str | None) -> None:
        self.sample = sample
        self.against = against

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
