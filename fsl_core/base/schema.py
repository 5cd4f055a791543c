"""The edge between typed values and JSON, with validation by msgspec."""

import dataclasses
import json
import os
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from fsl_core.base.errors import UserError

T = TypeVar("T")
Json = dict[str, Any]
"""A JSON object, on its way in or out."""


def plain(value: object) -> Any:
    """A typed value as dictionaries, sequences and scalars."""
    return msgspec.to_builtins(value, enc_hook=_encoded)


def as_json(value: object) -> Json:
    """`plain`, with nothing but what JSON has: lists for tuples, and text for keys."""
    return dict(json.loads(json.dumps(plain(value))))


def typed(schema: type[T], value: object) -> T:
    """A plain value as a typed one. Raises msgspec.ValidationError."""
    return msgspec.convert(value, schema, strict=False, str_keys=True, dec_hook=lambda kind, text: kind(text))


def validated(schema: type[T], **arguments: object) -> T:
    """A request from a caller's arguments, which may be NumPy's numbers or paths."""
    try:
        return typed(schema, plain(arguments))
    except (msgspec.ValidationError, TypeError) as error:
        raise UserError(f"An argument cannot be used: {str(error).replace('`$.', '`')}.") from error


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a typed value in which every text is changed, at any depth. Arrays and the like are kept."""

    def changed(part: object) -> Any:
        return with_texts(part, change)

    if isinstance(value, str):
        return type(value)(change(value))
    if isinstance(value, dict):
        return {changed(key): changed(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(changed, value))
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **changed(msgspec.structs.asdict(value)))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return dataclasses.replace(value, **{name: changed(getattr(value, name)) for name in names})
    return value


def _encoded(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not a number, a text or a list of them")
