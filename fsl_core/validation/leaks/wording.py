"""A leak in plain words."""

from fsl_core.base.errors import listing
from fsl_core.validation.leaks.leak import Leak


def describe(leak: Leak, labelled: int, one_scene: bool = False) -> str:
    """The warning or the note, for data with so many labelled items. With `one_scene`, most of them match."""
    sentences = [_repeats(leak)] if leak.evidence else []
    if one_scene:
        sentences.append(
            "Most images show the same scene, and are taken for different parts in one fixture. If they are shots of "
            "one part, the false alarms will be more than is said here."
        )
    return " ".join([*sentences, *_cautions(leak, labelled)])


def kept_apart(leak: Leak, labelled: int, objects: int) -> str:
    """The sentence beside an estimate that kept so many objects apart. The estimate's figures are in `leak`."""
    claim = "" if leak.naive is None else f", where an ordinary test would claim {leak.naive:.0%}"
    if not leak.found:
        return f"The groups of '{leak.group}' were kept apart{claim}. {leak.sentence}".strip()
    found = f"Your {labelled:,} labelled images hold repeat shots, and seem to show only {objects:,} objects"
    return " ".join([f"{found}: each was kept apart{claim}.", *_cautions(leak, labelled)])


def _cautions(leak: Leak, labelled: int) -> list[str]:
    sentences = []
    if leak.found and leak.also_by:
        sentences.append(f"If each '{leak.also_by[0]}' is one object too, group by that for a stricter test.")
    if leak.single_classes:
        subject, which = ("Each of ", "these classes") if len(leak.single_classes) > 1 else ("", "that class")
        names = listing((f"'{name}'" for name in leak.single_classes), 5)
        sentences.append(
            f"{subject}{names} seems to show a single object, so {which} cannot be tested on a new one: "
            "add images of other objects."
        )
    if leak.searched < labelled:
        sentences.append(f"Repeat shots were sought in {leak.searched:,} of the {labelled:,} labelled images.")
    return sentences


def _repeats(leak: Leak) -> str:
    across = f" across the groups of '{leak.group}'" if leak.group else ""
    figures = leak.naive is not None and leak.grouped is not None
    if not leak.found:
        effect = ", but keeping them apart makes no clear difference to the accuracy" if figures else ""
        return f"Some images look like repeat shots of one object{across}{effect}."
    sizes = f"{sum(map(len, leak.groups)):,} images fall into {len(leak.groups):,} groups"
    found = f"The data has repeat shots of the same objects{across}: {sizes}"
    if leak.naive is None or leak.grouped is None or leak.grouped >= leak.naive:
        return f"{found}."
    return f"{found}, and a quick classifier drops from {leak.naive:.1%} to {leak.grouped:.1%} once each is kept apart."
