"""The one step that joins a label file's rows to the images, and reports what does not fit."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, warning
from fsl_core.data.cells import without_point
from fsl_core.data.headings import is_bookkeeping
from fsl_core.data.split_names import split_in
from fsl_core.data.tables.file_column import unrelated
from fsl_core.data.tables.label_file import LabelFile
from fsl_core.data.tables.label_files import label_studio, read_label_file
from fsl_core.data.tables.matching import Matcher
from fsl_core.data.tables.table import Table, report

_ELSEWHERE = re.compile(r"[/\\]|\w+:")  # how an absolute path and a URL begin


def join(file: LabelFile, table: Table | None = None) -> Table:
    """The file's table, which is read unless it is given, with one row for each image and the image's id as its key.

    An image whose rows disagree is left unlabelled in that column.
    """
    table = table or read_label_file(file)
    notices = list(table.notices)
    rows_of = defaultdict(list)
    unmatched: list[str] = []
    ambiguous: list[str] = []
    for row, found in enumerate(_candidates(table, file.matcher, notices)):
        if len(found) == 1:
            rows_of[file.matcher.folder + found[0]].append(row)
        else:
            (ambiguous if found else unmatched).append(f"{table.keys[row] or 'a blank'} (row {table.rows[row]})")
    if ambiguous and not rows_of:
        raise UserError(f"Each file name in {file.name} fits several images: {listing(ambiguous)}. Add their folders.")
    if not rows_of:
        raise unrelated(file, listing(unmatched, 1))
    columns, conflicts = _one_row_each(table, rows_of)
    by_people = table.kind == label_studio.KIND or "annotator" in map(str.lower, table.columns)
    conflict = "Annotators disagree" if by_people else "Conflicting rows"
    notices += report("rows-without-file", file.name, "Rows without a file", unmatched)
    notices += report("ambiguous-rows", file.name, "Rows whose file name fits several images, not used", ambiguous)
    notices += report("conflicting-rows", file.name, f"{conflict}, left unlabelled", conflicts)
    joined = replace(table, columns=columns, keys=list(rows_of), rows=(), folders=None)
    return replace(joined, notices=tuple(notices), scope=file.matcher.folder)


def _candidates(table: Table, matcher: Matcher, notices: list[Notice]) -> list[list[str]]:
    """The ids that each row could mean."""
    found = [matcher.find(cell) for cell in table.keys]
    if table.folders:
        paths = [f"{folder}/{cell}" for folder, cell in zip(table.folders, table.keys, strict=True)]
        found = max([matcher.find(path) for path in paths], found, key=_unambiguous)
    if not any(found) and all(_ELSEWHERE.match(cell) for cell in table.keys if cell):
        found = [matcher.find_anywhere(cell) for cell in table.keys]
        text = f"The folders in {table.name} are not those of the images, so only file names were compared."
        notices.append(warning("other-folders", text))
    if split := split_in(PurePosixPath(table.name).stem):  # train.csv means train/1.png, and not test/1.png
        for row, ids in enumerate(found):
            if len(ids) > 1:
                found[row] = [id_ for id_ in ids if split in map(split_in, id_.split("/")[:-1])] or ids
    return found


def _unambiguous(found: list[list[str]]) -> int:
    """How many images are the only candidate of a row."""
    return len({ids[0] for ids in found if len(ids) == 1})


def _one_row_each(table: Table, rows_of: dict[str, list[int]]) -> tuple[dict[str, list[str]], list[str]]:
    """The columns with one cell for each image, and a description of each image whose rows disagree."""
    repeated = [(position, id_, rows) for position, (id_, rows) in enumerate(rows_of.items()) if len(rows) > 1]
    columns = {}
    conflicts: dict[str, str] = {}
    for heading, cells in table.columns.items():
        columns[heading] = [cells[rows[0]] for rows in rows_of.values()]
        may_differ = is_bookkeeping(heading) and len(table.columns) > 1
        for position, id_, rows in repeated:
            names = {cells[row] for row in rows} - {""}
            classes = sorted({whole if (whole := without_point(name)) in names else name for name in names})
            columns[heading][position] = classes[0] if len(classes) == 1 else ""
            if len(classes) > 1 and not may_differ:
                conflicts.setdefault(id_, f"{id_} ({heading}: {' or '.join(classes)})")
    return columns, list(conflicts.values())
