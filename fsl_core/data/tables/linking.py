"""Add to a table that names images the columns of other tables, whose rows are linked to it by an id."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import product
from pathlib import PurePosixPath

from fsl_core.base.errors import UserError
from fsl_core.base.notices import info
from fsl_core.data import limits
from fsl_core.data.cells import without_point
from fsl_core.data.dataset import FILE, MODEL, source_column
from fsl_core.data.headings import names_classes, words
from fsl_core.data.split_names import split_in
from fsl_core.data.tables.table import Table, report

_SPECIES = "scientificName"
_LETTERED = re.compile(r"[^\W\d].*\d|\d.*[^\W\d]")
_NO_KIND = ("animal", "unknown", "unclassified")  # the observation types that are no class
_LEGEND = re.compile(r"\b(classes|categories|legend|taxonomy|map|names)\b")
_CAMTRAP = {"mediaID", "deploymentID", _SPECIES}


def linked(table: Table, others: Sequence[Table]) -> Table:
    """The table with the columns of each of the `others` that shares a column of ids with it, or with one of those."""
    if table.key_column is None and list(table.columns) == ["label"]:  # lines of an id and a path, as in NABirds
        ids = table.columns["label"]
        lists = [_headerless(other) for other in others if len(other.columns) == 2 and next(iter(other.columns)) in ids]
        others = [other for other in lists if sorted(other.columns["id"]) == sorted(set(ids)) and "label" in other.name]
        table = replace(table, columns={"id": ids}) if others else table
    names = {_id_name(table, heading): heading for heading in table.columns}
    key = (table.key_column or "").casefold()
    waiting = [other for other in others if key not in map(str.casefold, other.columns)]  # or it names images too
    waiting.sort(key=lambda other: -len(other.rows))  # a table of images comes before one of their sites
    while link := next(((other, found) for other in waiting if (found := _link(table, names, other))), None):
        other, (ours, theirs) = link
        waiting.remove(other)
        is_camtrap = other.columns.keys() >= _CAMTRAP and "timestamp" in table.columns
        if is_camtrap:
            other, ours, theirs = _observations_of_media(other, table), "mediaID", "mediaID"
        table, added = _joined(table, ours, other, theirs)
        names = {_id_name(other, heading): new for heading, new in added.items()} | names
        if is_camtrap:
            columns = {_SPECIES: [], **table.columns}
            table = replace(table, columns=columns, kind="Camtrap DP package", from_tool=True)
    return table


def is_legend(name: str, ids: Sequence[str], columns: Mapping[str, list[str]]) -> bool:
    """Whether numbers each stand for something else, as in a list of classes. They may fit images by chance."""
    distinct = [len(set(cells)) == len(cells) for cells in columns.values()]
    if split_in(PurePosixPath(name).stem) or not all(id_.isdigit() for id_ in ids):
        return False
    return all(distinct) or (names_legend(name) and any(distinct))


def names_legend(name: str) -> bool:
    """Whether a file is called classes.csv or the like."""
    return bool(_LEGEND.search(" ".join(words(PurePosixPath(name).stem))))


def _headerless(table: Table) -> Table:
    """A table of two columns whose header is in truth its first row."""
    ids, classes = ([heading, *cells] for heading, cells in table.columns.items())
    return replace(table, columns={"id": ids, "label": classes})


def _id_name(table: Table, heading: str) -> str:
    """What a column's ids stand for: `id` in images.csv and `imageId` in another table are both imageid."""
    name = "".join(words(heading))
    return _subject(table) + name if name == "id" else name


def _subject(table: Table) -> str:
    """The last word of the file's name, in the singular."""
    last = "".join(words(PurePosixPath(table.name).stem)[-1:])
    return re.sub(r"ies$", "y", re.sub(r"(?<=ss)es$|(?<!ie)s$", "", last))


def _link(table: Table, names: dict[str, str], other: Table) -> tuple[str, str] | None:
    """The heading in each of the two tables of the ids that they share, and that one of them lists once each."""
    if other.columns.keys() >= _CAMTRAP and {"mediaID", "timestamp"} <= table.columns.keys():
        return "mediaID", "mediaID"
    pairs = [(names[name], heading) for heading in other.columns if (name := _id_name(other, heading)) in names]
    ids = [[heading for heading in side.columns if heading.lower() == "id"] for side in (table, other)]
    # Any two tables may count from 1, so a bare id links only a table of classes that refers to nothing else.
    if not pairs and all(ids) and any(map(names_classes, [*other.columns, _subject(other)])):
        ours, theirs = ids[0][0], ids[1][0]
        rest = {heading: cells for heading, cells in other.columns.items() if heading != theirs}
        is_whole = set(table.columns[ours]) == set(other.columns[theirs])
        if not is_whole and is_legend(other.name, other.columns[theirs], rest):
            return None
        pairs = [(ours, theirs)]
    if not pairs and not "".join(table.keys).isdigit():  # an id with letters is the same under any heading
        unique = [name for name, cells in table.columns.items() if len(set(cells)) == len(cells)]
        lettered = [name for name in unique if not names_classes(name) and _LETTERED.search(table.columns[name][0])]
        pairs = list(product(lettered, other.columns)) if len(other.columns) > 1 else []
    shared = {}
    for ours, theirs in pairs:
        left, right = (list(filter(None, map(without_point, c))) for c in (table.columns[ours], other.columns[theirs]))
        common, fewer = len(set(left) & set(right)), min(len(set(left)), len(set(right)))
        if 2 * common > fewer and (len(set(left)) == len(left) or len(set(right)) == len(right)):
            shared[ours, theirs] = common
    return max(shared, key=shared.__getitem__, default=None)


def _joined(table: Table, ours: str, other: Table, theirs: str) -> tuple[Table, dict[str, str]]:
    """A row for each pair of rows with the same id, and for each of ours without one; and each added heading."""
    rows_of = defaultdict(list)
    for row, key in enumerate(other.columns[theirs]):
        if key:
            rows_of[without_point(key)].append(row)
    keys = list(map(without_point, table.columns[ours]))
    limits.check(other.name, sum(len(rows_of.get(key, ())) for key in keys), limits.TABLE_ROWS, "rows")
    left, right = zip(*((row, match) for row, key in enumerate(keys) for match in rows_of.get(key, [-1])), strict=True)
    columns = {heading: [cells[row] for row in left] for heading, cells in table.columns.items()}
    taken, added = {heading.casefold() for heading in columns}, {}
    for heading, cells in other.columns.items():
        is_clash = heading.casefold() in taken
        if heading != theirs and any(cells) and not (is_clash and words(heading)[1:][-1:] == ["id"]):
            added[heading] = f"{PurePosixPath(other.name).stem}_{heading}" if is_clash else heading
            columns[added[heading]] = [cells[row] if row >= 0 else "" for row in right]
    missing = [table.keys[row] for row, match in zip(left, right, strict=True) if match < 0]
    notices = (
        info("linked-table", f"{other.name} is joined to {table.name} on '{theirs}'."),
        *report("files-without-row", other.name, "Files without a row", missing),
    )
    result = replace(
        table,
        columns=columns,
        keys=[table.keys[row] for row in left],
        rows=[table.rows[row] for row in left],
        folders=table.folders and [table.folders[row] for row in left],
        notices=(*table.notices, *other.notices, *notices),
        other_files=(*table.other_files, other.name),
    )
    return result, added


def _observations_of_media(observations: Table, media: Table) -> Table:
    """Camtrap DP's observations, each with a mediaID. One of an event stands for the media taken during it.

    https://camtrap-dp.tdwg.org/data/#observations
    """
    cells = observations.columns
    rows = [(row, id_) for row, id_ in enumerate(cells["mediaID"]) if id_]
    observed, taken = {id_ for _, id_ in rows}, defaultdict(list)
    events = [row for row, id_ in enumerate(cells["mediaID"]) if not id_]
    try:
        shots = zip(*(media.columns[heading] for heading in ("deploymentID", "mediaID", "timestamp")), strict=True)
        for place, id_, time in shots if events else ():
            if id_ not in observed:
                taken[place].append((datetime.fromisoformat(time), id_))
        for row in events:
            start, end = (datetime.fromisoformat(cells[heading][row]) for heading in ("eventStart", "eventEnd"))
            rows += [(row, id_) for time, id_ in taken[cells["deploymentID"][row]] if start <= time <= end]
    except (KeyError, ValueError, TypeError) as error:
        raise UserError(
            f"The events in {observations.name} cannot be matched to the times in {media.name} ({error!r}). Export "
            "the package again."
        ) from error
    columns = {heading: [values[row] for row, _ in rows] for heading, values in cells.items()}
    columns["mediaID"] = [id_ for _, id_ in rows]
    for row, kind in enumerate(columns.get("observationType", ())):
        if not columns[_SPECIES][row] and kind not in _NO_KIND:  # such as a blank frame, or a vehicle
            columns[_SPECIES][row] = kind
    if "machine" in (methods := columns.get("classificationMethod", ())):
        columns[source_column(_SPECIES)] = [MODEL if method == "machine" else FILE for method in methods]
    return replace(observations, columns=columns)
