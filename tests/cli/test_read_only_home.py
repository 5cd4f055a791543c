"""A home folder that cannot be written in is told about FEWSHOT_HOME, and following that advice is enough."""

import errno
import os
import sys
from pathlib import Path

import pytest

from fsl_core import UserError, open_data
from fsl_core.base.storage import write_bytes
from tests.helpers import settings, write_photos

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="there, HOME does not move the user's folders")
ADVICE = "Set the environment variable FEWSHOT_HOME"
LIBRARIES = ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "HF_HOME")


@pytest.fixture
def model(photos, fewshot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fewshot("fit", photos, "--encoder", "pixels", "--method", "protonet", "--out", "model.safetensors")


@pytest.fixture
def user_home(tmp_path, monkeypatch):
    """The user's home, which does not exist yet, in an environment that moves no folder."""
    for name in ("FEWSHOT_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", *LIBRARIES):
        monkeypatch.setenv(name, "")  # so that what a command sets is undone
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.mark.parametrize(
    "command",
    [
        "encode photos --encoder pixels",
        "assess photos --encoder pixels",
        "compare photos --encoder pixels --methods protonet --episodes 2",
        "find photos --encoder pixels --like cat/cat00.png",
        "fit photos --encoder pixels --method protonet --out new.safetensors",
        "evaluate model.safetensors others --group none",
    ],
)
def test_a_command_names_the_variable_and_then_works(command, model, user_home, fewshot, tmp_path, monkeypatch):
    write_photos(tmp_path / "others", each=4, noise=60)
    user_home.touch()  # not even root can write below a file
    assert ADVICE in fewshot(*command.split(), fails=2)
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "elsewhere"))
    assert fewshot(*command.split())


def test_python_is_told_too(user_home):
    user_home.touch()
    with pytest.raises(UserError, match=ADVICE):
        open_data("demo")


@pytest.mark.parametrize("folder", ["cache_dir", "work_dir"])
@pytest.mark.parametrize("refusal", [errno.EACCES, errno.EROFS])
def test_a_refusal_to_make_a_parent_is_explained(user_home, folder, refusal):
    user_home.mkdir()
    parent = getattr(settings(), folder).parent
    with pytest.raises(UserError, match=ADVICE), settings().writing():
        raise OSError(refusal, os.strerror(refusal), str(parent))


def test_an_output_that_cannot_be_written_is_not_blamed_on_the_home(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Choose another place"), settings().writing():
        write_bytes(tmp_path / "file" / "out.csv", b"")


@pytest.mark.parametrize("folder", ["cache", "work"])
def test_either_folder_fails_the_check(home, folder):
    settings().check_writable()
    home.mkdir()
    (home / folder).touch()
    with pytest.raises(UserError, match=f"{folder}. {ADVICE}"):
        settings().check_writable()


def test_the_libraries_caches_follow_only_from_a_read_only_home(user_home, home, monkeypatch):
    monkeypatch.setenv("FEWSHOT_HOME", str(home))
    settings()
    assert os.environ.keys().isdisjoint(LIBRARIES)
    user_home.touch()
    settings()
    assert {Path(os.environ[name]).parent for name in LIBRARIES} == {home / "cache"}


def test_weights_in_a_read_only_home_stay_in_use(user_home, home, monkeypatch):
    (user_home / ".cache" / "huggingface").mkdir(parents=True)
    monkeypatch.setenv("FEWSHOT_HOME", str(home))
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    settings()
    assert "NUMBA_CACHE_DIR" in os.environ and "HF_HOME" not in os.environ
