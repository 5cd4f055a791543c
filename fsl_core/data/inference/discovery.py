"""Find the label files that lie with the images, read those that are unmistakable, and name the others."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.data.headings import are_parts, is_bookkeeping, names_classes, words
from fsl_core.data.inference.label_names import (
    is_likely_label_file,
    is_metadata,
    is_named_for_labels,
    is_program_output,
    is_result,
    is_sheet,
    lists_images,
    may_be_table,
    mentions_images,
)
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import split_in
from fsl_core.data.tables import label_files, sheets, sidecars
from fsl_core.data.tables.joining import join
from fsl_core.data.tables.label_file import FieldMatcher, LabelFile, Matcher, looks_like_file
from fsl_core.data.tables.linking import is_legend, linked, names_legend
from fsl_core.data.tables.table import USE_BOXES, Table, UnrelatedTable
from fsl_core.specs.data import DataSpec

_TOOL_MARK = re.compile(rb'annotation_id|"from_name"|<tag |RelativePath|"category_id"|\bmediaID|file_attributes')
_PATIENT = re.compile(r"(patient|study|case|series|slide)(instance)?u?id")
_BOX_COLUMNS = {"xmin", "x_min", "bbox", "x1", "x_1", "x_center"}
_MOST_OF_A_KIND = 12  # more files of one type in one folder are notes on single images
_MOST_TRIED = 200  # files without a name for labels, nearest the top first
_MOST_HINTED = 5  # files that are named in warnings of each kind
_LARGEST_TRIED = 2**25  # bytes in a file that neither its name nor its extension calls a table
_FITTING = 0.5  # of an unmistakable table's rows name an image each


class Discovery:
    """Reads `metadata` and the labelling tools' exports always, and other label files where folders give no classes."""

    def __init__(self, source: Source, others: Sequence[str], ids: Sequence[str], spec: DataSpec) -> None:
        """`ids` are the images, and `others` the other files."""
        self._source, self._others, self._ids, self._spec = source, others, sorted(ids), spec
        self._matcher = cache(self._matcher_in)
        self._linkable = cache(self._linkable_in)
        self._unusable: dict[str, Notice] = {}
        self._unrelated: dict[str, Notice] = {}  # tables that nothing but their kind suggests to hold labels
        self.notices: list[Notice] = []

    def given(self) -> Table:
        """The spec's table. One that lies among the files has the columns of those that it is linked with."""
        path = Path(self._spec.table or "")
        id_ = path.relative_to(self._source.place).as_posix() if path.is_relative_to(self._source.place) else ""
        if id_ not in self._source.stamps:
            return join(replace(LabelFile.given(self._spec, ()), matcher=self._matcher("")))
        try:
            content = self._source.read(id_)
        except OSError as error:
            raise UserError(_unreadable(id_, error).text) from error
        file = LabelFile(path.name, content, self._matcher(""), self._spec.file_column, self._spec.sheet)
        if any(other.name == id_ for other in self._linkable(_folder(id_))):
            for table in filter(None, (self._tried(other, False) for other in self._sheets_in(_folder(id_)))):
                if id_ in table.other_files:
                    return table
        table = self._linked(label_files.read_label_file(file), id_)
        with suppress(UserError):
            whole = join(file, table)
            if all(notice.code != "ambiguous-rows" for notice in whole.notices):
                return whole
        # Each sub-folder may count from 1.jpg, and its table then means its own.
        return join(replace(file, matcher=self._matcher(self._scope(id_))), table)

    def search(self, folders: Mapping[str, str], only_tools: bool) -> list[Table]:
        """The joined tables that label the images. Files that might, and were not read, are named in `notices`.

        `folders` is each image's class by its folder. With `only_tools`, the layout has said all that others could.
        """
        folders = {} if are_parts(set(folders.values())) else folders
        read = self._metadata()
        named = [table for table in read if table.scope and any(map(names_classes, table.columns))]
        keeps_folders = _varies(folders.values()) and all("label" not in table.columns for table in read)
        if keeps_folders and any(_adds_classes(table, folders) for table in named):
            self._offer(named)
        beside = {} if only_tools else sidecars.paired(self._others, self._ids)
        only_tools = only_tools or any(map(_gives_classes, read))
        candidates = self._candidates({file for pairs in beside.values() for file in pairs})
        tables = [table for id_ in candidates if (table := self._tried(id_, only_tools))]
        if any(names_patients(table, folders) for table in (*read, *tables)):
            folders = {}
        used = {name for table in (*read, *tables) for name in table.other_files}
        tables = [table for table in tables if table.name not in used]
        read += [
            table for table in tables if table.from_tool and (is_likely_label_file(table.name) or table.other_files)
        ]
        rest = [table for table in tables if table not in read]
        is_spread = len({table.scope for table in rest} - {""}) > 1  # each sub-folder has one, under whatever name
        likely = _with_headings([table for table in rest if self._is_likely(table, is_spread)])
        if not any(map(_gives_classes, read)) and any(map(_gives_classes, likely)):
            read += self._beside_folders(likely, folders)
        for suffix, pairs in beside.items():
            read += self._sidecars(sidecars.sidecar_table(suffix, pairs, self._source.read), read, folders)
        if not any(map(_gives_classes, read)):
            names = {table.name for table in read}
            self._hint([table for table in rest if table.name not in names], folders)
        is_labelled = _varies(folders.values()) or any(map(_gives_classes, (*read, *tables)))
        for id_, notice in self._unrelated.items():
            self._unusable[id_] = info(notice.code, notice.text, *notice.remedies) if is_labelled else notice
        self.notices += [notice for id_, notice in self._unusable.items() if id_ not in used][:_MOST_HINTED]
        return read

    def _is_likely(self, table: Table, is_spread: bool) -> bool:
        """Whether it is named for labels, or linked with another. Labels exported from all this data are not."""
        is_own = is_program_output(table.name, self._source.read(table.name))
        if is_own and (not table.scope or table.columns.keys() & {"prediction", "model_prediction"}):
            return False
        is_local = is_spread and table.scope == _folder(table.name) != "" and not is_result(table.name)
        return is_named_for_labels(table.name) or bool(table.other_files) or is_local

    def _beside_folders(self, tables: list[Table], folders: Mapping[str, str]) -> list[Table]:
        """Those of the tables that are read although folders may give classes."""
        if not _varies(folders.values()):
            return tables
        classes = set(folders.values())
        local = [table for table in tables if not _varies(map(folders.get, table.keys))]
        # Tiny ImageNet's val/ has a table where train/ has class folders.
        if completing := [table for table in local if any(column_of_classes(table, classes))]:
            return completing
        own = [table for table in tables if table.scope or table in local]
        if not any(_adds_classes(table, folders) for table in own):
            return []
        scopes = tuple(table.scope for table in own)
        are_labels = all(is_named_for_labels(table.name) or any(map(names_classes, table.columns)) for table in own)
        if own == local and are_labels and 2 * sum(id_.startswith(scopes) for id_ in folders) > len(folders):
            return [replace(table, from_tool=True) for table in own]  # each sub-folder brings its own table
        return self._after_folders(own)

    def _after_folders(self, tables: list[Table]) -> list[Table]:
        """The tables as further labellings, with a warning that the folders are still the task."""
        renamed = {"label": "label_from_files", "split": "split_from_files"}
        tables = [
            replace(table, columns={renamed.get(heading, heading): cells for heading, cells in table.columns.items()})
            for table in tables
        ]
        self._offer(tables)
        return tables

    def _offer(self, tables: list[Table]) -> None:
        headings = (heading for table in tables for heading in table.columns if not is_bookkeeping(heading))
        heading = max(headings, key=names_classes, default="")
        text = f"The classes are the folders' names. There are others in {listing((t.name for t in tables), 3)}."
        self.notices.append(warning("other-classes", text, Remedy(f"Take those of '{heading}'", {"label": heading})))

    def _sidecars(self, table: Table, read: list[Table], folders: Mapping[str, str]) -> list[Table]:
        """The table of the files beside the images, unless it says nothing new."""
        has_folders = _varies(folders.values())
        has_table = any(map(_gives_classes, read))
        if not _gives_classes(table):
            self.notices += () if has_folders or has_table else table.notices
            return []
        table = join(LabelFile(table.name, b"", self._matcher("")), table)
        is_renaming = has_folders and len(table.keys) == len(folders) and _renames(table, folders)
        if is_renaming or (has_table and not table.from_tool):
            table = replace(table, columns={name: cells for name, cells in table.columns.items() if name != "label"})
        if has_folders and not table.from_tool and not has_table:
            return self._after_folders([table]) if _adds_classes(table, folders) else []
        if has_table and any("label" in other.columns for other in read if other.other_files):
            # WebDataset may number a class in .cls, and name it in .json.
            columns = {"class" if name == "label" else name: cells for name, cells in table.columns.items()}
            table = replace(table, columns=columns)
        return [replace(table, from_tool=table.from_tool and not is_renaming)] if table.columns else []

    def _hint(self, tables: list[Table], folders: Mapping[str, str]) -> None:
        """Name the tables that would give classes which the folders do not."""
        has_folders = _varies(folders.values())
        useful = [
            table
            for table in tables
            if _gives_classes(table)
            and "prediction" not in table.columns
            and not (has_folders and (is_result(table.name) or not _adds_classes(table, folders)))
        ]
        for table in useful[:_MOST_HINTED]:
            why = ", since the folders give classes" if has_folders else ""
            text = f"{table.name} names these images, and was not read{why}."
            remedy = self._as_table("If it holds their labels, read it", table.name)
            self.notices.append(warning("unread-table", text, remedy))
        for table in [table for table in tables if table.columns and not _gives_classes(table)][:_MOST_HINTED]:
            conflicts = [notice for notice in table.notices if notice.code == "conflicting-rows"]
            if not is_result(table.name) and (conflicts or not has_folders):
                text = f"{table.name} names these images, but gives them no classes in {listing(table.columns)}."
                remedy = self._as_table("Read it all the same", table.name)
                self.notices += [warning("unread-table", text, remedy), *conflicts]

    def _metadata(self) -> list[Table]:
        tables = []
        for id_ in filter(is_metadata, self._others):
            if not (matcher := self._matcher(_folder(id_))).example:
                continue
            try:
                file = LabelFile(id_, self._source.read(id_), matcher, self._spec.file_column, self._spec.sheet)
                tables.append(join(file, self._linked(label_files.read_label_file(file), id_)))
            except OSError as error:
                self._unusable[id_] = _unreadable(id_, error)
            except UserError as error:
                if not (matcher.folder or isinstance(error, UnrelatedTable)):  # it is the table of all the data
                    raise
                self._unusable[id_] = warning("unread-table", error.notice.text, *error.notice.remedies)
        return tables

    def _candidates(self, beside: set[str]) -> list[str]:
        """The files that may be label files, without those that are one of many notes on single images."""
        files = [id_ for id_ in self._others if id_ not in beside and not is_metadata(id_)]
        kinds = {id_: (_folder(id_), id_.rpartition(".")[2]) for id_ in files}
        sizes = Counter(kinds.values())
        few = [
            id_
            for id_, kind in kinds.items()
            if sizes[kind] <= _MOST_OF_A_KIND
            or (not kind[0] and split_in(id_))
            or id_.endswith("annotations.xml")
            or (sizes[kind] <= _MOST_TRIED and id_.lower().endswith(sheets.SUFFIXES) and is_named_for_labels(id_))
        ]
        ordered = sorted(filter(may_be_table, few), key=lambda id_: (id_.count("/"), id_))
        return [id_ for place, id_ in enumerate(ordered) if place < _MOST_TRIED or is_named_for_labels(id_)]

    def _tried(self, id_: str, only_tools: bool) -> Table | None:
        """The file's joined table, if it is a tool's export or its rows fit the images. Otherwise it notes why not."""
        is_named = is_named_for_labels(id_)
        if not id_.lower().endswith(label_files.SUFFIXES) and (
            only_tools or (not is_named and self._source.size(id_) > _LARGEST_TRIED)
        ):
            return None
        try:
            content = self._source.read(id_)
        except OSError as error:
            if is_named:
                self._unusable[id_] = _unreadable(id_, error)
            return None
        by_tool = id_.lower().endswith("_classes.csv") or bool(_TOOL_MARK.search(content))
        if not by_tool and (only_tools or b"<bndbox" in content):
            return None
        matcher = self._matcher(self._scope(id_))
        names_images = mentions_images(content) or lists_images(content, matcher)
        if not (by_tool or is_named or is_sheet(id_) or names_images):
            return None
        file = LabelFile(id_, content, matcher, None if by_tool else self._spec.file_column, self._spec.sheet)
        try:
            table = self._linked(label_files.read_label_file(file), id_)
            joined = join(file, table)
        except UserError as error:
            is_fault = not isinstance(error, UnrelatedTable)
            is_meant = by_tool or (is_named and (is_fault or names_images or not _lists_classes(file)))
            is_opaque = file.suffix not in sheets.SUFFIXES  # what an .xls names cannot be seen
            is_meant = is_meant or (is_sheet(id_) and is_fault and (names_images or is_opaque) and not is_result(id_))
            if self._spec.regions or USE_BOXES in error.notice.remedies:
                return None
            remedies = [self._for_table(remedy, id_) for remedy in error.notice.remedies]
            if is_meant:
                text = f"{id_} looks like a label file, but was not read. {error.notice.text}"
                self._unusable[id_] = warning("unread-table", text, *remedies)
            elif not (is_named or is_result(id_)):
                self._unrelated[id_] = warning("unread-table", f"{id_} was not read. {error.notice.text}", *remedies)
            return None
        if table.from_tool:
            return joined
        if _BOX_COLUMNS & set(map(str.lower, table.columns)):
            text = f"{id_} holds boxes, which are not read from a table. Export them as Pascal VOC, YOLO or COCO."
            self._unusable[id_] = warning("boxes-in-table", text, self._as_table("Label whole images with it", id_))
            return None
        if is_legend(id_, table.keys, table.columns):
            is_whole = len(joined.keys) == len(table.keys) == len(matcher)
            if _gives_classes(table) and not is_whole:
                text = f"{id_} was not read: it looks like a list of classes, whose numbers fit images by chance."
                tell = info if names_legend(id_) else warning
                self._unrelated[id_] = tell("unread-table", text, self._as_table("If they are images, read it", id_))
                return None
            if len(joined.keys) < _FITTING * len(self._ids):
                return None
        if len(joined.keys) >= _FITTING * min(len(set(table.keys)), len(matcher)):
            return joined
        if is_named and _gives_classes(table):
            text = f"{id_} was not read: only {len(joined.keys):,} of its {len(table.keys):,} rows name an image here."
            self._unusable[id_] = warning("unread-table", text, self._as_table("Read it all the same", id_))
        return None

    def _linked(self, table: Table, id_: str) -> Table:
        """The table with the columns of those beside it that share its ids. Classes then come first."""
        if table.from_tool or not table.columns:
            return table
        joined = linked(table, [other for other in self._linkable(_folder(id_)) if other.name != id_])
        if not joined.other_files:
            return table
        if is_named_for_labels(id_) and _gives_classes(table):
            return joined
        added = joined.columns.keys() - table.columns.keys()
        order = sorted(joined.columns, key=lambda heading: (not names_classes(heading), heading not in added))
        return replace(joined, columns={heading: joined.columns[heading] for heading in order})

    def _sheets_in(self, folder: str) -> list[str]:
        found = [id_ for id_ in _below(self._others, folder) if id_.lower().endswith(label_files.SUFFIXES)]
        found = [id_ for id_ in found if _folder(id_) == folder and not is_result(id_)]
        return found if 1 < len(found) <= _MOST_OF_A_KIND and "tables" not in self._spec.no_guess else []

    def _linkable_in(self, folder: str) -> list[Table]:
        """The sheets in a folder that name no images themselves, but for numbers that may fit by chance."""
        tables = []
        for id_ in self._sheets_in(folder):
            with suppress(OSError, UserError):
                table = label_files.read_in_order(LabelFile(id_, self._source.read(id_), Matcher(())))
                knows = self._matcher(self._scope(id_)).knows_name
                cells = {cell for cells in table.columns.values() for cell in cells[:: len(cells) // 50 + 1]}
                if not any(looks_like_file(cell) or (cell and not cell.isdigit() and knows(cell)) for cell in cells):
                    tables.append(table)
        return tables

    def _matcher_in(self, folder: str) -> Matcher:
        """The matcher of the images in and below a folder."""
        ids, field_of = _below(self._ids, folder), self._source.field_of
        return FieldMatcher(ids, field_of, folder) if field_of else Matcher(ids, folder)

    def _scope(self, id_: str) -> str:
        """The folder of the images that a file may name: its own, or the next above that has any."""
        folder = _folder(id_)
        while folder and not self._matcher(folder).example:
            folder = _folder(folder[:-1])
        return folder

    def _as_table(self, text: str, id_: str) -> Remedy:
        """The remedy of naming the file as the table. One in an archive has the archive's path before its own."""
        return Remedy(text, {"table": str(self._source.place / id_)})

    def _for_table(self, remedy: Remedy, id_: str) -> Remedy:
        """A remedy that chooses a column or a sheet does so for this file."""
        if not remedy.options.keys() & {"file_column", "sheet"}:
            return remedy
        return Remedy(remedy.text, self._as_table("", id_).options | remedy.options)


def column_of_classes(table: Table, classes: set[str]) -> list[str]:
    """The headings of the columns that mostly spell these classes."""
    named = {heading: set(cells) - {""} for heading, cells in table.columns.items()}
    return [heading for heading, names in named.items() if len(names & classes) > max(len(names) / 2, 1)]


def names_patients(table: Table, folders: Mapping[str, str]) -> bool:
    """Whether a column such as `patient_id` spells each image's folder, which is then no class."""
    columns = [cells for heading, cells in table.columns.items() if _PATIENT.fullmatch("".join(words(heading)))]
    return any(cells == [folders.get(id_) for id_ in table.keys] for cells in columns) and _gives_classes(table)


def _with_headings(tables: list[Table]) -> list[Table]:
    """Name the columns of lists without a header by the tables before them that name the same images.

    A list that repeats one takes its headings, as in Oxford Pets. One that says something else, as in CelebA, takes
    its own file's name for `label`.
    """
    named: list[Table] = []
    for table in sorted(tables, key=lambda table: table.key_column is None):
        for other in named if table.key_column is None and table.columns else ():
            theirs = dict(zip(other.keys, zip(*other.columns.values(), strict=True), strict=False))
            rows = zip(table.keys, zip(*table.columns.values(), strict=True), strict=True)
            agree = [row == theirs[id_] for id_, row in rows if id_ in theirs]
            if agree and all(agree):
                table = replace(table, columns=dict(zip(other.columns, table.columns.values(), strict=True)))
            elif 2 * sum(agree) < len(agree) and list(table.columns) == list(other.columns) == ["label"]:
                table = replace(table, columns={Path(table.name).stem: table.columns["label"]})
        named.append(table)
    return named


def _unreadable(id_: str, error: OSError) -> Notice:
    return warning("unread-table", f"{id_} was not read: {error.strerror or error}. Copy or download it again.")


def _folder(id_: str) -> str:
    """The file's folder, with its last slash."""
    return id_[: id_.rfind("/") + 1]


def _below(ids: Sequence[str], folder: str) -> Sequence[str]:
    """Those of the sorted ids that lie in and below a folder."""
    return ids[bisect_left(ids, folder) : bisect_left(ids, folder + chr(0x10FFFF))]


def _varies(classes: Iterable[str | None]) -> bool:
    return len(set(classes) - {"", None}) > 1


def _lists_classes(file: LabelFile) -> bool:
    """Whether a file only lists the classes: its name says so, or no class in it comes twice, as labels would."""
    if file.suffix in (".xlsx", ".parquet"):
        return False
    ends = re.findall(r"""(\w+)["' ]*(?:[,;\t|\n\]}]|$)""", file.text)
    return len(set(ends)) == len(ends) or bool(re.search("classes|map|names|index|synset", file.name.lower()))


def _gives_classes(table: Table) -> bool:
    """Whether a column is more than bookkeeping. An id that images share, such as an animal's, is a class too."""
    for heading, cells in table.columns.items():
        is_identity = words(heading) == ["id"] and 1 < len(set(cells)) < len(cells)
        if is_identity or (any(cells) and not is_bookkeeping(heading)):
            return True
    return False


def _adds_classes(table: Table, folders: Mapping[str, str]) -> bool:
    """Whether the table has classes that differ within a folder, and none that confirm the folders."""
    places = [folders.get(id_, "") for id_ in table.keys]
    differ = False
    for heading, cells in table.columns.items():
        pairs = {pair for pair in zip(places, cells, strict=True) if pair[1]}
        sides, names = {place for place, _ in pairs}, {name for _, name in pairs}
        if len(pairs) == len(sides) == len(names) > 1 and names_classes(heading):
            return False
        repeats = len(names) < max(len(cells), _MOST_OF_A_KIND) or names_classes(heading)
        differ = differ or (len(pairs) > len(sides) and repeats and not is_bookkeeping(heading, cells[0]))
    return differ


def _renames(table: Table, folders: Mapping[str, str]) -> bool:
    """Whether the table's `label` only gives each class folder another name or a number."""
    pairs = set(zip(map(folders.get, table.keys), table.columns.get("label", ()), strict=False))
    return len(pairs) == len({folder for folder, _ in pairs}) == len({name for _, name in pairs}) > 0
