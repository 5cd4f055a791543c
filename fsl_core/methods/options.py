"""A method's options, which users set as `method:name=value`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from fsl_core.base.errors import UserError

Value = int | float | str | None


@dataclass(frozen=True)
class Option:
    default: Value
    """None stands for a value that is chosen from the episode or the checkpoint."""
    kind: type
    help: str
    least: float
    most: float
    choices: Sequence[str]

    def parse(self, text: str, name: str) -> Value:
        """The value that the text stands for. `name` is what an error calls the option."""
        if self.kind is str:
            if text and (not self.choices or text in self.choices):
                return text
            wanted = " or ".join(self.choices) or "a name or a path"
        else:
            with suppress(ValueError):
                if self.least <= (number := self.kind(text)) <= self.most:
                    return number
            wanted = f"a {'whole ' if self.kind is int else ''}number from {self.least:g} to {self.most:g}"
        raise UserError(f"The option {name} is '{text}'. Give {wanted}.")


def option(
    default: Value, kind: type, help: str, *, least: float = 0, most: float = 1e6, choices: Sequence[str] = ()
) -> Any:
    """Declare a field of a Method as an option, of the `kind` int, float or str. Users set it as `name:field=value`."""
    if kind not in (int, float, str):
        raise UserError(f"An option's kind is int, float or str, not {kind!r}. For a switch, use int with most=1.")
    return field(default=default, metadata={"option": Option(default, kind, help, least, most, choices)})


def options_of(method: Any) -> dict[str, Option]:
    """The options of a method, or of its class, by name."""
    return {declared.name: declared.metadata["option"] for declared in fields(method) if "option" in declared.metadata}
