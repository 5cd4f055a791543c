import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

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


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def test_imports_run_down_the_layers():
    wrong = []
    for path in set((ROOT / "fsl_core").rglob("*.py")) - {ROOT / "fsl_core/__init__.py"}:
        layer = path.relative_to(ROOT).parts[1]
        above = LAYERS[: LAYERS.index(layer)] if layer in LAYERS else LAYERS
        for top, *rest in imports(path):
            if top == "streamlit" or (top == "fsl_app" and layer != "cli") or (top == "fsl_core" and rest[0] in above):
                wrong.append((str(path), top, *rest))
    assert wrong == []
    assert {path.parent.name for path in (ROOT / "fsl_core").glob("*/__init__.py")} == set(LAYERS)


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


def test_the_numerical_core_needs_no_drawing_library():
    code = (
        "import sys; from fsl_core import *; import fsl_core.training.train; print({'plotly', 'streamlit', "
        "'matplotlib', 'umap'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_every_public_name_is_documented():
    manual = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in fsl_core.__all__ if f"`{name}" not in manual or not getattr(fsl_core, name).__doc__] == []


def test_streamlit_run_is_local_and_silent():
    config = tomllib.loads((ROOT / "app/.streamlit/config.toml").read_text())
    assert (config["server"]["address"], config["browser"]["gatherUsageStats"]) == ("127.0.0.1", False)
