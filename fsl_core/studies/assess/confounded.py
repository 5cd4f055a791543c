"""What an answer says of its confounds and its sites."""

from fsl_core.base.errors import listing
from fsl_core.studies.assess.answer import Answer, Sentence

_MORE_SITES = Sentence("next", "Next, label every class at more sites, or some images of the new one.", "Label")


def with_confounds(answer: Answer, said: list[Sentence]) -> list[Sentence]:
    """`said`, which begins with the verdict, led by any confound and with how the figure was tested."""
    if not (answer.confounds or answer.sites):
        return said
    verdict, *others = said
    tested = [_how_tested(answer)] if answer.tested_across else []
    facts = [sentence for sentence in others if sentence.role not in ("obstacle", "helped", "next")]
    if not answer.confounds:
        obstacle = [sentence for sentence in others if sentence.role == "obstacle" and not _untested(answer)]
        next_step = others[-1] if others[-1].place in ("model", "suspects") else _MORE_SITES
        return [verdict, *tested, *facts, *obstacle, next_step]
    first = answer.confounds[0]
    if is_conditional(answer):
        verdict = _conditional_verdict(answer)
    collect = Sentence("next", f"Next, collect {first.collect}.", "confounds")
    return [Sentence("confound", first.sentence, "confounds"), verdict, *tested, *facts, collect]


def is_conditional(answer: Answer) -> bool:
    """Whether a confound could not be tested across, so that the accuracy may be all its doing."""
    if not answer.confounds:
        return False
    first = answer.confounds[0]
    return not (answer.tested_across and (first.overlaps or first.name == answer.settings.site))


def _conditional_verdict(answer: Answer) -> Sentence:
    text = f"This test cannot show whether it has learned the classes or {answer.confounds[0].subject}"
    if answer.ci95:
        low, high = answer.ci95
        text += (
            f": its balanced accuracy of {answer.accuracy:.0%} ({100 * low:.0f} to {high:.0%}) holds only for new "
            "objects in which the two go together as they do here"
        )
    return Sentence("verdict", f"{text}.", "pass-fail" if answer.pass_fail else "classes")


def _how_tested(answer: Answer) -> Sentence:
    parts = []
    if figures := sorted((site.accuracy, name) for name, site in answer.sites.items() if site.accuracy is not None):
        ends = dict.fromkeys(f"{accuracy:.0%} at '{name}'" for accuracy, name in (figures[0], figures[-1]))
        parts.append(f"Each site of '{answer.settings.site}' was left out in turn, which gave {' to '.join(ends)}.")
    if answer.tested_across != answer.settings.site:
        subject = next(each.subject for each in answer.confounds if each.name == answer.tested_across)
        rates = ", but the pass or fail rates are not" if answer.pass_fail else ""
        parts.append(f"That accuracy is weighted so that {subject} gives no hint of the class{rates}.")
        if untested := _untested(answer):
            parts.append(f"Classes that could not be tested this way count as guessed: {untested}.")
    parts.append(f"An ordinary test would claim {answer.ordinary_accuracy:.0%}.")
    return Sentence("across", " ".join(parts), "sites" if answer.sites else "confounds")


def _untested(answer: Answer) -> str:
    return listing((f"'{name}'" for name, result in answer.classes.items() if result.recall is None), 3)
