"""Labellings that say which object an image shows, as opposed to a kind of object, an attribute or a split."""

import re

import numpy as np

from fsl_core.data.headings import names_classes, words
from fsl_core.validation.leaks.partitions import Partition
from fsl_core.validation.leaks.search import Links, Search, links_within

# The last word of a heading that names one thing, or one occasion on which it was photographed.
_OBJECT = re.compile(
    r"id|uuid|serial|group|(patient|subject|person|participant|individual|animal|donor|case|lesion|specimen|sample"
    r"|slide|well|plate|object|item|tile|wafer|clip|video|track|sequence|seq|burst|scene|session|study|series|scan"
    r"|visit|encounter|event|observation)(id)?"
)
_NUMBER_WORDS = ("no", "nr", "num", "number", "name", "code", "idx", "index")
_KINDS = ("age", "blood", "taxon", "type", "size", "colour", "color")  # as in age_group and taxon_id
_LEAST_PARTS_IN_CLASS = 3  # for values that only look like ids: a class in two parts may well be two kinds


def find(search: Search) -> Links | None:
    """The column of fewest groups among those that the heading, the values or the repeats mark as objects."""
    found = {column: parts for column, parts in _candidates(search).items() if _are_objects(search, column, parts)}
    if not found:
        return None
    column = min(found, key=lambda column: found[column].count)
    reason = f"share a value of '{column}'"
    return Links(links_within(found[column].codes), reason, sure=True, across=True, column=column)


def wider_groupings(search: Search, codes: np.ndarray) -> tuple[str, ...]:
    """The columns that may be objects too: they hold the groups `codes` [item of the whole], and look alike."""
    if len(np.unique(codes)) > len(codes) / 2:
        return ()
    alike = {column: parts for column, parts in _candidates(search).items() if parts.looks_alike}
    count = len(np.unique(codes[search.rows]))
    wider = {column: parts for column, parts in alike.items() if parts.count < count and not parts.splits(codes)}
    return tuple(column for column, parts in wider.items() if not parts.matches(codes) and not names_classes(column))


def names_objects(column: str) -> bool:
    """Whether a heading names one thing or one occasion, as `patient_id` and `clip` do."""
    heading = [word for word in words(column) if word not in _NUMBER_WORDS]
    return bool(heading and _OBJECT.fullmatch(heading[-1])) and not _names_kinds(column)


def _names_kinds(column: str) -> bool:
    return names_classes(column) or not set(words(column)).isdisjoint(_KINDS)


def _candidates(search: Search) -> dict[str, Partition]:
    whole = search.whole
    partitions = {column: Partition(search, whole.codes(column)[1]) for column in whole.labels}
    return {column: parts for column, parts in partitions.items() if parts.divides_classes}


def _are_objects(search: Search, column: str, parts: Partition) -> bool:
    if parts.matches(search.repeats):
        return True
    if _names_kinds(column):
        return False
    is_fine = parts.count >= _LEAST_PARTS_IN_CLASS * len(search.whole.codes(search.label)[0])
    if names_objects(column):
        # A small class gives the pictures little to go on, and ids that each keep to one class speak for themselves.
        return parts.looks_alike or (parts.is_nested and parts.count >= _LEAST_PARTS_IN_CLASS)
    are_numbered = all(re.search(r"\d", value) for value in search.whole.codes(column)[0])
    return are_numbered and is_fine and parts.is_nested and parts.looks_alike
