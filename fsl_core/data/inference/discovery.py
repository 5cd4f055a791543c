"""Find the label files that lie with the images, and read those that are unmistakable."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fsl_core.base.errors import UserError
from fsl_core.data.headings import is_bookkeeping, words
from fsl_core.data.sources.own_files import is_own_output
from fsl_core.data.sources.source import Source
from fsl_core.data.split_names import split_in
from fsl_core.data.tables import label_files
from fsl_core.data.tables import sheets as cells
from fsl_core.data.tables.joining import Joined, join
from fsl_core.data.tables.matching import Matcher
from fsl_core.data.tables.table import LabelFile, UnrelatedTable
from fsl_core.specs.data import DataSpec

_LABEL_WORD = re.compile(r"label|class|annotation|export|truth|timelapse|metadata|^project \d+ at|\blist\b")
_RESULT_WORD = re.compile(r"predict|submission|result|score")
_TOOL_MARK = re.compile(rb'annotation_id|"from_name"|<tag |RelativePath')
_BOX_COLUMNS = {"xmin", "x_min", "bbox", "x1", "x_center"}
_MOST_OF_A_KIND = 12  # more files of one type in one folder are notes on single images
_MOST_TRIED = 200  # files, nearest the top first
_MOST_HINTED = 5  # tables that are read only to tell the user about them
_FITTING = 0.5  # of an unmistakable table's rows name an image each


def is_own_table(name: str) -> bool:
    """Whether a file of this name may be read as labels without being asked for."""
    path = PurePosixPath(name)
    return path.suffix.lower() in (".json", ".xml") or _is_named_for_labels(path)


def holds_or_hides_labels(path: Path) -> bool:
    """Whether writing a table of results here would replace a label file, or be taken for one."""
    if _is_metadata(path.name) or path.name.lower().endswith("_classes.csv"):
        return True
    return is_own_table(path.name) and path.is_file() and not is_own_output(path.name, path.read_bytes())


def _is_named_for_labels(path: PurePosixPath) -> bool:
    spaced = " ".join(words(path.stem))
    labelled = _LABEL_WORD.search(spaced) or split_in(path.stem)
    return path.suffix.lower() in label_files.SUFFIXES and bool(labelled) and not _RESULT_WORD.search(spaced)


def _is_metadata(id_: str) -> bool:
    stem, _, suffix = id_.rpartition("/")[2].lower().rpartition(".")
    return stem == "metadata" and f".{suffix}" in cells.SUFFIXES


class Discovery:
    """Reads `metadata` and the labelling tools' exports always, and other label files if nothing else gives classes."""

    def __init__(self, source: Source, others: Sequence[str], ids: Sequence[str], spec: DataSpec) -> None:
        """`others` are the files that are not images."""
        self._source, self._ids, self._spec = source, ids, spec
        self._matchers: dict[str, Matcher] = {}
        self._files = [id_ for id_ in others if id_.lower().endswith(label_files.SUFFIXES)]
        self.read: list[Joined] = []
        self.warnings: list[str] = []

    def search(self, has_classes: bool) -> None:
        """Fill `read` and `warnings`."""
        for id_ in sorted(filter(_is_metadata, self._files)):
            try:
                if self._matcher(_folder(id_)).example:
                    self.read.append(self._join(id_, self._source.read(id_), _folder(id_), self._spec.file_column))
            except UnrelatedTable as error:
                self.warnings.append(str(error))
        has_classes = has_classes or self._spec.regions or any(map(_gives_classes, self.read))
        likely: list[Joined] = []
        unasked: list[Joined] = []
        for id_ in self._candidates():
            own = is_own_table(id_)
            if not own and (has_classes or len(unasked) >= _MOST_HINTED):
                continue
            if joined := self._tried(id_, has_classes):
                if own and joined.table.from_tool:
                    self.read.append(joined)
                elif _is_named_for_labels(PurePosixPath(id_)) and not is_own_output(id_, self._source.read(id_)):
                    likely.append(joined)
                else:
                    unasked.append(joined)
        if has_classes or any(map(_gives_classes, self.read)):
            return
        if any(map(_gives_classes, likely)):
            self.read += likely
            return
        self.warnings += [
            f"{joined.name} names these images, and was not read. If it holds their labels, pass it with --table."
            for joined in unasked
            if _gives_classes(joined) and "prediction" not in joined.labels
        ]

    def _candidates(self) -> list[str]:
        kinds = {id_: (_folder(id_), id_.rpartition(".")[2]) for id_ in self._files if not _is_metadata(id_)}
        sizes = Counter(kinds.values())
        few = [id_ for id_, kind in kinds.items() if sizes[kind] <= _MOST_OF_A_KIND or (not kind[0] and split_in(id_))]
        few += [id_ for id_ in kinds if id_.endswith("annotations.xml") and sizes[kinds[id_]] > _MOST_OF_A_KIND]
        return sorted(set(few), key=lambda id_: (id_.count("/"), id_))[:_MOST_TRIED]

    def _tried(self, id_: str, has_classes: bool) -> Joined | None:
        """The file's labels, if it is a tool's export or its rows fit the images."""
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
        try:
            joined = self._join(id_, content, folder, None if by_tool else self._spec.file_column)
        except UserError as error:
            if by_tool and not self._spec.regions:
                self.warnings.append(f"{id_} looks like a labelling tool's export, but was not read. {error}")
            return None
        fits = len(joined.named) >= _FITTING * min(len(joined.table.files), len(self._ids))
        of_boxes = _BOX_COLUMNS & set(map(str.lower, joined.labels))
        if fits and of_boxes and not joined.table.from_tool:
            self.warnings.append(
                f"{id_} holds boxes, which are not read from a table. Export them as Pascal VOC, YOLO or COCO for "
                "--regions, or pass it with --table to label whole images."
            )
        of_classes = _is_legend(joined) and len(joined.named) < _FITTING * len(self._ids)
        return joined if joined.table.from_tool or (fits and not of_boxes and not of_classes) else None

    def _matcher(self, folder: str) -> Matcher:
        if folder not in self._matchers:
            self._matchers[folder] = Matcher(id_[len(folder) :] for id_ in self._ids if id_.startswith(folder))
        return self._matchers[folder]

    def _join(self, id_: str, content: bytes, folder: str, file_column: str | None) -> Joined:
        """A file labels the images in and below its folder."""
        joined = join(LabelFile(id_, content, self._matcher(folder), file_column, self._spec.sheet))
        if not folder:
            return joined
        labels = {column: {folder + own: name for own, name in v.items()} for column, v in joined.labels.items()}
        return replace(joined, labels=labels, named={folder + own for own in joined.named}, folder=folder)


def _folder(id_: str) -> str:
    """With its slash."""
    return id_[: id_.rfind("/") + 1]


def _is_legend(joined: Joined) -> bool:
    """Numbers that each stand for something else, as in a list of classes, may fit numbered images by chance."""
    distinct = all(len(set(cells)) == len(cells) for cells in joined.table.columns.values())
    return distinct and all(cell.isdigit() for cell in joined.table.files)


def _gives_classes(joined: Joined) -> bool:
    """An id that images share, such as an animal's, is a class too."""

    def is_identity(column: str, classes: dict[str, str]) -> bool:
        return words(column) == ["id"] and 1 < len(set(classes.values())) < len(classes)

    return any(
        is_identity(column, classes) or (not is_bookkeeping(column) and any(classes.values()))
        for column, classes in joined.labels.items()
    )
