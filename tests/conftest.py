import gc
import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from fsl_core.base.errors import Offline
from fsl_core.base.settings import Settings

if find_spec("hypothesis"):  # `make gpu` runs without it
    from hypothesis import HealthCheck, settings

    quick = {"derandomize": True, "max_examples": 40, "deadline": None, "database": None}
    settings.register_profile("quick", suppress_health_check=list(HealthCheck), **quick)
    settings.load_profile("quick")

# With torch loaded, Python's usual threshold spends a twentieth of the time looking for cycles.
gc.set_threshold(50_000)

# Long files go first, so that parallel workers end together. None in FIRST needs UMAP, which may still be compiling.
FIRST = ("test_references.py", "training/", "app/", "released/test_commands.py", "classifier/", "test_ranks.py")
THEN = ("browser/", "released/", "workspace/", "figures/", "diagnostics/")


def pytest_collection_modifyitems(items):
    def place(item):
        path = item.nodeid.removeprefix("tests/")
        return next((number for number, start in enumerate(FIRST + THEN) if path.startswith(start)), len(FIRST + THEN))

    items.sort(key=place)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWSHOT_HOME", str(tmp_path / "home"))
    for name in ("FEWSHOT_PLUGINS", "FEWSHOT_DATA_ROOT", "FEWSHOT_PRECISION"):
        monkeypatch.setenv(name, "")  # so that what a test sets is undone
        monkeypatch.delenv(name)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def lasting_home(tmp_path_factory):
    """For tests that encode real images, so that each is encoded once."""
    return tmp_path_factory.mktemp("lasting-home")


@pytest.fixture
def real(lasting_home, monkeypatch):
    if not os.environ.get("FEWSHOT_TEST_DATA"):
        pytest.skip("FEWSHOT_TEST_DATA does not name a folder of real image sets")
    monkeypatch.setenv("FEWSHOT_HOME", str(lasting_home))
    return Path(os.environ["FEWSHOT_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def pretrained():
    from fsl_core.encoders.names import load_encoder

    def load(name):
        try:
            return load_encoder(name, Settings.from_environment())
        except Offline:
            pytest.skip(f"the weights of {name} are not cached, and there is no network")

    return load


@pytest.fixture
def tiny_encoders(monkeypatch):
    """In this process, the named encoders are the stand-ins of tests/colours.py."""
    from fsl_core.encoders import hub, names
    from tests.colours import stand_in

    tiny, named = {name: stand_in(name) for name in hub.ALIASES}, names._named
    monkeypatch.setattr(names, "_named", lambda name: tiny.get(name) or named(name))
    monkeypatch.setenv("FEWSHOT_PRECISION", "float32")


@pytest.fixture
def photos(tmp_path):
    from tests.helpers import write_photos

    return write_photos(tmp_path / "photos")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Eight classes of images, a briefly trained Conv-4, and each kind of checkpoint for it."""
    from fsl_core import open_data
    from fsl_core.specs.request import TrainingSpec
    from fsl_core.training.train import Training
    from tests.helpers import write_photos

    folder = tmp_path_factory.mktemp("trained")
    paths = {"data": str(write_photos(folder / "photos", classes="abcdefgh", each=14))}
    quick = {"steps": 6, "validations": 1, "validation_episodes": 10}
    extras = {
        "encoder": {"size": 48, "ways": 3},
        "tfh": {"width": 8, "condition": 8},
        "vfh": {"width": 8, "condition": 8},
        "membership": {"shots": 6, "queries": 3},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWSHOT_HOME", str(folder / "home"))
        for kind, extra in extras.items():
            paths[kind] = str(folder / f"{kind}.safetensors")
            encoder = None if kind == "encoder" else paths["encoder"]
            spec = TrainingSpec(kind, paths[kind], changes=quick | extra, encoder=encoder)
            Training(open_data(paths["data"]), spec, Settings.from_environment("cpu")).run()
    return paths


@pytest.fixture
def fewshot(capsys):
    """Run the command in this process. It returns the JSON answer, or stderr if it should fail."""
    from fsl_core.cli import main

    def run(*arguments, fails=0, text=False):
        with pytest.raises(SystemExit) as stopped:
            main([*map(str, arguments), *([] if text else ["--json"])])
        out, err = capsys.readouterr()
        assert stopped.value.code == fails, err
        assert "Traceback" not in err
        return err if fails == 2 else out if text else json.loads(out)

    return run
