"""How much of a new batch the classifier would accept without a review."""

import msgspec

from fsl_core.classifier.trust.likeness import UNLIKE_SHARE
from fsl_core.classifier.trust.notices import percent, why_no_promise
from fsl_core.classifier.trust.review import ReviewRule
from fsl_core.specs.request import PRECISION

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
    def of(cls, rule: ReviewRule, has_verdict: bool) -> "Review":
        """What the rule will do. With `has_verdict`, a threshold sends further images to review."""
        shares = {
            precision: (1 - UNLIKE_SHARE) * rule.share(precision) for precision in (PRECISION, *_OTHER_PRECISIONS)
        }
        accepted = shares.pop(PRECISION)
        right = f"that {percent(PRECISION)} of"
        if accepted:
            sentence = (
                f"{'At most' if has_verdict else 'About'} {accepted:.0%} of new images would be accepted without a "
                f"review, so {right} those are right on average."
            )
        else:
            why = why_no_promise(rule, PRECISION) if rule.objects else "That takes labelled defects to test on."
            sentence = f"Every new image would need a review: it cannot promise {right} any part are right. {why}"
            if lower := [precision for precision, share in shares.items() if share]:
                sentence += f" For {percent(max(lower))}, about {shares[max(lower)]:.0%} would be accepted."
        needed = None if accepted else rule.objects_needed(PRECISION)
        return cls(
            PRECISION, accepted, needed, {str(precision): share for precision, share in shares.items()}, sentence
        )
