"""Read a file that describes classes in a few words each."""

import csv
import io
import re
from pathlib import Path

import yaml

from fsl_core.base.errors import UserError, first_line
from fsl_core.data.tables.label_file import LabelFile, Matcher
from fsl_core.data.tables.sheets import read_sheets
from fsl_core.data.text import DAMAGE

_MOST_BYTES = 2**20
_SEPARATOR = re.compile(r'(?:"[^"]*"|[^"\t,;:=\n])*([\t,;:=])')  # the first one outside quotation marks
_SEPARATOR_LINE = re.compile(r"^sep=.\s*\n")  # by which a file tells Excel its separator
_CLASS_HEADINGS = {"class", "classes", "class name", "class_name", "category"}
_WORDS_HEADING = re.compile(r"(\w+[ _])?descriptions?|text|words|prompt|caption|appearance|.*looks? like")
_FORM = "Give one line for each class, as in: glass, a clear or green bottle"


def read_descriptions(path: Path) -> dict[str, str]:
    """Class -> description, from a mapping in JSON or YAML, or else from rows of a class and words."""
    if not path.is_file():
        raise UserError(f"There is no file of descriptions at {path}. Check the path.")
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path.name} is too large to be descriptions. {_FORM}.")
    file = LabelFile(path.name, path.read_bytes(), Matcher(()))
    try:
        pairs = _of_mapping(file.text) if file.suffix in (".json", ".yaml", ".yml") else _of_rows(file)
    except (*DAMAGE, yaml.YAMLError, csv.Error) as error:
        raise UserError(f"{path.name} cannot be read as descriptions ({first_line(error)}). {_FORM}.") from error
    described: dict[str, str] = {}
    for name, words in pairs:
        described[name] = ", ".join(filter(None, [described.get(name), words.strip()]))
    return described


def _of_mapping(text: str) -> list[tuple[str, str]]:
    """JSON is YAML too, but for its tabs. The base loader keeps a class such as `no` or `01` as it is written."""
    body = yaml.load(text.replace("\t", " "), yaml.BaseLoader)
    if not isinstance(body, dict):
        raise ValueError("it does not map classes to words")
    return [(name, words if isinstance(words, str) else ", ".join(words)) for name, words in body.items()]


def _of_rows(file: LabelFile) -> list[tuple[str, str]]:
    """The rows of a workbook's first sheet or of a text, without a heading."""
    if file.suffix == ".xlsx":
        rows, separator = list(map(list, zip(*read_sheets(file)[0].columns.values(), strict=True))), ","
    else:
        text = _SEPARATOR_LINE.sub("", file.text.strip())
        if not (found := _SEPARATOR.match(text)):
            raise ValueError("its first line has no separator")
        rows, separator = list(csv.reader(io.StringIO(text), delimiter=found[1], skipinitialspace=True)), found[1]
    pairs = [(row[0].strip(), f"{separator} ".join(filter(None, row[1:]))) for row in rows if any(row)]
    if not any(words for _, words in pairs):
        raise ValueError("no class has words beside it")
    name, words = (cell.strip().casefold() for cell in pairs[0])
    return pairs[1:] if name in _CLASS_HEADINGS or _WORDS_HEADING.fullmatch(words) else pairs
