"""Recognise the reports and tables that this program wrote among the data, which are no part of it."""

import re
from contextlib import suppress
from pathlib import PurePosixPath

import msgspec

from fsl_core.base.errors import UserError
from fsl_core.data.sources.source import Source
from fsl_core.data.text import decode_text

_RECORD = "record.json"
_EXPORTED_LABELS = re.compile(r"labels( ?\(\d+\)|-\d+)?\.csv")  # a browser numbers a second download


class _Record(msgspec.Struct):
    format: str = ""
    files: dict[str, str] | None = None


def report_files(source: Source) -> set[str]:
    """Each run record, with the page, the figures and the tables beside it."""
    found: set[str] = set()
    for id_ in [id_ for id_ in source.stamps if id_.endswith(_RECORD) and id_.rpartition("/")[2] == _RECORD]:
        folder = id_.removesuffix(_RECORD)
        with suppress(OSError, msgspec.DecodeError):
            record = msgspec.json.decode(source.read(id_), type=_Record)
            if record.format == "fewshot-record":
                listed = [folder + name for name in record.files or ("report.html",)]
                found |= {id_, *listed, *_figures_and_tables(source, folder)}
    return found & source.stamps.keys()


def _figures_and_tables(source: Source, folder: str) -> set[str]:
    """A report's figures, known by their PDF, and its tables, known by their .tex. A class may be called `figures`."""
    marks = re.compile(re.escape(folder) + r"(figures/[^/]+\.pdf|tables/[^/]+\.tex)")
    stems = {id_.rpartition(".")[0] for id_ in source.stamps if marks.fullmatch(id_)}
    return {f"{stem}.{suffix}" for stem in stems for suffix in ("png", "svg", "pdf", "csv", "md", "tex")}


def is_own_output(name: str, content: bytes) -> bool:
    """Whether a CSV may be this program's predictions or exported labels, which are read only when asked for."""
    try:
        header = decode_text(name, content).partition("\n")[0].strip().split(",")
    except UserError:
        return False
    exported = _EXPORTED_LABELS.fullmatch(PurePosixPath(name).name) and header[0] in ("file_name", "image_path")
    return bool(exported) or "prediction" in header or "model_prediction" in header
