"""A comparison's conclusion: which method leads, by how much, and how sure that is."""

from dataclasses import dataclass

from fsl_core.base.errors import counted, listing
from fsl_core.studies.compare.ranking import comparable, ranked
from fsl_core.studies.compare.results import Comparison, Result
from fsl_core.studies.compare.running import SEEN_CLASSES

_MOST_NAMED = 4


@dataclass(frozen=True)
class Conclusion:
    """What the results at one number of shots say."""

    shots: int
    headline: str
    reasons: tuple[str, ...] = ()
    is_clear: bool = False
    """Whether one method is clearly above every other of its kind."""

    def __str__(self) -> str:
        return " ".join([self.headline, *self.reasons])


def conclusions(comparison: Comparison) -> list[Conclusion]:
    """One for each number of shots, the fewest first."""
    return [_conclude(comparison, results) for results in comparison.by_shots().values()]


def conclusion(comparison: Comparison) -> list[str]:
    """A paragraph for each number of shots. There is none for a single result."""
    found = conclusions(comparison)
    if len(found) == len(comparison.results):
        return []
    return [f"At {counted(one.shots, 'shot')}: {one}" if len(found) > 1 else str(one) for one in found]


def level_with_best(comparison: Comparison, results: list[Result]) -> list[Result]:
    """Those of the ranked results at one number of shots that are not clearly below the best."""
    best, *others = ranked(results)
    return [other for other in others if not ((lead := comparison.lead(best, other)) and lead[1] > 0)]


def is_fair(results: list[Result]) -> bool:
    """Whether the leader used no network that was trained on the tested classes. One that loses flatters nobody."""
    leaders = [result for result in comparable(results) if result.accuracy == ranked(results)[0].accuracy]
    return not any(notice.code == SEEN_CLASSES for result in leaders for notice in result.notices)


def _conclude(comparison: Comparison, results: list[Result]) -> Conclusion:
    def name(result: Result) -> str:
        return comparison.name_of(result.method, result.encoder)

    def margin(other: Result, role: str) -> str:
        gap = 100 * (best.accuracy - other.accuracy)
        points = f"{gap:.1f} points" if gap >= 0.1 else "under 0.1 points"
        if lead := comparison.lead(best, other):
            return f"{points} above {name(other)}, the {role} (95%: {100 * lead[1]:+z.1f} to {100 * lead[2]:+z.1f})"
        return f"{points} above {name(other)}, the {role} (not tested)"

    best, *others = ranked(results)
    if len(results) > 1 and not is_fair(results):
        why = "The leading network was trained on classes that are tested here. Test on others."
        return Conclusion(best.shots, "There is no fair winner.", (why,))
    asides = _other_kinds(comparison, results, best)
    if not others:
        if any(result.same_as for result in results if result is not best):
            asides.insert(0, "With these shots, the other methods of its kind give the very same answers.")
        return Conclusion(best.shots, f"{name(best)} reaches {best.accuracy:.1%}.", tuple(asides))

    level, runner_up = level_with_best(comparison, results), others[0]
    reasons = [f"It is {margin(runner_up, 'runner-up')}."]
    if level:
        headline = f"No clear winner, though {name(best)} leads with {best.accuracy:.1%}."
        reasons.append(f"{listing(map(name, level), _MOST_NAMED)} may be as good.")
    else:
        headline = f"{name(best)} is the best{' of its kind' * bool(asides)}, with {best.accuracy:.1%}."
    if best.accuracy == runner_up.accuracy:
        tied = [result for result in (best, *others) if result.accuracy == best.accuracy]
        headline = f"No clear winner: {counted(len(tied), 'method')} tie at {best.accuracy:.1%}."
        reasons = [f"Nothing sets {listing(map(name, (best, *level)), _MOST_NAMED + 1)} apart."]
    elif (first := results[0]) in others[1:] and first not in level:
        reasons.append(f"It is {margin(first, 'baseline')}.")
    return Conclusion(best.shots, headline, (*reasons, *asides), is_clear=not level)


def _other_kinds(comparison: Comparison, results: list[Result], best: Result) -> list[str]:
    """A sentence on the leader of each kind of method that sees more than the `best` does, and is not ranked."""
    sentences = []
    for kind in dict.fromkeys(result.advantage for result in results if result.advantage != best.advantage):
        leader = max((result for result in results if result.advantage == kind), key=lambda result: result.accuracy)
        how = "by seeing all the queries at once" if leader.transductive else "with the help of the classes' names"
        even = "but only" if leader.accuracy > best.accuracy else "even"
        name = comparison.name_of(leader.method, leader.encoder)
        sentences.append(f"{name} reaches {leader.accuracy:.1%}, {even} {how}.")
    return sentences
