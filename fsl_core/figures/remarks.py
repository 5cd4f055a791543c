"""The notices of a result, as every view of it shows them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fsl_core.base.notices import Notice, warning
from fsl_core.methods.registry import method_title
from fsl_core.specs.request import NO_GROUP
from fsl_core.studies.compare.results import Comparison, ResultRow
from fsl_core.studies.compare.single import EpisodeRun

if TYPE_CHECKING:
    from fsl_core.studies.assess.answer import Answer

REPEATS_REJECTED = warning(
    "repeats-rejected", "Evidence of repeat shots was turned down. If they are there, the figures are too high."
)


def notices_in(result: object) -> list[Notice]:
    """The notices among a result's fields, and those of each field that has `notices` of its own."""
    names = getattr(result, "__struct_fields__", None) or vars(result)
    found: list[Notice] = []
    for value in (getattr(result, name) for name in names):
        for part in value if isinstance(value, tuple | list) else [value]:
            found += [part] if isinstance(part, Notice) else getattr(part, "notices", ())
    return list(dict.fromkeys(found))


def assessment_remarks(answer: "Answer") -> list[Notice]:
    """An answer's notices, with its figure on the test split if that is the main obstacle."""
    notices, said = notices_in(answer), {sentence.role: sentence for sentence in answer.sentences}
    if "test" in said and "obstacle" in said and said["obstacle"].place == "test":
        notices.append(warning("fails-test", said["test"].text))
    if answer.settings.ignore or answer.settings.group == NO_GROUP:
        notices.append(REPEATS_REJECTED)
    return notices


def episode_remarks(run: EpisodeRun) -> list[Notice]:
    """The notices of the episode, and then each method's after its name."""
    answers = run.answers.items()
    notes = [
        replace(note, text=f"{method_title(text)}: {note.text}") for text, answer in answers for note in answer.notices
    ]
    return [*run.notices, *notes]


def remarks(comparison: Comparison, explained: Collection[tuple[str, str]] = ()) -> list[Notice]:
    """Notes on the episodes and the methods, and why each (method, encoder) not `explained` already was skipped."""
    noted: dict[Notice, list[ResultRow]] = {}
    for result in comparison.results:
        for note in result.notices:
            noted.setdefault(note, []).append(result)
    notes = [replace(note, text=f"{_names(comparison, results)}: {note.text}") for note, results in noted.items()]
    skipped = [
        replace(entry.notice, text=f"Skipped {comparison.title_of(entry.method)}: {entry.notice.text}", severity="info")
        for entry in comparison.skipped
        if (entry.method, entry.encoder) not in explained
    ]
    return list(dict.fromkeys([*notices_in(comparison.about), *notes, *skipped]))


def _names(comparison: Comparison, results: Sequence[ResultRow]) -> str:
    """Name the results by method, adding the encoder or the shots where that method has other results too."""
    names = []
    for result in results:
        others = [r for r in comparison.results if r.method == result.method and r not in results]
        name = comparison.title_of(result.method)
        if any(other.shots == result.shots for other in others):
            name = comparison.name_of(result.method, result.encoder)
        names.append(f"{name} ({result.shots}-shot)" if any(r.encoder == result.encoder for r in others) else name)
    return ", ".join(dict.fromkeys(names))
