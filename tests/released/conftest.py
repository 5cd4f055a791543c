"""What the first release offers. These tests, and the files in `saved`, pass unchanged in every later release."""

import json
import shutil

import pytest

from fsl_core.cli import main
from tests.released.kit import CHECKPOINTS, write_photos


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")
    for name in ("FEWSHOT_PLUGINS", "FEWSHOT_DATA_ROOT"):
        monkeypatch.setenv(name, "")  # so that what a command sets is undone
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture
def library(home):
    """The version 1 checkpoints, in the app's list."""
    shutil.copytree(CHECKPOINTS, home / "work" / "checkpoints")


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture
def fewshot(capsys):
    """Run the command in this process. It returns the JSON answer, the text, or stderr after a mistake."""

    def run(*arguments, exits=0, text=False):
        try:
            code = main([*map(str, arguments), *([] if text else ["--json"])])
        except SystemExit as stopped:
            code = stopped.code
        out, err = capsys.readouterr()
        assert (code or 0) == exits, err
        assert "Traceback" not in err
        return err if exits == 2 else out if text else json.loads(out)

    return run
