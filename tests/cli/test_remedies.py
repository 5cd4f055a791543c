"""Remedies become flags in one place, and the flags are real."""

import ast
import re
from pathlib import Path

import pytest
import typer

import fsl_core
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Remedy, warning
from fsl_core.cli import cli
from fsl_core.cli.options import expanded
from fsl_core.cli.terminal import terminal

CORE = Path(fsl_core.__file__).parent
SOURCES = {path: ast.parse(path.read_bytes()) for top in (CORE, CORE.parent / "app") for path in top.rglob("*.py")}


def flags_by_command(command, name=""):
    found = {name: {flag for parameter in command.params for flag in parameter.opts}}
    for word, below in getattr(command, "commands", {}).items():
        found |= flags_by_command(below, f"{name} {word}".strip())
    return found


def texts_in(node):
    return [part.value for part in ast.walk(node) if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def remedies():
    """Where each `Remedy(...)` is, the options that it spells out, and its command if that is spelt out."""
    for path, tree in SOURCES.items():
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and ast.unparse(call.func) == "Remedy":
                given = dict(zip(Remedy.__struct_fields__, call.args, strict=False))
                given |= {keyword.arg: keyword.value for keyword in call.keywords}
                tables = [node for node in ast.walk(given.get("options", ast.Pass())) if isinstance(node, ast.Dict)]
                options = [key.value for table in tables for key in table.keys if isinstance(key, ast.Constant)]
                yield f"{path}:{call.lineno}", options, getattr(given.get("command"), "value", "")


def test_every_remedy_names_real_flags_and_commands():
    flags, found = flags_by_command(typer.main.get_command(cli)), list(remedies())
    wrong = []
    for where, options, command in found:
        wanted = {f"--{name.replace('_', '-')}" for name in options}
        if not any(wanted <= offered for name, offered in flags.items() if command in ("", name)):
            wrong.append((where, options, command))
    assert len(found) > 5
    assert wrong == []


def test_only_the_command_line_spells_flags():
    spelt = [
        (str(path), text)
        for path, tree in SOURCES.items()
        if path.is_relative_to(CORE) and path.parent != CORE / "cli" and path != CORE / "base/notices.py"
        for text in texts_in(tree)
        if re.search(r"(?<![\w-])(?<!torchrun )--[a-z]", text)  # torchrun is another program
    ]
    assert spelt == []


@pytest.mark.parametrize("raised", [False, True])
def test_a_command_prints_only_the_remedies_that_can_be_typed(raised, capsys):
    offered = (
        Remedy("Name the task", {"label": "kind"}),
        Remedy("Use the boxes", {"regions": True}),
        Remedy("Look at the boxes", {"regions": True}, "inspect"),
        Remedy("Label more"),
    )

    def command(label: str = "") -> None:
        if raised:
            raise UserError("It is odd.", *offered)
        with terminal(False) as output:
            output.notify(warning("odd", "It is odd.", *offered))

    app = typer.Typer()
    app.command()(expanded(command))
    with pytest.raises(SystemExit) as stopped:
        app([])
    assert stopped.value.code == (2 if raised else 0)
    assert capsys.readouterr().err == (
        f"{'Error' if raised else 'Warning'}: It is odd. Name the task (--label kind). "
        "Look at the boxes (fewshot inspect --regions). Label more.\n"
    )
