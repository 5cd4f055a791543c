"""The methods by name, and the `name:option=value` text that asks for one."""

import os
import re
import runpy
from collections.abc import Mapping
from dataclasses import Field, fields
from functools import cache
from pathlib import Path
from typing import Any

from fsl_core.errors import UserError, listing
from fsl_core.methods.auto import Auto
from fsl_core.methods.custom import Custom, Distances
from fsl_core.methods.fsn import FSN
from fsl_core.methods.fsn_learned import LearnedFSN
from fsl_core.methods.logistic import Logistic
from fsl_core.methods.method import Method
from fsl_core.methods.nearest import Nearest
from fsl_core.methods.protonet import ProtoNet
from fsl_core.methods.ridge import Ridge
from fsl_core.methods.simpleshot import SimpleShot
from fsl_core.methods.simplex import Simplex
from fsl_core.methods.subspace import Subspace
from fsl_core.methods.tfh import TFH, VFH, FineTunedTFH

BUILT_IN = (
    ProtoNet,
    Nearest,
    Subspace,
    Simplex,
    FSN,
    LearnedFSN,
    TFH,
    VFH,
    FineTunedTFH,
    SimpleShot,
    Ridge,
    Logistic,
    Auto,
)
HEADLINE = ("protonet", "subspace", "simplex", "fsn", "tfh")
_METHODS: dict[str, type[Method]] = {kind.name: kind for kind in BUILT_IN}


def register_method(name: str, distances: Distances) -> None:
    """Add a method. `distances(support, labels, queries)` gets NumPy arrays [n, dim], [n] and [query, dim], with
    labels counting from 0, and returns [query, class]; the nearest class wins. Its docstring describes it in the app.
    """
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise UserError(f"'{name}' cannot name a method. Use letters, digits, dots, hyphens and underscores.")
    if name.lower() in (kind.name for kind in BUILT_IN):
        raise UserError(f"'{name}' is a built-in method. Choose another name.")
    summary = (distances.__doc__ or "Your own method.").strip().splitlines()[0]
    _METHODS[name] = type(name, (Custom,), {"name": name, "summary": summary, "function": staticmethod(distances)})


def methods() -> dict[str, type[Method]]:
    """All methods, with those that the files in FEWSHOT_PLUGINS register."""
    for path in filter(None, os.environ.get("FEWSHOT_PLUGINS", "").split(os.pathsep)):
        _run_plugin(path)
    return _METHODS


@cache
def _run_plugin(path: str) -> None:
    if not Path(path).is_file():
        raise UserError(f"There is no plugin at {path}. Check the path.")
    try:
        runpy.run_path(path)
    except Exception as error:
        raise UserError(f"The plugin {path} failed with {error!r}. Mend it, or leave it out.") from error


def default_methods() -> list[str]:
    own = [name for name, kind in methods().items() if kind not in BUILT_IN]
    return ["protonet", "nearest", "subspace", "simplex", "fsn", "tfh", "ridge", "auto", *own]


def options_of(kind: type[Method]) -> dict[str, Field]:
    return {field.name: field for field in fields(kind) if field.metadata}


def split_text(text: str) -> tuple[str, dict[str, str]]:
    """A colon starts an option only before `word=`, so a path may hold one."""
    name, *settings = re.split(r":(?=\w+=)", text.strip())
    return name, {key.lower(): value for key, _, value in (setting.partition("=") for setting in settings)}


def method_text(name: str, options: Mapping[str, Any]) -> str:
    return ":".join([name, *(f"{key}={value}" for key, value in options.items() if value is not None)])


def swept(text: str) -> list[str]:
    """fsn:dim=2,4 -> fsn:dim=2 and fsn:dim=4. The last option is the one that varies."""
    name, options = split_text(text)
    if not options:
        raise UserError(f"The sweep '{text}' names no option. Write it as in fsn:dim=1,2,4.")
    key, values = options.popitem()
    return [method_text(name, options | {key: value.strip()}) for value in values.split(",") if value.strip()]


def parse_method(text: str) -> Method:
    name, settings = split_text(text)
    kind = methods().get(name) or methods().get(name.lower())
    if kind is None:
        raise UserError(
            f"There is no method '{name}'. Choose from {', '.join(methods())}, with options as in fsn:dim=4, or "
            "load your own with --plugin."
        )
    options = options_of(kind)
    if unknown := settings.keys() - options.keys():
        raise UserError(
            f"{name} has no option '{listing(sorted(unknown))}'. Its options are: {listing(options) or 'none'}."
        )
    return kind(**{key: _value(name, options[key], value) for key, value in settings.items()})


def _value(method: str, option: Field, text: str) -> Any:
    rule = option.metadata
    if rule["kind"] is str:
        if text and (not rule["choices"] or text in rule["choices"]):
            return text
        wanted = " or ".join(rule["choices"]) or "a path"
    else:
        try:
            if rule["least"] <= (number := rule["kind"](text)) <= rule["most"]:
                return number
        except ValueError:
            pass
        wanted = f"a {'whole ' if rule['kind'] is int else ''}number from {rule['least']:g} to {rule['most']:g}"
    raise UserError(f"The option {option.name} of {method} is '{text}'. Give {wanted}.")
