"""What a column's heading says about it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

# The columns of this program's predictions, which are read back as labels.
ANSWER_COLUMNS = ("prediction", "model_prediction", "verdict", "defect_kind")
DETAIL_COLUMNS = (
    *("confidence", "model_confidence", "certainty", "decision", "reason", "unknown", "unlike", "unlikeness"),
    *("nearest_support", "nearest_support_2", "nearest_support_3", "stranger_group", "defect_score"),
)
PROBABILITY = "p_"
"""With a class's name after it."""

_FILE = re.compile(r"(file|image|img|photo)?[ _-]?(name|path|file|id)?", re.IGNORECASE)
_FILE_WORD = re.compile(r"\b(file|image|img|photo|pic|picture|frame|path|url|f)(s|name|path|id)?\b")
_COUNTER = re.compile(
    r"(unnamed \d+|(row|line|s|sl|sr|serial)? ?(index|idx|n|no|nr|num|number)?|(row|annotation|task) id)"
)
_CLASS = re.compile(r"\b(label|class|category|species|breed|target|diagnosis|scientific name)\b")
_BOOKKEEPING = re.compile(
    r"\b(annotator|annotators|labell?er|reviewer|rater|worker|user|username|author|email|operator"
    r"|date|time|datetime|timestamp|created|updated|modified|id|uuid|index|unnamed|url|path|filename|md5|hash)\b"
    r"|\bby$|^(split|subset|fold|k ?fold|set|usage|notes?|comments?|width|height|agreement|confidence|row|no|nr|file"
    r"|file name|folder|root folder|delete flag|image (quality|views)|utc offset|model (prediction|confidence))$"
    r"|^original (width|height)$"
)
_CIRCUMSTANCE = re.compile(
    r"\b(laterality|side|view|projection|position|orientation|modality|age|sex|gender|site|location|hospital|institution"
    r"|centre|center|camera|scanner|machine|device|manufacturer|batch|plate|well|session|year|month|latitude|longitude)\b"
)
_MOMENT = re.compile(r"\d{4}[-/:]\d\d[-/:]\d\d([ T].*)?|\d\d?[./-]\d\d?[./-]\d{4}( .*)?|\d\d?:\d\d:\d\d")
_PART = re.compile(r".*(images?|imgs?|data|train|test)[ _-]?(part|batch|shard)?[ _-]?\d+(/\w+)?", re.IGNORECASE)
_IMAGE = re.compile(r"image|img|photo|picture|jpe?g|png|webp|bytes|content|data", re.IGNORECASE)
_MASK = re.compile(r"mask|seg|annot|label|depth", re.IGNORECASE)
_VECTOR = re.compile(r"emb|vec|feat|repr|latent", re.IGNORECASE)
_GEOMETRY = re.compile(r"box|point|polygon|coord|landmark|area|size|seg", re.IGNORECASE)


def words(name: str) -> list[str]:
    """The words and numbers in a name, in lower case, however they are joined: trainSet_2 is train, set and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_files(heading: str) -> bool:
    """Whether a column of file names is often called so."""
    return bool(heading and _FILE.fullmatch(heading))


def file_likeness(heading: str) -> int:
    """2 if a heading speaks of files or images, 1 if of names or ids, and otherwise 0."""
    spaced = " ".join(words(heading))
    return 2 if _FILE_WORD.search(spaced) else int(bool(re.search(r"\b(name|id)\b", spaced)))


def lacks_first_heading(header: Sequence[str], files: int) -> bool:
    """Whether a header one cell short skips the first column, as R's does. The files are at position `files`."""
    headings = ["", *header, ""]
    return files <= len(header) and file_likeness(headings[files]) >= file_likeness(headings[files + 1])


def counts_rows(heading: str) -> bool:
    """Whether a column of row numbers is often called so. No heading is pandas' name for one."""
    return bool(_COUNTER.fullmatch(" ".join(words(heading))))


def names_classes(heading: str) -> bool:
    """Whether a column of classes is often called so."""
    return bool(_CLASS.search(" ".join(words(heading))))


def names_circumstance(heading: str) -> bool:
    """Whether a column says how, where or of whom an image was taken, which is seldom the task."""
    return bool(_CIRCUMSTANCE.search(" ".join(words(heading)))) and not names_classes(heading)


def names_images(heading: str) -> bool:
    """Whether a column that holds the images themselves is often called so."""
    return bool(_IMAGE.search(heading))


def names_vectors(heading: str) -> bool:
    """Whether a column of embeddings is often called so."""
    return bool(_VECTOR.search(heading))


def could_be_vectors(heading: str) -> bool:
    """Whether a column of lists of numbers is not named as boxes or points are."""
    return names_vectors(heading) or not _GEOMETRY.search(heading)


def likeliest_images(headings: Iterable[str]) -> str:
    """The column of images whose name least suggests masks."""
    return min(headings, key=lambda heading: (bool(_MASK.search(heading)), not names_images(heading)))


def longest_run(headings: Iterable[str]) -> list[str]:
    """The most headings that differ only in a last number, such as dim_0, dim_1 and so on."""
    runs = defaultdict(list)
    for heading in headings:
        if heading[-1:].isdigit():
            runs[heading.rstrip("0123456789")].append(heading)
    return max(runs.values(), key=len, default=[])


def are_parts(folders: Iterable[str]) -> bool:
    """Whether the folders are the numbered parts of a download, as images_001 or HAM10000_images_part_2 are."""
    return all(map(_PART.fullmatch, folders))


def is_bookkeeping(heading: str, example: str = "") -> bool:
    """Whether a column says who, when or where in the files, and not what an image shows. `example` is a cell."""
    spaced = " ".join(words(heading))
    if _CLASS.search(spaced) and (spaced.endswith((" id", " index")) or not _BOOKKEEPING.search(spaced)):
        return False
    return bool(_BOOKKEEPING.search(spaced) or _MOMENT.fullmatch(example))
