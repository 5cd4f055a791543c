"""Find the label files that lie with the images, and read those that are unmistakable."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, Remedy, warning
from fsl_core.data.headings import is_bookkeeping, words
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import split_in
from fsl_core.data.tables import label_files, sheets
from fsl_core.data.tables.joining import join
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.tables.table import Table, UnrelatedTable
from fsl_core.data.text import decode_text
from fsl_core.specs.data import DataSpec

_LABEL_WORD = re.compile(r"label|class|annotation|export|truth|timelapse|metadata|^project \d+ at|\blist\b")
_RESULT_WORD = re.compile(r"predict|submission|result|score")
_TOOL_MARK = re.compile(rb'annotation_id|"from_name"|<tag |RelativePath')
_EXPORTED_LABELS = re.compile(r"labels( ?\(\d+\)|-\d+)?\.csv")  # a browser numbers a second download
_BOX_COLUMNS = {"xmin", "x_min", "bbox", "x1", "x_center"}
_MOST_OF_A_KIND = 12  # more files of one type in one folder are notes on single images
_MOST_TRIED = 200  # files, nearest the top first
_MOST_HINTED = 5  # tables that are read only to tell the user about them
_FITTING = 0.5  # of an unmistakable table's rows name an image each


def is_likely_label_file(name: str) -> bool:
    """Whether a file of this name may be read as labels without being asked for."""
    path = PurePosixPath(name)
    return path.suffix.lower() in (".json", ".xml") or _is_named_for_labels(path)


def holds_or_hides_labels(path: Path) -> bool:
    """Whether writing a table of results here would replace a label file, or be taken for one."""
    if _is_metadata(path.name) or path.name.lower().endswith("_classes.csv"):
        return True
    return is_likely_label_file(path.name) and path.is_file() and not _is_program_output(path.name, path.read_bytes())


def _is_program_output(name: str, content: bytes) -> bool:
    """Whether a CSV may be this program's predictions or exported labels, which are read only when asked for."""
    try:
        header = decode_text(name, content).partition("\n")[0].strip().split(",")
    except UserError:
        return False
    exported = _EXPORTED_LABELS.fullmatch(PurePosixPath(name).name) and header[0] in ("file_name", "image_path")
    return bool(exported) or "prediction" in header or "model_prediction" in header


def _is_named_for_labels(path: PurePosixPath) -> bool:
    spaced = " ".join(words(path.stem))
    labelled = _LABEL_WORD.search(spaced) or split_in(path.stem)
    return path.suffix.lower() in label_files.SUFFIXES and bool(labelled) and not _RESULT_WORD.search(spaced)


def _is_metadata(id_: str) -> bool:
    stem, _, suffix = id_.rpartition("/")[2].lower().rpartition(".")
    return stem == "metadata" and f".{suffix}" in sheets.SUFFIXES


class Discovery:
    """Reads `metadata` and the labelling tools' exports always, and other label files if nothing else gives classes."""

    def __init__(self, source: Source, others: Sequence[str], ids: Sequence[str], spec: DataSpec) -> None:
        """`ids` are the images, and `others` the other files."""
        self._source, self._ids, self._spec = source, ids, spec
        self._matcher = cache(partial(Matcher, ids))  # of the images in and below a folder
        self._files = [id_ for id_ in others if id_.lower().endswith(label_files.SUFFIXES)]
        self.notices: list[Notice] = []

    def search(self, has_classes: bool) -> list[Table]:
        """The joined tables that label the images. Files that might, and were not read, are named in `notices`."""
        read = self._metadata()
        has_classes = has_classes or self._spec.regions or any(map(_gives_classes, read))
        likely: list[Table] = []
        unasked: list[Table] = []
        for id_ in self._candidates():
            if not is_likely_label_file(id_) and (has_classes or len(unasked) >= _MOST_HINTED):
                continue
            if table := self._tried(id_, has_classes):
                if is_likely_label_file(id_) and table.from_tool:
                    read.append(table)
                elif _is_named_for_labels(PurePosixPath(id_)) and not _is_program_output(id_, self._source.read(id_)):
                    likely.append(table)
                else:
                    unasked.append(table)
        if has_classes or any(map(_gives_classes, read)):
            return read
        if any(map(_gives_classes, likely)):
            return read + likely
        for table in unasked:
            if _gives_classes(table) and "prediction" not in table.columns:
                remedy = self._as_table("If it holds their labels, read it", table.name)
                self.notices.append(
                    warning("unread-table", f"{table.name} names these images, and was not read.", remedy)
                )
        return read

    def _metadata(self) -> list[Table]:
        tables = []
        for id_ in sorted(filter(_is_metadata, self._files)):
            if (matcher := self._matcher(_folder(id_))).example:
                file = LabelFile(id_, self._source.read(id_), matcher, self._spec.file_column, self._spec.sheet)
                try:
                    tables.append(join(file))
                except UnrelatedTable as error:
                    self.notices.append(warning("unread-table", error.notice.text, *error.notice.remedies))
        return tables

    def _candidates(self) -> list[str]:
        """The files that may be label files, without those that are one of many notes on single images."""
        kinds = {id_: (_folder(id_), id_.rpartition(".")[2]) for id_ in self._files if not _is_metadata(id_)}
        sizes = Counter(kinds.values())
        few = [id_ for id_, kind in kinds.items() if sizes[kind] <= _MOST_OF_A_KIND or (not kind[0] and split_in(id_))]
        few += [id_ for id_ in kinds if id_.endswith("annotations.xml") and sizes[kinds[id_]] > _MOST_OF_A_KIND]
        return sorted(set(few), key=lambda id_: (id_.count("/"), id_))[:_MOST_TRIED]

    def _tried(self, id_: str, has_classes: bool) -> Table | None:
        """The file's joined table, if it is a tool's export or its rows fit the images."""
        try:
            content = self._source.read(id_)
        except OSError:
            return None
        by_tool = id_.lower().endswith("_classes.csv") or bool(_TOOL_MARK.search(content))
        if not by_tool and (has_classes or id_.lower().endswith(".xml")):
            return None
        folder = _folder(id_)
        if not self._matcher(folder).example:  # as in annotations/ beside images/
            folder = _folder(folder.rstrip("/"))
        file = LabelFile(
            id_, content, self._matcher(folder), None if by_tool else self._spec.file_column, self._spec.sheet
        )
        try:
            table = label_files.read_label_file(file)
            joined = join(file, table)
        except UserError as error:
            if by_tool and not self._spec.regions:
                text = f"{id_} looks like a labelling tool's export, but was not read. {error.notice.text}"
                self.notices.append(warning("unread-table", text, *error.notice.remedies))
            return None
        if table.from_tool:
            return joined
        if len(joined.keys) < _FITTING * min(len(table.keys), len(self._ids)):
            return None
        if _BOX_COLUMNS & set(map(str.lower, table.columns)):
            text = f"{id_} holds boxes, which are not read from a table. Export them as Pascal VOC, YOLO or COCO."
            self.notices.append(warning("boxes-in-table", text, self._as_table("Label whole images with it", id_)))
            return None
        return None if _is_legend(table) and len(joined.keys) < _FITTING * len(self._ids) else joined

    def _as_table(self, text: str, id_: str) -> Remedy:
        """The remedy of naming the file as the table. One that lies in an archive has no path."""
        path = self._source.place / id_
        return Remedy(text, {"table": str(path) if path.is_file() else None})


def _folder(id_: str) -> str:
    """The file's folder, with its last slash."""
    return id_[: id_.rfind("/") + 1]


def _is_legend(table: Table) -> bool:
    """Whether numbers each stand for something else, as in a list of classes. They may fit images by chance."""
    distinct = all(len(set(cells)) == len(cells) for cells in table.columns.values())
    return distinct and all(key.isdigit() for key in table.keys)


def _gives_classes(table: Table) -> bool:
    """Whether a column is more than bookkeeping. An id that images share, such as an animal's, is a class too."""
    for heading, cells in table.columns.items():
        is_identity = words(heading) == ["id"] and 1 < len(set(cells)) < len(cells)
        if is_identity or (any(cells) and not is_bookkeeping(heading)):
            return True
    return False
