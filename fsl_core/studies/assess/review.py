"""How much of a new batch the classifier would accept without a review."""

from collections.abc import Sequence

import msgspec

from fsl_core.classifier.trust.likeness import UNLIKE_SHARE
from fsl_core.classifier.trust.notices import condition, percent, why_no_promise
from fsl_core.classifier.trust.review import ReviewRule
from fsl_core.specs.defaults import PRECISION
from fsl_core.validation.confounds.confound import Confound

_OTHER_PRECISIONS = (0.8, 0.9, 0.99)


class Review(msgspec.Struct, frozen=True):
    """Shares are of new images from the same source."""

    precision: float
    accepted: float
    """The share that is accepted, so that `precision` of those are right."""
    labels_needed: int | None
    """Where that is 0, the labelled objects in all that it takes to accept any. None if no number can be given."""
    accepted_at: dict[str, float]
    """The share at other precisions."""
    sentence: str

    @classmethod
    def of(cls, rule: ReviewRule, has_verdict: bool = False, confounds: Sequence[Confound] = ()) -> "Review":
        """What the rule will do. With `has_verdict`, a threshold sends further images to review."""
        accepted, others = _share(rule, PRECISION), {each: _share(rule, each) for each in _OTHER_PRECISIONS}
        if accepted:
            sentence = (
                f"{'At most' if has_verdict else 'About'} {accepted:.0%} of new images would be accepted without a "
                f"review, and on average at least {percent(PRECISION)} of those would be right{condition(confounds)}."
            )
        else:
            why = why_no_promise(rule, PRECISION) if rule.objects else "That takes labelled defects to test on."
            sentence = f"Every new image would need a review: it cannot promise {percent(PRECISION)} right. {why}"
            if best := max((each for each, share in others.items() if share), default=None):
                sentence += f" For {percent(best)} right, about {others[best]:.0%} would be accepted."
        needed = None if accepted else rule.objects_needed(PRECISION)
        return cls(PRECISION, accepted, needed, {str(each): share for each, share in others.items()}, sentence)


def _share(rule: ReviewRule, precision: float) -> float:
    return (1 - UNLIKE_SHARE) * rule.share(precision)
