"""What a file's name, or a glance at it, says about whether it holds labels."""

import mimetypes
import re
from pathlib import Path, PurePosixPath

from fsl_core.base.errors import UserError
from fsl_core.data.headings import words
from fsl_core.data.pixels import images
from fsl_core.data.split_names import split_in
from fsl_core.data.tables import label_files, sheets
from fsl_core.data.tables.label_file import Matcher
from fsl_core.data.tables.sidecars import LABEL_FOLDER
from fsl_core.data.text import decode_text

MANIFEST = "fewshot-sorted.json"
"""The file in which a sorted folder says which of its classes are a model's guesses."""
_LABEL_WORD = re.compile(r"label|class|annotation|export|truth|timelapse|metadata|^project \d+ at|\b(list|identity)\b")
_RESULT_WORD = re.compile(r"predict|submission|result|score")
_EXPORTED_LABELS = re.compile(r"labels( ?\(\d+\)|-\d+)?\.csv")  # a browser numbers a second download
_EXTENSIONS = "|".join(
    suffix[1:] for suffix in sorted(images.SUFFIXES) if len(suffix) > 3
)  # shorter ones occur by chance
_IMAGE_NAME = re.compile(rf"[^\s*]\.({_EXTENSIONS})\b".encode(), re.IGNORECASE)
_UNREAD_SHEETS = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".csv.gz", ".tsv.gz", ".jsonl.gz")
_STORES = (".mat", ".pkl", ".pickle", ".rds", ".sqlite", ".db", ".feather")
_OF_PROGRAMS = (".py", ".ipynb", ".sh", ".r", ".m", ".md", ".html", ".log", ".cache", ".names", ".pbtxt")
_OF_MODELS = (".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".h5", ".npz", ".tfrecord", ".rec", ".bin", ".idx")
_DOCUMENTS = (".pdf", ".doc", ".docx", ".ppt", ".pptx", ".rtf", ".odt", ".zip", ".tar", ".7z", ".rar", ".npy")
_NO_LABELS = re.compile(r"^licen[cs]e(\.txt)?$|checksums?\b|(md5|sha\d+)(sums?(\.txt)?)?$|\.sfv$", re.IGNORECASE)
_MEDIA = ("image/", "video/", "audio/", "font/")
_WORD = re.compile(r"[^\s,;|:\"'<>\[\]{}]+")
_GLANCE = 2**14  # bytes


def may_be_table(name: str) -> bool:
    """Whether a file is worth a look: any but one whose extension says that it is something else."""
    path = PurePosixPath(name)
    suffix = path.suffix.lower()
    if _NO_LABELS.search(path.name) or path.name == MANIFEST:
        return False
    if suffix in label_files.SUFFIXES or is_sheet(name):
        return True
    if suffix in _STORES:
        return bool(re.search("label|annotation|truth", path.stem.lower()))
    kind, compression = mimetypes.guess_type(f"file{suffix}")
    return not (compression or suffix in _OF_PROGRAMS + _OF_MODELS + _DOCUMENTS or (kind or "").startswith(_MEDIA))


def is_sheet(name: str) -> bool:
    """Whether a file's extension says that it is a table, even of a kind that is not read."""
    return name.lower().endswith(sheets.SUFFIXES + _UNREAD_SHEETS)


def is_likely_label_file(name: str) -> bool:
    """Whether a file of this name may be read as labels without being asked for."""
    is_structured = name.lower().endswith((".json", ".xml")) and not name.endswith(MANIFEST)
    return is_structured or (may_be_table(name) and is_named_for_labels(name))


def is_named_for_labels(name: str) -> bool:
    """Whether a file is called labels.csv, train.txt or the like, or is a sheet in a folder of labels."""
    path = PurePosixPath(name)
    in_folder = path.suffix.lower() in sheets.SUFFIXES and LABEL_FOLDER.fullmatch(f"{path.parent.name}/")
    return bool(_LABEL_WORD.search(_spaced(name)) or split_in(path.stem) or in_folder) and not is_result(name)


def mentions_images(content: bytes) -> bool:
    """Whether text in any encoding holds what looks like the name of an image."""
    return bool(_IMAGE_NAME.search(content.replace(b"\0", b"")))


def lists_images(content: bytes, matcher: Matcher) -> bool:
    """Whether the start of a text names several of the images, perhaps without their extensions."""
    found = set(_WORD.findall(content[:_GLANCE].replace(b"\0", b"").decode(errors="ignore")))
    return sum(not word.isdigit() and matcher.knows_name(word) for word in found) > 2


def is_result(name: str) -> bool:
    """Whether a file is named for a model's answers."""
    return bool(_RESULT_WORD.search(_spaced(name)))


def is_metadata(id_: str) -> bool:
    """Whether a file is a table called `metadata`, which is always read."""
    stem, _, suffix = id_.rpartition("/")[2].lower().rpartition(".")
    return stem == "metadata" and f".{suffix}" in sheets.SUFFIXES


def holds_or_hides_labels(path: Path) -> bool:
    """Whether writing a table of results here would replace a label file, or be taken for one."""
    if is_metadata(path.name) or path.name.lower().endswith("_classes.csv"):
        return True
    return is_likely_label_file(path.name) and path.is_file() and not is_program_output(path.name, path.read_bytes())


def is_program_output(name: str, content: bytes) -> bool:
    """Whether a CSV may be this program's predictions or exported labels, which are read only when asked for."""
    try:
        header = decode_text(name, content).partition("\n")[0].strip().split(",")
    except UserError:
        return False
    exported = _EXPORTED_LABELS.fullmatch(PurePosixPath(name).name) and header[0] in ("file_name", "image_path")
    return bool(exported) or "prediction" in header or "model_prediction" in header


def _spaced(name: str) -> str:
    return " ".join(words(PurePosixPath(name).stem))
