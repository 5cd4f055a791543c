"""The one place where a file's bytes become text."""

import io
import re

import msgspec

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Notice, warning

DAMAGE = (OSError, ValueError, SyntaxError, LookupError, TypeError, RecursionError, msgspec.DecodeError)
"""What reading raises for a file that is cut short, malformed, of another shape or nested too deeply."""
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251", "cp1252", "cp932", "cp949", "gb18030"]
_WORD = re.compile(r"""[^ \t\n,;:"'<>\[\]{}]{1,30}""")


def damage_in(error: Exception) -> str:
    """The reason under which an annotation file is listed as skipped."""
    cause = "nested too deeply" if isinstance(error, RecursionError) else " ".join(str(error).split())
    return f"a damaged annotation file ({cause[:200]})"


def decode_text(name: str, content: bytes, notices: list[Notice] | None = None) -> str:
    """The file's text, with plain line ends. If its encoding is a guess, a warning is added to `notices`.

    A few words fit several encodings alike, so the warning quotes them as they were read, for the user to judge.
    """

    import chardet

    candidates = None if content.startswith(b"<?xml") else _ENCODINGS  # XML may declare any
    encoding = chardet.detect(content, include_encodings=candidates, max_bytes=len(content) or 1)["encoding"] or "utf-8"
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().replace("\0", "")
    except (UnicodeError, LookupError) as error:
        raise UserError(f"{name} cannot be read as text ({error}). Save it as UTF-8.") from error
    if notices is not None and not (content.isascii() or encoding.lower().startswith("utf")):
        guessed = dict.fromkeys(f"'{word[0]}'" for word in _WORD.finditer(text) if not word[0].isascii())
        doubt = (
            f"{name} is not UTF-8, so its encoding is a guess. As {encoding}, it has {listing(guessed, 3)}. "
            "If that is not what it should say, save it as UTF-8."
        )
        notices.append(warning("guessed-encoding", doubt))
    return text
