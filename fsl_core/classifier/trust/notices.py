"""What a prediction run says of its batch and of its decisions."""

import math
from collections.abc import Sequence

import pandas as pd

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.predictions import readable, stranger_groups
from fsl_core.classifier.trust.likeness import UNLIKE_SHARE
from fsl_core.classifier.trust.review import ReviewRule
from fsl_core.classifier.trust.shift import LEAST_JUDGED
from fsl_core.classifier.trust.source import Source, source_of
from fsl_core.validation.confounds.confound import Confound

NEW_SOURCE = "new-source"
_NO_PROMISE = Remedy("Accept whatever is like the training images, without a promise", {"precision": 0})
_MANY_UNLIKE = 4 * UNLIKE_SHARE


def trust_notices(model: ModelInfo, predictions: pd.DataFrame, precision: float) -> list[Notice]:
    """Whether the batch is like the training images, any groups of strangers, and what "accept" promises."""
    source = source_of(predictions)
    if source is None or not (images := len(readable(predictions))):
        return []
    if source.new:
        return [_new_source(model, source, images)]
    return [_same_source(model, source, images), *_strangers(model, predictions), _promise(model, precision)]


def percent(precision: float) -> str:
    """A precision as it was asked for, such as "99.5%"."""
    return f"{100 * precision:g}%"


def condition(confounds: Sequence[Confound]) -> str:
    """The clause that limits a promise to the pattern of a confound that no test could cross, or the empty text."""
    subjects = [confound.subject for confound in confounds if not confound.overlaps]
    return f", as long as the classes and {subjects[0]} go together as in the training data" if subjects else ""


def why_no_promise(rule: ReviewRule, precision: float) -> str:
    """A sentence on what it takes for a rule that was tested to accept anything."""
    if needed := rule.objects_needed(precision):
        return f"That takes about {needed:,} labelled objects in all, where its test counts {rule.objects:,.0f}."
    return "Even its most certain answers on held-out objects were wrong too often."


def _new_source(model: ModelInfo, source: Source, images: int) -> Notice:
    figure = "The model's saved figures do not apply"
    if model.expected:
        figure = f"The saved accuracy of {model.expected.accuracy:.0%} does not apply"
    cause = "from a new source, or nearly all defective" if model.defects else "from a new source"
    text = (
        f"These images are {cause}: as a whole they differ from the training images, and "
        f"{round(source.unlike * images):,} of {images:,} are unlike them even one by one. {figure}, and nothing is "
        f"accepted. Label {counted(len(source.to_label), 'image')} of this batch, and fit again with them."
    )
    return warning(NEW_SOURCE, text)


def _same_source(model: ModelInfo, source: Source, images: int) -> Notice:
    if model.by_names:
        return warning("no-source-check", "This model has no training images, so it cannot tell unlike images.")
    if model.likeness is None:
        text = "This model has too few different training objects to tell unlike images. Add some, and fit again."
        return warning("no-source-check", text)
    count = round(source.unlike * images)
    unlike = f"{count:,} of {counted(images, 'image')} {'is' if count == 1 else 'are'} unlike the training images"
    if not source.judged:
        return info("few-images", f"{unlike}. It takes {LEAST_JUDGED} images to tell a new source.")
    usual = f"where about {UNLIKE_SHARE:.0%} is usual"
    if model.defects:
        return info("same-source", f"The batch is like the training data. {unlike}, as a defect may be.")
    if source.unlike > _MANY_UNLIKE and count >= LEAST_JUDGED:
        text = f"Only part of the batch is like the training data: {unlike}, {usual}."
        return warning("partly-unlike", f"{text} The saved figure does not apply to those.")
    return info("same-source", f"The batch is like the training data: {unlike}, {usual}.")


def _strangers(model: ModelInfo, predictions: pd.DataFrame) -> list[Notice]:
    if not (groups := stranger_groups(predictions)):
        return []
    examples = listing((f"{len(ids):,} such as {ids[0]}" for ids in groups), 3)
    kind = "kind of defect" if model.defects else "class"
    text = (
        f"Unlike images resemble each other in {counted(len(groups), 'group')}: {examples}. If a group is a new "
        f"{kind}, label it so and fit again."
    )
    return [info("strangers", text)]


def _promise(model: ModelInfo, precision: float) -> Notice:
    rule = model.review or ReviewRule()
    if precision == 0:
        return info("promise", "Whatever is like the training images is accepted, however uncertain it is.")
    if math.isfinite(rule.threshold(precision)):
        text = f"On average, at least {percent(precision)} of the accepted predictions are right"
        return info("promise", f"{text}{condition(model.confounds)}.")
    remedies = [_NO_PROMISE]
    if rule.objects:
        why = why_no_promise(rule, precision)
        if best := rule.best_precision():
            remedies.insert(0, Remedy(f"Ask for {percent(best)}, which it can promise", {"precision": best}))
    elif model.review is None:
        why = "An earlier release saved it without its held-out answers. Fit it again."
    elif model.defects and not model.expected:
        why = "Label some defects and assess again, to measure how many would pass."
    else:
        why = model.untested or "It could not be tested on held-out objects. Label more, and fit again."
    text = f"Nothing is accepted, since the model cannot promise that {percent(precision)} would be right. {why}"
    return warning("no-promise", text, *remedies)
