"""What a comparison comes to: which method to use, by how much, and how sure that is."""

from collections.abc import Sequence

from fsl_core.evaluation.results import Comparison, Difference, Result

_CLOSE = 0.01  # of accuracy: a runner-up this near is worth knowing of


def conclusion(comparison: Comparison) -> list[str]:
    """A few sentences for each number of shots. There are none for a single result."""
    counts = sorted({result.shots for result in comparison.results})
    paragraphs = []
    for shots in counts:
        results = [result for result in comparison.results if result.shots == shots]
        gaps = [difference for difference in comparison.differences if difference.shots == shots]
        if gaps:
            opening = f"At {shots} shot{'s' * (shots > 1)}: " if len(counts) > 1 else ""
            paragraphs.append(opening + _at_one_count(comparison, results, gaps))
    return paragraphs


def _at_one_count(comparison: Comparison, results: Sequence[Result], gaps: Sequence[Difference]) -> str:
    """The first result is what the others were tested against."""

    def name(result: Result) -> str:
        return comparison.name_of(result.method, result.encoder)

    first, gap_of = results[0], dict(zip(results[1:], gaps, strict=True))
    # A transductive method makes no classifier, so it is recommended only among its own kind.
    rivals = [result for result in results[1:] if first.transductive or not result.transductive] or results[1:]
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
        own = gap_of[proven[0]]
        text = (
            f"Use {name(proven[0])}: it is surely above {name(first)}, by about {100 * own.difference:.1f} points. "
            f"{name(best)} is {size} {name(first)}, but less surely ({interval})."
        )
    else:
        text = (
            f"No method is clearly better than {name(first)}, at {first.accuracy:.1%}. The best of the others, "
            f"{name(best)}, is {size} it ({interval})."
        )
    leader = max(results, key=lambda result: result.accuracy)
    if leader.transductive:
        text += f" {name(leader)} reaches {leader.accuracy:.1%}, but only by seeing all the queries at once."
    return text
