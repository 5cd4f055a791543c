"""The program that runs an exported file: it decodes the kinds of image that its model was fitted on."""

import json
import re
from itertools import product
from pathlib import Path, PurePosixPath

import jinja2

from fsl_core.classifier.info import ModelInfo

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_READERS = ("scientific", "dicom", "channels", "boxes")
_TIFF, _DICOM = {".tif", ".tiff", ".btf", ".tf8"}, {".dcm", ".dicom", ".dic", ".ima"}


def sample_name(onnx_name: str) -> str:
    """The name of the program that lies beside the ONNX file `onnx_name`."""
    return f"classify_{_plain_stem(onnx_name)}.py"


def sample_program(info: ModelInfo, onnx_name: str) -> str:
    """The program's text. Every number that it needs is in the file's metadata."""
    reading = info.reading
    suffixes = {PurePosixPath(id_.partition("#")[0]).suffix.lower() for id_ in info.support}
    is_measured = bool(reading.intensity or reading.bands) and not reading.includes_8_bits
    scientific = (is_measured or bool(suffixes & _TIFF)) and not reading.version_1
    return _rendered(
        onnx_name, scientific, bool(suffixes & _DICOM), bool(reading.channels), reading.context is not None
    )


def may_replace(path: Path, onnx_name: str) -> bool:
    """Whether nothing would be lost at `path`: there is no file, or some model's program that nobody has edited."""
    programs = (_rendered(onnx_name, *readers).encode() for readers in product((False, True), repeat=len(_READERS)))
    return not path.exists() or (path.is_file() and path.read_bytes() in programs)


def _rendered(onnx_name: str, *readers: bool) -> str:
    # The user's name for the file reaches the code only as a quoted string, and the docstring only as a plain word.
    names = {"file": json.dumps(onnx_name, ensure_ascii=False), "stem": _plain_stem(onnx_name)}
    chosen = dict(zip(_READERS, readers, strict=True))
    return _TEMPLATES.get_template("sample.py.jinja").render(**names, **chosen, program=sample_name(onnx_name))


def _plain_stem(name: str) -> str:
    return re.sub(r"[^\w-]", "_", Path(name).stem)
