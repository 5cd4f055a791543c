"""Read a file that describes classes in a few words each."""

import csv
import io
import re
from pathlib import Path

import yaml

from fsl_core.base.errors import UserError, first_line
from fsl_core.data.text import DAMAGE, decode_text

_MOST_BYTES = 2**20
_SEPARATOR = re.compile(r'(?:"[^"]*"|[^"\t,;:=\n])*([\t,;:=])')  # the first one outside quotation marks
_HEADINGS = {"description", "descriptions", "text", "words", "prompt"}
_FORM = "Give one line for each class, as in: glass, a clear or green bottle"


def read_descriptions(path: Path) -> dict[str, str]:
    """Class -> description, from a mapping in JSON or YAML, or else from lines of a class, a separator and words."""
    if not path.is_file():
        raise UserError(f"There is no file of descriptions at {path}. Check the path.")
    if path.stat().st_size > _MOST_BYTES:
        raise UserError(f"{path.name} is too large to be descriptions. {_FORM}.")
    text = decode_text(path.name, path.read_bytes()).strip()
    try:
        pairs = _of_mapping(text) if path.suffix.lower() in (".json", ".yaml", ".yml") else _of_lines(text)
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


def _of_lines(text: str) -> list[tuple[str, str]]:
    if not (found := _SEPARATOR.match(text)):
        raise ValueError("its first line has no separator")
    rows = [row for row in csv.reader(io.StringIO(text), delimiter=found[1], skipinitialspace=True) if any(row)]
    pairs = [(name.strip(), f"{found[1]} ".join(filter(None, words))) for name, *words in rows]
    return pairs[1:] if pairs and pairs[0][1].strip().casefold() in _HEADINGS else pairs
