import ast
import re
import subprocess
import sys
import tomllib
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path

import pytest

import fsl_core

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "workspace",
    "reports",
    "figures",
    "studies",
    "training",
    "classifier",
    "validation",
    "methods",
    "geometry",
    "encoders",
    "data",
    "specs",
    "base",
]


def module_name(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(part for part in parts[parts[0] == "app" :] if part != "__init__")


MODULES = {module_name(path): path for folder in ("fsl_core", "app") for path in (ROOT / folder).rglob("*.py")}


def imported_names(source, package):
    """The dotted names that a module imports anywhere: also in functions, for typing, and by `import_module`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from names_imported_by(node.args[0], tree, package)


def names_imported_by(argument, tree, package):
    """A computed name stands for every module in the packages that its file mentions."""
    if isinstance(argument, ast.Constant):
        return [resolve_name(argument.value, package)]
    texts = [str(node.value).rstrip(".") for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    packages = [text for text in texts if "." in text and text in MODULES]
    packages += [package] if "__package__" in ast.unparse(argument) else []
    assert packages, f"which modules can {ast.unparse(argument)} be, in {package}?"
    return [name for name in MODULES if name.startswith(tuple(f"{parent}." for parent in packages))]


@cache
def imports(path):
    package = module_name(path.with_name("__init__.py"))
    return [name.split(".") for name in imported_names(path.read_bytes(), package)]


def imported_modules(path):
    """The modules of this project that a file imports."""
    longest = (max(filter(MODULES.get, accumulate(name, "{}.{}".format)), default="") for name in imports(path))
    return set(longest) - {"", module_name(path)}


def test_imports_run_down_the_layers():
    wrong = []
    for path in set((ROOT / "fsl_core").rglob("*.py")) - {ROOT / "fsl_core/__init__.py"}:
        layer = path.relative_to(ROOT).parts[1]
        assert layer in LAYERS, path
        for top, *rest in imports(path):
            is_above = top == "fsl_core" and (not rest or rest[0] not in LAYERS[LAYERS.index(layer) :])
            if is_above or top == "streamlit" or (top == "fsl_app" and layer != "cli"):
                wrong.append((str(path), top, *rest))
    assert wrong == []


def test_no_modules_import_each_other():
    TopologicalSorter({name: imported_modules(path) for name, path in MODULES.items()}).prepare()


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    from fsl_core.cli import app",
        "if TYPE_CHECKING:\n    import fsl_core.cli.app",
        "from ..cli import app",
        "importlib.import_module('fsl_core.cli.app')",
        "import_module(f'fsl_core.cli.{name}')",
    ],
)
def test_a_hidden_import_is_seen(source):
    assert "fsl_core.cli.app" in imported_names(source, "fsl_core.base")


def test_packages_are_few_and_small():
    assert {path.parent.name for path in (ROOT / "fsl_core").glob("*/__init__.py")} == set(LAYERS)
    assert len(LAYERS) <= 14
    folders = {path.parent for path in MODULES.values()} - {ROOT / "fsl_core/methods"}
    assert [folder for folder in folders if sum(path.is_file() for path in folder.iterdir()) > 20] == []


def loaded_by(code):
    """The modules that a new process has after this code."""
    program = f"import sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    )


def test_specs_import_no_torch():
    loaded = loaded_by("\n".join(f"import {name}" for name in MODULES if name.startswith("fsl_core.specs.")))
    assert "torch" not in loaded
    assert {name.split(".")[1] for name in loaded if name.startswith("fsl_core.")} == {"specs", "base"}


@pytest.mark.long
def test_a_kind_of_request_is_loaded_only_when_it_is_used():
    loaded = loaded_by("import fsl_core.workspace.worker as worker; worker.kind_named('encode')")
    assert {name for name in loaded if name.startswith("fsl_core.reports.kinds.")} == {"fsl_core.reports.kinds.encode"}
    assert not [name for name in loaded if name.startswith(("fsl_core.studies", "fsl_core.training"))]


def test_the_app_imports_no_numerical_library_but_numpy():
    used = {".".join(name[:2]) for path in (ROOT / "app").rglob("*.py") for name in imports(path)}
    assert not [name for name in used if name.startswith(("torch", "scipy", "sklearn", "umap", "fsl_core.cli"))]


def test_figures_draws_and_runs_nothing():
    running = ("run_", "embed", "open_data", "compare", "diagnose", "project", "fit_", "write_bytes")
    names = [name for path in (ROOT / "fsl_core/figures").glob("*.py") for name in imports(path)]
    assert [name for name in names if name[0] == "fsl_core" and name[-1].startswith(running)] == []


def test_only_the_settings_read_the_environment():
    reading = {
        path.name
        for path in [*(ROOT / "fsl_core").rglob("*.py"), *(ROOT / "app").rglob("*.py")]
        if re.search(r"\bgetenv\b|\bos\.environ\b(?!\.(copy|setdefault)\()", path.read_text(encoding="utf-8"))
    }
    assert reading == {"settings.py"}


@pytest.mark.long
def test_the_numerical_core_needs_no_drawing_library():
    loaded = loaded_by("from fsl_core import *; import fsl_core.training.train")
    assert not loaded & {"plotly", "streamlit", "matplotlib", "umap"}


def test_every_public_name_is_documented():
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in fsl_core.__all__ if f"`{name}" not in manual or not getattr(fsl_core, name).__doc__] == []


def test_streamlit_run_is_local_and_silent():
    config = tomllib.loads((ROOT / "app/.streamlit/config.toml").read_text())
    assert (config["server"]["address"], config["browser"]["gatherUsageStats"]) == ("127.0.0.1", False)
