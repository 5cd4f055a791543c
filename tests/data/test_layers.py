"""Imports inside fsl_core.data run down its layers. tests/test_architecture.py finds cycles between modules."""

import ast
from pathlib import Path

import fsl_core.data

PACKAGE = Path(fsl_core.data.__file__).parent
LAYERS = [
    {"__init__", "limits", "text", "cells", "headings", "reading"},
    {"items", "split_names"},
    {"dataset"},
    {"label_sources"},
    {"selection", "summary", "outsized", "damaged"},
    {"sources"},
    {"pixels"},
    {"tables"},
    {"annotations"},
    {"inference"},
    {"vectors"},
    {"assembly", "demo"},
    {"memory"},
    {"opening"},
    {"browsing", "migration"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name.split(".")[2] for name in names if name.startswith("fsl_core.data."))


def test_imports_run_down_the_layers():
    parts = {path: path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert set(parts.values()) == set(HEIGHT)
    upwards = [
        (path.name, other)
        for path, part in parts.items()
        for other in imported_parts(path)
        if other != part and HEIGHT[other] >= HEIGHT[part]
    ]
    assert upwards == []
