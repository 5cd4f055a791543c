"""Tell cells that hold several tags from classes whose names merely hold a space or a comma."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.cells import clean
from fsl_core.data.dataset import Labelling
from fsl_core.data.headings import is_bookkeeping, words
from fsl_core.data.tables.table import report
from fsl_core.specs.data import DataSpec

_MOST_TAGS = 100  # that each get a labelling of their own
_ITEM = r"""\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(-?\d+))\s*"""
_LIST = re.compile(rf"\[(?:{_ITEM}(?:,{_ITEM})*)?\]")  # as JSON and Python write one
_DECIMAL = re.compile(r"-?\d+(,\d+)?")
_JOINERS = ("+", "&", "/", " and ")  # these are also part of names, such as HER2+, 3+4 and N/A
_KEEP = Remedy("Take each cell for one class", {"no_guess": "tags"})

Tags = dict[str, list[str]]
"""A cell -> its parts."""


def with_tags_apart(labels: Mapping[str, Labelling], spec: DataSpec) -> tuple[dict[str, Labelling], list[Notice]]:
    """The labellings, and for each column of tags a labelling of 0 and 1 for each tag.

    An item has one class in a labelling, so several tags leave it unlabelled in their own column.
    """
    result, notices = dict(labels), list[Notice]()
    if "tags" in spec.no_guess:
        return result, notices
    for heading, classes in labels.items():
        name, origin = classes.origin.text, classes.origin
        cells = dict.fromkeys(filter(None, classes.values()))
        if not cells or is_bookkeeping(heading, next(iter(cells))):
            continue
        tags, doubtful = _tags_in(cells, "tags" in words(heading))
        if doubtful:
            text = (
                f"{name}: in '{heading}', these are each read as one class: {listing(map(repr, doubtful), 3)}. If they "
                'are several tags, write them as a list: ["a", "b"].'
            )
            notices.append(warning("perhaps-tags", text, _KEEP))
        if not tags:
            continue
        single = {cell: parts[0] for cell, parts in tags.items() if len(set(parts)) == 1}
        result[heading] = Labelling({id_: single.get(cell, "") for id_, cell in classes.items()}, origin)
        combined = {cell: " and ".join(parts) for cell, parts in tags.items() if len(set(parts)) > 1}
        several = [f"{id_} ({combined[cell]})" for id_, cell in classes.items() if cell in combined]
        names = sorted({tag for parts in tags.values() for tag in parts})
        remedies = [_KEEP]
        if several and len(names) <= _MOST_TAGS:
            remedies.insert(0, Remedy("Choose one of the classes, as a labelling of 0 and 1", {"label": None}))
            for tag in names:
                bits = {id_: str(int(tag in tags[cell])) for id_, cell in classes.items() if cell}
                result[f"{heading}_{tag}" if tag in result else tag] = Labelling(bits, origin)
        problem = f"Images with several classes, left unlabelled in '{heading}'"
        notices += report("several-tags", name, problem, several, *remedies)
    return result, notices


def _tags_in(cells: Collection[str], is_called_tags: bool) -> tuple[Tags, list[str]]:
    """The tags in a column's different cells, if it clearly holds tags; or else the cells that may."""
    lists = {cell: _items(cell) for cell in cells if _LIST.fullmatch(cell)}
    if lists and all(cell in lists for cell in cells if cell.startswith("[")):
        tags = {cell: lists.get(cell, [cell]) for cell in cells}
        is_record = all(_is_numbers(parts) for parts in lists.values()) and len(set(map(len, tags.values()))) == 1
        return {} if is_record and len(next(iter(lists.values()))) > 1 else tags, []  # such as a box's corners
    joined, doubtful = "".join(cells), list[str]()
    for separator in filter(joined.__contains__, (*"|;,", *_JOINERS, " ")):
        tags = {cell: _parts(cell, separator) for cell in cells}
        several = {cell: parts for cell, parts in tags.items() if len(parts) > 1}
        alone = {parts[0] for parts in tags.values() if len(parts) == 1}
        composed = [cell for cell, parts in several.items() if alone.issuperset(parts)]
        is_uneven = len(set(map(len, tags.values()))) > 1
        may_be_decimals = separator == "," and all(map(_DECIMAL.fullmatch, cells))
        combine_freely = separator not in _JOINERS[1:] and _are_tags(tags, several, separator)
        if not may_be_decimals and (2 * len(composed) > len(several) or combine_freely):
            return tags, []
        uses = Counter(part for parts in tags.values() for part in parts)
        if is_called_tags and is_uneven and 2 * sum(count > 1 for count in uses.values()) >= len(uses):
            return tags, []
        if separator == "|" or (separator == ";" and is_uneven):
            doubtful = doubtful or list(several)
        elif separator in ",+" and is_uneven and not may_be_decimals:
            doubtful = doubtful or [cell for cell, parts in several.items() if max(uses[part] for part in parts) > 1]
        doubtful = doubtful or composed
    return {}, doubtful


def _parts(cell: str, separator: str) -> list[str]:
    parts = [part.strip() for part in cell.split(separator)]
    if separator in _JOINERS and not all(any(map(str.isalpha, part)) for part in parts):
        return [cell]
    return list(filter(None, parts))


def _items(cell: str) -> list[str]:
    return list(filter(None, (clean(re.sub(r'\\(["\\])', r"\1", "".join(item))) for item in re.findall(_ITEM, cell))))


def _is_numbers(parts: Collection[str]) -> bool:
    return all(part.lstrip("-").isdigit() for part in parts)


def _are_tags(tags: Tags, several: Tags, separator: str) -> bool:
    """Whether the parts combine freely. Those of `red fox` or `Aves;Corvus` keep their places, and tags do not."""
    names = {part for parts in tags.values() for part in parts}
    is_uneven = len(set(map(len, tags.values()))) > 1
    if _is_numbers(names):
        return is_uneven and len(names) <= max(_MOST_TAGS, len(tags) // 2)
    places = defaultdict(set)
    for parts in tags.values():
        for place, part in enumerate(parts):
            places[part].add(place == 0)
    moving = {part for part, seen in places.items() if len(seen) > 1}
    if separator == " ":
        is_long = max(map(len, tags.values())) > 2
        return is_long and 3 * len(moving) >= len(names) and len(several) >= len(names)
    return 2 * sum(not moving.isdisjoint(parts) for parts in several.values()) > len(several)
