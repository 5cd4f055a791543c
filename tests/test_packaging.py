"""What is declared, and what users are told to install."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from fsl_core.base import errors

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
OWN = {"fsl_core", "fsl_app", "tests", "benchmarks"}
OF_THE_CALLER = {"IPython", "datasets"}  # imported only in a notebook, and for an object of that library
BY_OUR_NAME = re.compile(rb"""(install|add|uvx)( +-\S+)* +["']?fewshot[-_]explorer(?![\w/-]|(\[[\w,]+\])? ?@)""")


def distribution(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_packages(folder):
    names = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - OWN - sys.stdlib_module_names


def test_every_imported_package_is_declared():
    required = (ROOT / "requirements.txt").read_text("utf-8").splitlines() + EXTRAS["onnx"]
    providers = packages_distributions()
    for folder, extra in {"fsl_core": [], "app": [], "tests": EXTRAS["dev"]}.items():
        declared = set(map(distribution, required + extra))
        undeclared = [
            name
            for name in imported_packages(folder) - OF_THE_CALLER
            if declared.isdisjoint(map(distribution, providers.get(name, [name])))
        ]
        assert undeclared == [], folder


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_nothing_says_to_install_this_package_by_a_name_that_pypi_lacks():
    assert BY_OUR_NAME.search(b"pip install -U " + b'"fewshot-explorer[onnx]"')
    assert not BY_OUR_NAME.search(b'pip install "fewshot-explorer[onnx] @ git+https://example.org/repository"')
    listed = subprocess.check_output(["git", "grep", "-Ilz", "fewshot.explorer"], cwd=ROOT, encoding="utf-8")
    names = listed.strip("\0").split("\0")
    assert "pyproject.toml" in names
    assert [name for name in names if BY_OUR_NAME.search((ROOT / name).read_bytes())] == []


@pytest.mark.parametrize(
    ("python", "has_pip", "command"),
    [
        ("/env/bin/python", True, "/env/bin/python -m pip install onnx"),
        ("/my env/bin/python", True, '"/my env/bin/python" -m pip install onnx'),
        ("/env/bin/python", False, "uv pip install -p /env/bin/python onnx"),
    ],
)
def test_an_install_command_names_the_running_environment(python, has_pip, command, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    monkeypatch.setattr(errors, "find_spec", lambda _: has_pip)
    assert errors.install_command("onnx") == command
