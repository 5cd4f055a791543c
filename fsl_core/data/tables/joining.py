"""Join a label file to the images, and report what does not fit."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fsl_core.base.errors import UserError, listing
from fsl_core.data.cells import whole_numbers
from fsl_core.data.headings import is_bookkeeping, names_files
from fsl_core.data.split_names import split_in
from fsl_core.data.tables.header import chosen_sheets, columns_in_order
from fsl_core.data.tables.label_files import read_label_file
from fsl_core.data.tables.matching import Matcher
from fsl_core.data.tables.sheets import SUFFIXES, read_sheets
from fsl_core.data.tables.table import LabelFile, Table, UnclearFileColumn, UnrelatedTable
from fsl_core.specs.data import DataSpec, Labels

__all__ = ["Joined", "UnclearFileColumn", "join", "join_given", "names_files", "read_in_order", "report"]

_ELSEWHERE = re.compile(r"[/\\]|\w+:")  # how an absolute path and a URL begin


@dataclass(frozen=True)
class Joined:
    """The classes that one file gives."""

    name: str
    table: Table
    labels: Labels
    named: Collection[str]
    """The ids that have a row."""
    warnings: list[str]
    folder: str = ""
    """How the ids of all images that it could name begin."""


def join_given(spec: DataSpec, content: bytes, ids: Sequence[str]) -> Joined:
    """`join` for the spec's table, whose bytes are `content`."""
    return join(LabelFile(Path(spec.table or "").name, content, Matcher(ids), spec.file_column, spec.sheet))


def join(file: LabelFile) -> Joined:
    """Label the images that the file names. An image whose rows disagree is left unlabelled in that column."""
    table = read_label_file(file)
    warnings = [own if file.name in own else f"{file.name}: {own}" for own in table.warnings]
    rows_of = defaultdict(list)
    unmatched: list[str] = []
    ambiguous: list[str] = []
    for row, found in enumerate(_images(file, table, warnings)):
        if len(found) == 1:
            rows_of[found[0]].append(row)
        else:
            (ambiguous if found else unmatched).append(f"{table.files[row] or 'a blank'} (row {table.rows[row]})")
    if ambiguous and not rows_of:
        raise UserError(f"Each file name in {file.name} fits several images: {listing(ambiguous)}. Add their folders.")
    if not rows_of:
        raise UnrelatedTable(
            f"No row of {file.name} names one of the images: it has {listing(unmatched, 1)}, and they have paths such "
            f"as {file.matcher.example}. Open the folder that holds its images and pass it with --table."
        )
    repeated = {id_: rows for id_, rows in rows_of.items() if len(rows) > 1}
    labels: Labels = {}
    disputes: dict[str, str] = {}
    for heading, cells in table.columns.items():
        labels[heading] = {id_: cells[rows[0]] for id_, rows in rows_of.items()}
        expected = bool(repeated) and is_bookkeeping(heading) and len(table.columns) > 1
        for id_, rows in repeated.items():
            classes = sorted(set(whole_numbers({row: cells[row] for row in rows}, twins_only=True).values()) - {""})
            labels[heading][id_] = classes[0] if len(classes) == 1 else ""
            if len(classes) > 1 and not expected:
                disputes.setdefault(id_, f"{id_} ({heading}: {' or '.join(classes)})")
    conflicts = list(disputes.values())
    by_people = table.kind.startswith("Label Studio") or "annotator" in map(str.lower, table.columns)
    warnings += report(file.name, "Rows without a file", unmatched)
    warnings += report(file.name, "Rows whose file name fits several images, not used", ambiguous)
    warnings += report(
        file.name, f"{'Annotators disagree' if by_people else 'Conflicting rows'}, left unlabelled", conflicts
    )
    return Joined(file.name, table, labels, rows_of.keys(), warnings)


def report(name: str, problem: str, items: Sequence[str]) -> list[str]:
    """One warning, or none if there are no items."""
    return [f"{name}: {problem} ({len(items):,}): {listing(items)}."] if items else []


def _images(file: LabelFile, table: Table, warnings: list[str]) -> list[list[str]]:
    """The ids that each row could mean."""
    matcher = file.matcher
    found = [matcher.find(cell) for cell in table.files]
    if table.folders:
        paths = [f"{folder}/{cell}" for folder, cell in zip(table.folders, table.files, strict=True)]
        found = max([matcher.find(path) for path in paths], found, key=_settled)
    if not any(found) and all(_ELSEWHERE.match(cell) for cell in table.files if cell):
        found = [matcher.find_anywhere(cell) for cell in table.files]
        warnings.append(f"The folders in {file.name} are not those of the images, so only file names were compared.")
    if split := split_in(PurePosixPath(file.name).stem):  # train.csv means train/1.png, and not test/1.png
        for row, ids in enumerate(found):
            if len(ids) > 1:
                found[row] = [id_ for id_ in ids if split in map(split_in, id_.split("/")[:-1])] or ids
    return found


def _settled(found: list[list[str]]) -> int:
    return len({ids[0] for ids in found if len(ids) == 1})


def read_in_order(
    name: str, content: bytes, count: int, title: str | None, as_numbers: bool
) -> tuple[dict[str, list[str]], list[str]]:
    """The columns of a table whose rows stand for `count` vectors in order, and warnings."""
    if PurePosixPath(name).suffix.lower() not in (*SUFFIXES, ".txt"):
        raise UserError(f"{name} is not a table that can be read. Save it as one of: {', '.join(SUFFIXES)}.")
    sheet = max(chosen_sheets(name, title, read_sheets(name, content)), key=lambda sheet: len(sheet.rows))
    columns, rows, warnings = columns_in_order(name, sheet)
    if rows != count:
        raise UserError(
            f"{name} has {rows:,} rows below its header for {count:,} vectors. It needs a header, then one row for "
            "each vector, in the same order."
        )
    if as_numbers:
        columns = {heading: list(whole_numbers(dict(enumerate(cells))).values()) for heading, cells in columns.items()}
    return columns, warnings
