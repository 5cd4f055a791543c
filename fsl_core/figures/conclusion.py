"""A comparison's conclusion: which method to use, by how much, and how sure that is."""

from collections.abc import Sequence

from fsl_core.base.errors import counted
from fsl_core.studies.compare.results import Comparison, Difference, Result
from fsl_core.studies.compare.running import SEEN_CLASSES

_CLOSE = 0.01  # of accuracy: a runner-up this near is worth knowing of


def conclusion(comparison: Comparison) -> list[str]:
    """A few sentences for each number of shots. There are none for a single result."""
    counts = sorted({result.shots for result in comparison.results})
    paragraphs = []
    for shots in counts:
        results = [result for result in comparison.results if result.shots == shots]
        gaps = [difference for difference in comparison.differences if difference.shots == shots]
        if gaps:
            opening = f"At {counted(shots, 'shot')}: " if len(counts) > 1 else ""
            paragraphs.append(opening + _at_one_count(comparison, results, gaps))
    return paragraphs


def _at_one_count(comparison: Comparison, results: Sequence[Result], gaps: Sequence[Difference]) -> str:
    """The conclusion for one number of shots. The others were tested against the first result."""

    def name(result: Result) -> str:
        return comparison.name_of(result.method, result.encoder)

    first, gap_of = results[0], dict(zip(results[1:], gaps, strict=True))
    if any(map(_has_seen_the_classes, results)):
        return "There is no fair winner, since a network was trained on classes that are tested here. Test on others."
    # A method that sees more than the others is recommended only among its own kind.
    rivals = [result for result in results[1:] if result.advantage == first.advantage]
    apart = [result for result in results if result.advantage != first.advantage]
    aside = ""
    for advantage in dict.fromkeys(result.advantage for result in apart):
        leader = max((result for result in apart if result.advantage == advantage), key=lambda result: result.accuracy)
        aside += f" {name(leader)} reaches {leader.accuracy:.1%}, {_how(leader, first)}."
    if not rivals:
        return f"{name(first)} reaches {first.accuracy:.1%}, and has no rival of its own kind here.{aside}"
    best, *rest = sorted(rivals, key=lambda result: -result.accuracy)
    gap = gap_of[best]
    size = f"{100 * abs(gap.difference):.1f} points {'above' if gap.difference >= 0 else 'below'}"
    interval = f"{100 * gap.ci_data[0]:+.1f} to {100 * gap.ci_data[1]:+.1f} on other data of this kind, at 95%"
    if gap.verdict == "better":
        text = f"Use {name(best)}. Its {best.accuracy:.1%} is {size} {name(first)} ({interval})."
        if rest and best.accuracy - rest[0].accuracy < _CLOSE:
            text += f" {name(rest[0])} is within a point of it; list one of them first to test them against each other."
    elif gap.verdict == "worse":
        text = f"Use {name(first)}, at {first.accuracy:.1%}. The next best, {name(best)}, is {size} it ({interval})."
    elif proven := [result for result in rest if gap_of[result].verdict == "better"]:
        gain = 100 * gap_of[proven[0]].difference
        text = (
            f"Use {name(proven[0])}: it is surely above {name(first)}, by about {gain:.1f} points. "
            f"{name(best)} is {size} {name(first)}, but less surely ({interval})."
        )
    else:
        text = (
            f"No {'comparable ' * bool(apart)}method is clearly better than {name(first)}, at "
            f"{first.accuracy:.1%}. The best of the others, {name(best)}, is {size} it ({interval})."
        )
    return text + aside


def _how(result: Result, first: Result) -> str:
    """How a result's kind differs from that of the first."""
    if result.transductive:
        return "but only by seeing all the queries at once"
    if result.uses_names:
        return "with the help of the classes' names"
    return "from one query at a time" if first.transductive else "without the classes' names"


def _has_seen_the_classes(result: Result) -> bool:
    return any(notice.code == SEEN_CLASSES for notice in result.notices)
