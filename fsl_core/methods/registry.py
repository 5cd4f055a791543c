"""The methods by name, and the `name:option=value` text that asks for one."""

import pkgutil
import re
import runpy
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.storage import file_digest
from fsl_core.encoders.names import short_name
from fsl_core.methods.custom import Custom, Distances, checked_method
from fsl_core.methods.method import Method, Needs, options_of, title_of

WITH_NAMES = ("zero-shot", "ridge-names")
LISTED_FIRST = (
    *("protonet", "nearest", "subspace", "simplex", "fsn", "fsn-learned"),
    *("tfh", "vfh", "tfh-ft"),
    *("simpleshot", "ridge", "logistic", "auto"),
    *WITH_NAMES,
    *("pt-map", "laplacianshot", "tim", "alpha-tim"),
)
HEADLINE = ("protonet", "subspace", "simplex", "fsn", "tfh")
_DEFAULTS = ("protonet", "nearest", "subspace", "simplex", "fsn", "tfh", "ridge", "auto")


def _built_in() -> dict[str, type[Method]]:
    """Every Method with a `name` of its own in this package's modules, so that adding one takes one file."""
    found = {}
    for module in pkgutil.iter_modules(import_module(__package__).__path__):
        for value in list(vars(import_module(f"{__package__}.{module.name}")).values()):
            if isinstance(value, type) and issubclass(value, Method) and "name" in vars(value):
                found[value.name] = value
    return {name: found[name] for name in (*LISTED_FIRST, *sorted(found))}


BUILT_IN = _built_in()
_METHODS = dict(BUILT_IN)


def register_method(name: str, distances: Distances | type[Method]) -> None:
    """Add a method: a subclass of `Method`, or a function. Its docstring describes it in the app.

    The function `distances(support, labels, queries)` gets NumPy arrays [n, dim], [n] and [query, dim], with labels
    counting from 0, and returns [query, class]; the nearest class wins.
    """
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        raise UserError(f"'{name}' cannot name a method. Use letters, digits, dots, hyphens and underscores.")
    if name.lower() in BUILT_IN:
        raise UserError(f"'{name}' is a built-in method. Choose another name.")
    if isinstance(distances, type) and issubclass(distances, Method):
        _METHODS[name] = checked_method(name, distances)
        return
    if not callable(distances):
        raise UserError(f"A method is a function or a subclass of Method, not a {type(distances).__name__}.")
    summary = (distances.__doc__ or "Your own method.").strip().splitlines()[0]
    _METHODS[name] = type(name, (Custom,), {"name": name, "summary": summary, "function": staticmethod(distances)})


def load_plugins(paths: Iterable[Path]) -> tuple[str, ...]:
    """Run each file that is new or has changed, so that it registers its methods. Returns the files' digests."""
    digests = []
    for path in paths:
        if not path.is_file():
            raise UserError(f"There is no plugin at {path}. Check the path.")
        digests.append(file_digest(path))
        _run_plugin(path, path.stat().st_mtime_ns, digests[-1])
    return tuple(digests)


@cache
def _run_plugin(path: Path, modified: int, digest: str) -> None:
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise UserError(f"The plugin {path} failed with {error!r}. Mend it, or leave it out.") from error


def methods() -> Mapping[str, type[Method]]:
    """The built-in methods, then the user's."""
    return _METHODS


def inductive_methods() -> list[str]:
    """The names of the methods that answer each image by itself, as a saved classifier must."""
    return [name for name, kind in _METHODS.items() if not kind.transductive]


def mark_for(transductive: bool, uses_names: bool) -> str:
    """The words for what a method sees besides the support and one query. It is never shown without them."""
    words = {"transductive": transductive, "uses the names": uses_names}
    return ", ".join(word for word, applies in words.items() if applies)


def method_title(text: str, among: Iterable[str] = ()) -> str:
    """`name:option=value` as a person reads it: "FSN (dim=2)". A checkpoint is told apart from those `among` it."""
    name, options = split_text(text)
    if file := options.get("checkpoint"):
        options["checkpoint"] = short_name(file, [split_text(other)[1].get("checkpoint", "") for other in among])
    kind = _kind(name)
    title = title_of(kind) if kind else name
    return f"{title} ({', '.join(f'{key}={value}' for key, value in options.items())})" if options else title


def marked(text: str) -> str:
    """The method's title with its mark. A user's own that is not loaded has none."""
    kind = _kind(split_text(text)[0]) or Method
    mark = mark_for(kind.transductive, Needs.NAMES in kind.needs)
    return f"{method_title(text)} ({mark})" if mark else method_title(text)


def _kind(name: str) -> type[Method] | None:
    return _METHODS.get(name) or _METHODS.get(name.lower())


def default_methods(reads_words: bool = False) -> tuple[str, ...]:
    """The methods that a comparison runs by default, with those that use the names if an encoder `reads_words`."""
    return (*_DEFAULTS, *(WITH_NAMES if reads_words else ()), *(name for name in _METHODS if name not in BUILT_IN))


def split_text(text: str) -> tuple[str, dict[str, str]]:
    """The name and the options. A colon starts an option only before `word=`, so a path may hold one."""
    name, *settings = re.split(r":(?=\w+=)", text.strip())
    return name, {key.lower(): value for key, _, value in (setting.partition("=") for setting in settings)}


def method_text(name: str, options: Mapping[str, object]) -> str:
    """The reverse of `split_text`. An option of None is left out."""
    return ":".join([name, *(f"{key}={value}" for key, value in options.items() if value is not None)])


def swept(text: str) -> list[str]:
    """fsn:dim=2,4 -> fsn:dim=2 and fsn:dim=4. The last option is the one that varies."""
    name, options = split_text(text)
    if not options:
        raise UserError(f"The sweep '{text}' names no option. Write it as in fsn:dim=1,2,4.")
    key, values = options.popitem()
    return [method_text(name, options | {key: value.strip()}) for value in values.split(",") if value.strip()]


def parse_method(text: str) -> Method:
    """The method that `name:option=value` asks for."""
    name, given = split_text(text)
    kind = _kind(name)
    if kind is None:
        raise UserError(
            f"There is no method '{name}'. Choose from {', '.join(_METHODS)}, with options as in fsn:dim=4.",
            Remedy("Or load your own", {"plugin": None}),
        )
    options = options_of(kind)
    if unknown := given.keys() - options.keys():
        raise UserError(
            f"{name} has no option '{listing(sorted(unknown))}'. Its options are: {listing(options) or 'none'}."
        )
    values = {key: options[key].parse(value, f"{key} of {name}") for key, value in given.items()}
    return kind(**values)  # type: ignore[arg-type]
