"""Copy classified images into a folder for each class. No file that exists is moved, changed or replaced."""

import io
import tempfile
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pandas as pd

from fsl_core.base.errors import UserError, counted, listing
from fsl_core.base.notices import Notice, Remedy, info, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.base.storage import content_digest, file_digest, replacing
from fsl_core.classifier.info import ModelInfo
from fsl_core.classifier.predictions import ACCEPT, DECISION, REVIEW, UNREADABLE, decided_classes
from fsl_core.data.annotations.regions import regions_of
from fsl_core.data.browsing import is_part_of
from fsl_core.data.dataset import Dataset, with_reasons
from fsl_core.data.inference.label_names import MANIFEST
from fsl_core.data.inference.sorted_folders import Manifest
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.files import FilePixels
from fsl_core.data.pixels.images import is_image, suffix_for
from fsl_core.data.pixels.recognising import why_undecoded
from fsl_core.data.sources.source import is_hidden

_LONGEST_NAME = 100  # bytes, so that a class and a file leave room in the 260 characters of a path on Windows
_CONSOLES = ("CONIN$", "CONOUT$")
_ELSEWHERE = Remedy("Sort into a new folder", {"sort_into": None})


@dataclass(frozen=True)
class Sorted:
    """What sorting did."""

    folder: Path
    copies: dict[str, str]
    """An input's id -> its copy's path within the folder."""
    already_there: int
    """How many of the copies an earlier run made."""
    skipped: tuple[tuple[str, str], ...]
    """The inputs without a copy, each with the reason."""
    notices: tuple[Notice, ...]

    @property
    def counts(self) -> dict[str, int]:
        """The number of copies in each sub-folder."""
        return dict(sorted(Counter(path.partition("/")[0] for path in self.copies.values()).items()))

    def __str__(self) -> str:
        earlier = f" {self.already_there:,} of them were there already." if self.already_there else ""
        folders = counted(len(self.counts), "folder")
        return f"{self.folder} has copies of {counted(len(self.copies), 'image')} in {folders}.{earlier}"


def check_sorting(folder: Path, dataset: Dataset, classes: Iterable[str]) -> None:
    """Refuse data without images, and a folder in which a copy would join the data or land elsewhere."""
    if not dataset.has_images:
        remedy = Remedy("Do without the folders", {"sort_into": False})
        raise UserError(f"{dataset.name} holds vectors, so there are no images to sort.", remedy)
    for place in (folder / name for name in (REVIEW, UNREADABLE, *folder_names(classes).values())):
        if place.is_symlink():
            raise UserError(f"{place} is a link, which would lead the copies out of {folder}.", _ELSEWHERE)
        if files := [path for path in (place, *place.parents) if path.exists() and not path.is_dir()]:
            raise UserError(f"{files[0]} is a file, where the copies need a folder.", _ELSEWHERE)
        if is_part_of(place / "copy.png", dataset):
            remedy = Remedy("Sort into a folder outside it", {"sort_into": None})
            raise UserError(f"Copies in {folder} would be read as part of the data.", remedy)


def sort_into(
    folder: Path,
    dataset: Dataset,
    predictions: pd.DataFrame,
    model: ModelInfo,
    progress: Progress = silent,
    checked: Container[str] = (),
) -> Sorted:
    """Copy each accepted image into its class's folder, and the others into `review` and `unreadable`.

    A file is copied byte for byte, and a box is cut out as a PNG. A second run adds only the copies that are missing.
    A manifest in the folder says that the classes are guesses, but for the ids that a person has `checked`.
    """
    accepted, decided = predictions[DECISION] == ACCEPT, decided_classes(model, predictions)
    classes = [*model.classes, *sorted(set(decided[accepted]) - set(model.classes))]
    check_sorting(folder, dataset, classes)
    names = folder_names(classes)
    places = dict(zip(predictions["id"], decided.map(names).where(accepted, predictions[DECISION]), strict=True))
    places = _by_file(places, dataset)
    manifest, copies, skipped = Manifest.of(folder), {}, []
    try:
        target = _Target(folder, [REVIEW, UNREADABLE, *names.values()])
        target.check_earlier_copies(dataset, places)
        try:
            for done, (id_, name) in enumerate(_file_names(places).items()):
                progress("Copying images", done, len(places))
                try:
                    content, suffix = _content(dataset, id_)
                except (OSError, BadImage) as error:
                    skipped.append((id_, getattr(error, "strerror", None) or str(error)))
                else:
                    copies[id_] = target.add(places[id_], name, suffix, content)
        finally:  # the copies of an interrupted run are guesses too
            manifest.save_with(target.written, (path for id_, path in copies.items() if id_ in checked), folder)
    except OSError as error:
        text = f"Cannot write into {folder}: {error.strerror or error}. Sorting again adds the copies that are missing."
        raise UserError(text) from error
    progress("Copying images", len(places), len(places))
    notices = []
    if renamed := [f"'{name}' is in '{safe}'" for name, safe in names.items() if name != safe]:
        notices.append(info("folder-names", f"Some classes' folders have another name: {listing(renamed)}."))
    if skipped:
        notices.append(warning("not-copied", f"{counted(len(skipped), 'input')} got no copy: {with_reasons(skipped)}."))
    return Sorted(folder, copies, len(copies) - len(target.written), tuple(skipped), tuple(notices))


def sort_into_zip(
    path: Path,
    dataset: Dataset,
    predictions: pd.DataFrame,
    model: ModelInfo,
    progress: Progress = silent,
    checked: Container[str] = (),
) -> Sorted:
    """Write the folders of `sort_into` as one archive, for a browser to download."""
    with replacing(path) as scratch, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        result = sort_into(Path(folder), dataset, predictions, model, progress, checked)
        with zipfile.ZipFile(scratch, "w") as archive:
            for copy in (*result.copies.values(), MANIFEST):
                archive.write(Path(folder, copy), copy)
    return Sorted(Path(path.name), result.copies, 0, result.skipped, result.notices)


def folder_names(classes: Iterable[str]) -> dict[str, str]:
    """Each class's folder: a name that every system allows, and that no letter case confuses with another."""
    taken, names = {REVIEW, UNREADABLE}, {}
    for name in sorted(classes, key=lambda name: _safe(name) != name):  # a name that needs no change comes first
        safe = f"{_safe(name)} (class)" if _folded(_safe(name)) in (REVIEW, UNREADABLE) else _safe(name)
        names[name] = _unused(safe, "", taken)
        taken.add(_folded(names[name]))
    return names


class _Target:
    """The sub-folders that copies go into, with the names and the contents that they hold already."""

    def __init__(self, folder: Path, places: Iterable[str]) -> None:
        self.folder = folder
        self.written: dict[str, str] = {}  # path in the folder -> digest
        self._taken: dict[str, set[str]] = defaultdict(set)
        self._earlier: dict[tuple[str, str], list[str]] = defaultdict(list)  # (digest, place) -> names
        for place in places:
            for path in sorted((folder / place).glob("*")):
                self._taken[place].add(_folded(path.name))
                if path.is_file() and not path.is_symlink():
                    self._earlier[file_digest(path), place].append(path.name)

    def check_earlier_copies(self, dataset: Dataset, places: dict[str, str]) -> None:
        """Refuse to put an image into a second class: the earlier copy could not be taken away."""
        digests = {}
        for id_ in places if self._earlier else ():
            try:
                digests[id_] = content_digest(_content(dataset, id_)[0])
            except (OSError, BadImage):
                continue
        wanted = {(digest, places[id_]) for id_, digest in digests.items()}
        misplaced = {digest for digest, place in self._earlier if (digest, place) not in wanted}
        if ids := [id_ for id_, digest in digests.items() if digest in misplaced]:
            raise UserError(
                f"{self.folder} already holds {counted(len(ids), 'image')} of these in another class than now, such as "
                f"{ids[0]}. Nothing was copied, since an image would be in two classes.",
                _ELSEWHERE,
            )

    def add(self, place: str, stem: str, suffix: str, content: bytes) -> str:
        """The path of a file with this content, which is written unless an earlier run wrote it."""
        if earlier := self._earlier.get((content_digest(content), place)):
            return f"{place}/{earlier.pop(earlier.index(stem + suffix) if stem + suffix in earlier else 0)}"
        name = _unused(stem, suffix, self._taken[place])
        self._taken[place].add(_folded(name))
        path = self.folder / place / name
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")  # fails on anything of that name, a link too
        try:
            with file:
                file.write(content)
        except BaseException:
            path.unlink()
            raise
        self.written[f"{place}/{name}"] = content_digest(content)
        return f"{place}/{name}"


def _by_file(places: dict[str, str], dataset: Dataset) -> dict[str, str]:
    """The places, with the files of an image's channels instead of that image."""
    pixels = dataset.images.pixels
    field_of = pixels.source.field_of if isinstance(pixels, FilePixels) else {}
    fields = set(field_of.values())
    whole = {id_: place for id_, place in places.items() if id_ not in fields}
    return whole | {file: places[id_] for file, id_ in field_of.items() if id_ in places}


def _has_suffix(id_: str) -> bool:
    return is_image(id_) or bool(why_undecoded(id_))


def _content(dataset: Dataset, id_: str) -> tuple[bytes, str]:
    """The content and the extension of an input's copy. Raises OSError or BadImage."""
    images, boxes, row = dataset.images, regions_of(dataset), dataset.row_of.get(id_)
    pixels = boxes.photos if boxes else images.pixels
    if isinstance(pixels, FilePixels) and (id_ in pixels.source.stamps or id_ in pixels.source.field_of):
        content = pixels.source.read(id_)
        if row is not None and content_digest(content) != images.contents[row]:
            raise BadImage("changed since it was classified")
        return content, PurePosixPath(id_).suffix if _has_suffix(id_) else suffix_for(content)
    if row is None:
        raise BadImage("there is no file that could be copied")
    file = io.BytesIO()
    images.image(row).save(file, "PNG")
    return file.getvalue(), ".png"


def _file_names(places: dict[str, str]) -> dict[str, str]:
    """Each copy's name, without its extension. Files that share a name in one folder are named by their whole path."""
    paths = {id_: PurePosixPath(id_).with_suffix("") if _has_suffix(id_) else PurePosixPath(id_) for id_ in places}
    uses = Counter((places[id_], _folded(path.name)) for id_, path in paths.items())
    return {
        id_: _safe(path.name if uses[places[id_], _folded(path.name)] == 1 else "_".join(path.parts))
        for id_, path in paths.items()
    }


def _safe(name: str) -> str:
    """One part of a path that is allowed on every system, and is not hidden."""
    from pathvalidate import sanitize_filename

    visible = f"_{name}" if is_hidden(name.strip()) else name
    trimmed = sanitize_filename(visible, "_", max_len=_LONGEST_NAME).strip().rstrip(". ") or "_"
    return sanitize_filename(trimmed, additional_reserved_names=_CONSOLES)  # trimming may leave a reserved name


def _folded(name: str) -> str:
    """The name as a file system sees it that ignores letter case and the spelling of accents."""
    return unicodedata.normalize("NFC", name).upper().casefold()


def _unused(stem: str, suffix: str, taken: Container[str]) -> str:
    name, number = stem + suffix, 1
    while _folded(name) in taken:
        number += 1
        name = f"{stem} ({number}){suffix}"
    return name
