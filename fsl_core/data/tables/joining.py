"""Join the rows of label files to the images, as labellings. What does not fit is reported."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.cells import whole_numbers, without_point
from fsl_core.data.dataset import Dataset, Labelling, LabelOrigin
from fsl_core.data.headings import is_bookkeeping
from fsl_core.data.split_names import split_in
from fsl_core.data.tables.header import unrelated
from fsl_core.data.tables.label_file import FieldMatcher, LabelFile, Matcher
from fsl_core.data.tables.label_files import read_label_file
from fsl_core.data.tables.table import Table, report
from fsl_core.data.tables.tags import with_tags_apart
from fsl_core.data.tables.tool_exports import LABEL_STUDIO
from fsl_core.specs.data import DataSpec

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
    by_people = table.kind == LABEL_STUDIO or "annotator" in map(str.lower, table.columns)
    conflict = "Annotators disagree" if by_people else "Conflicting rows"
    notices += report("rows-without-file", file.name, "Rows without a file", unmatched)
    notices += report("ambiguous-rows", file.name, "Rows whose file name fits several images, not used", ambiguous)
    apart = [Remedy("If its files are no channels, read each as an image", {"no_guess": "channels"})]
    remedies = apart if isinstance(file.matcher, FieldMatcher) else []
    notices += report("conflicting-rows", file.name, f"{conflict}, left unlabelled", conflicts, *remedies)
    joined = replace(table, columns=columns, keys=list(rows_of), rows=(), folders=None)
    return replace(joined, notices=tuple(notices), scope=file.matcher.folder)


def _candidates(table: Table, matcher: Matcher, notices: list[Notice]) -> list[list[str]]:
    """The ids that each row could mean."""
    found = [matcher.find(cell) for cell in table.keys]
    if table.folders:
        pairs = zip(table.folders, table.keys, strict=True)
        paths = [folder if folder.endswith(f"/{cell}") else f"{folder}/{cell}" for folder, cell in pairs]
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


def with_given_table(dataset: Dataset, spec: DataSpec) -> Dataset:
    """The dataset with the labellings of the spec's table, whose rows name its ids."""
    ids = dataset.ids.tolist()
    labels, notices = merged([join(LabelFile.given(spec, ids))], ids, spec)
    return dataset.relabel(labels).with_notices(*notices)


def merged(tables: Sequence[Table], ids: Sequence[str], spec: DataSpec) -> tuple[dict[str, Labelling], list[Notice]]:
    """The labellings of all the tables, and notices. Headings that differ only in letter case are one labelling."""
    givers_of = defaultdict(list)
    for table in tables:
        for heading in table.columns:
            givers_of[heading.casefold()].append((table, heading))
    notices = _descriptions(tables) + [notice for table in tables for notice in table.notices]
    labels, conflicts = {}, []
    for givers in givers_of.values():
        heading = givers[0][1]
        classes, disputed = _agreed(givers)
        conflicts += [f"{id_} ({heading}: {' or '.join(sorted(names))})" for id_, names in disputed.items()]
        if "numbers" not in spec.no_guess and (wholes := whole_numbers(classes.values())):
            classes = {id_: wholes.get(name, name) for id_, name in classes.items()}
            if not is_bookkeeping(heading):
                remedy = Remedy("Keep them as they are written", {"no_guess": "numbers"})
                notices.append(info("whole-numbers", f"In '{heading}', 1.0 is read as 1, and so on.", remedy))
        from_tool = any(table.from_tool for table, _ in givers)
        origin = LabelOrigin(listing([name for table, _ in givers for name in _files(table)], 3), from_tool)
        labels[heading] = Labelling(classes, origin)
    labels, tag_notices = with_tags_apart(labels, spec)
    notices = tag_notices + notices
    names = listing([table.name for table in tables], 3)
    scopes = tuple({table.scope for table in tables})
    named = {id_ for table in tables for id_ in table.keys}
    unnamed = [id_ for id_ in ids if id_ not in named and id_.startswith(scopes)]
    notices += report("files-without-row", names, "Files without a row", unnamed)
    notices += report("conflicting-files", names, "The files disagree, left unlabelled", conflicts)
    return labels, notices


def _files(table: Table) -> tuple[str, ...]:
    """What the classes of a table are said to come from: its name, and those of the few that it is linked with."""
    return (table.name, *table.other_files) if table.key_column else (table.name,)


def splits_by_file(tables: Sequence[Table]) -> Labelling | None:
    """The split of each image, if train.txt, val.txt and the like divide them."""
    splits = [(table, split) for table in tables if (split := split_in(PurePosixPath(table.name).stem))]
    classes = {id_: split for table, split in splits for id_ in table.keys}
    if len({split for _, split in splits}) < 2 or len(classes) < sum(len(table.keys) for table, _ in splits):
        return None
    return Labelling(classes, LabelOrigin("the names of the label files"))


def _agreed(givers: Sequence[tuple[Table, str]]) -> tuple[dict[str, str], dict[str, set[str]]]:
    """The classes of one column, and the disputed ones by id. A `metadata` table overrules an earlier one."""
    classes: dict[str, str] = {}
    disputed: dict[str, set[str]] = defaultdict(set)
    for table, heading in givers:
        overrules = PurePosixPath(table.name).stem.lower() == "metadata"
        for id_, name in zip(table.keys, table.columns[heading], strict=True):
            earlier = classes.get(id_)
            if overrules or not earlier:
                classes[id_] = name
            elif name and without_point(name) != without_point(earlier):
                disputed[id_] |= {earlier, name}
    return classes | dict.fromkeys(disputed, ""), {} if is_bookkeeping(heading) else disputed


def _descriptions(tables: Sequence[Table]) -> list[Notice]:
    """A notice for each way in which files were read."""
    alike = defaultdict(list)
    for table in tables:
        sheet = f", sheet '{table.sheet}'" if table.sheet else ""
        column = f", with the images named in '{table.key_column}'" if table.key_column else ""
        alike[f"a {table.kind}{sheet}{column}"].append(table.name)
    return [info("label-file", f"Read {listing(names, 4)} as {how}.") for how, names in alike.items()]
