"""The one place where a file's bytes become text."""

import io

import chardet

from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice, warning

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1251", "cp1252", "cp932", "cp949", "gb18030"]


def decode_text(name: str, content: bytes, notices: list[Notice] | None = None) -> str:
    """The file's text, with plain line ends. If its encoding is a guess, a warning is added to `notices`."""
    candidates = None if content.startswith(b"<?xml") else _ENCODINGS  # XML may declare any
    encoding = chardet.detect(content, include_encodings=candidates, max_bytes=len(content) or 1)["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().replace("\0", "")
    except UnicodeError as error:
        raise UserError(f"{name} cannot be read as text ({error}). Save it as UTF-8.") from error
    if notices is not None and not (content.isascii() or encoding.lower().startswith("utf")):
        doubt = f"{name} is not UTF-8 and was read as {encoding}. If its letters look wrong, save it as UTF-8."
        notices.append(warning("guessed-encoding", doubt))
    return text
