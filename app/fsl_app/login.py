"""The token that lets the owner in: where it is kept, and how it reaches the terminal and the browser."""

import os
import re
import secrets
import sys
import threading
import webbrowser
from html import escape
from pathlib import Path

from filelock import FileLock

from fsl_core.base.errors import UserError
from fsl_core.base.storage import replacing


def owner_token(work_dir: Path) -> str:
    """Read the token of a saved-work folder. One that is missing, damaged or open to other users is replaced."""
    path = work_dir / "token"
    try:
        work_dir.mkdir(parents=True, exist_ok=True)
        with FileLock(work_dir / "token.lock", mode=0o600):
            token = path.read_text("ascii", "replace").strip() if path.exists() and _is_private(path) else ""
            if not re.fullmatch("[0-9a-f]{48}", token):
                token = secrets.token_hex(24)
                _write_private(path, token)
    except OSError as error:
        raise UserError(
            f"Cannot keep the app's token in {work_dir}: {error.strerror or error}. Set FEWSHOT_HOME to a folder of "
            "your own."
        ) from error
    if not _is_private(path):
        print(f"Warning: this disk lets others read {path}. Set FEWSHOT_HOME to a folder on another.", file=sys.stderr)
    return token


def open_browser(address: str, redirect_file: Path) -> None:
    """Open the address through a private file, since every user of the machine can read a command's arguments."""
    link = escape(address)
    page = f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the app</a>'
    _write_private(redirect_file, page)
    threading.Thread(target=webbrowser.open, args=[redirect_file.as_uri()], daemon=True).start()


def _is_private(path: Path) -> bool:
    if sys.platform == "win32":  # a file takes the access list of the user's own folder
        return True
    status = path.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077


def _write_private(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.touch(0o600, exist_ok=False)
        scratch.write_text(text, "utf-8")
