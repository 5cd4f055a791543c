"""The core's sentences name the commands' flags. In the app they name its controls."""

import re

from fsl_core.specs.data import GUESSES

CONTROLS = {
    "against": "Other labelling",
    "bands": "Bands",
    "encoder": "Encoder",
    "exclude": "Leave out",
    "file-column": "Column of file names",
    "from-name": "Pattern",
    "good": "Good class",
    "group": "Keep together",
    "intensity": "Black and white",
    "label": "Labelling",
    "leave-one-out": "Leave-one-out",
    "masks": "Masks",
    "method": "Trained through",
    "name-encoding": "Encoding of an archive's names",
    "pretrained": "Pretrained",
    "queries": "Queries",
    "regions": "Make each annotated box an item",
    "resample": "The data interval resamples",
    "set": "Settings",
    "sheet": "Sheet",
    "shots": "Shots",
    "table": "Label table",
    "teacher": "Teacher",
    "ways": "Ways",
    "where": "Use only these images",
}
"""By flag. Those that start the app, such as --device and --plugin, have no control and stay as they are."""
_SWITCHES = ("regions", "pretrained", "leave-one-out")
_PHRASES = {
    r"(?:pass )?--no-guess (\w+)": lambda found: f"untick “{GUESSES.get(found[1], found[1])}”",
    r",? or with `fewshot train[^`]*`\.( DATA may be[^.]*\.)?": lambda _: ".",
    r", or pass the old weights as --encoder": lambda _: "",
    r"`fewshot train[^`]*`": lambda _: "the Train page",
    r"`fewshot predict`": lambda _: "the Classify page",
    r"or --vector": lambda _: "or train a vector hallucinator",
    r", or pass --overwrite": lambda _: ", or delete it under Checkpoints",
    r" \(--encoder pixels\)": lambda _: "",
}
_FLAG = re.compile(r"(?P<verb>(?:[Ll]eave out|[Pp]ass it with|[Pp]ass it as|[Pp]ass) )?(?<![^\s(])--(?P<name>[a-z-]+)")


def naming_controls(text: str) -> str:
    """Without flags or backticks."""
    for pattern, replacement in _PHRASES.items():
        text = re.sub(pattern, replacement, text)
    return re.sub(r"(?<![^\s(])`([^`]+)`", r"“\1”", _FLAG.sub(_control, text))


def _control(found: re.Match[str]) -> str:
    name, verb = found["name"], (found["verb"] or "").strip()
    if name not in CONTROLS:
        return found[0]
    verbs = {"leave out": "untick" if name in _SWITCHES else "clear", "pass": "tick" if name in _SWITCHES else "set"}
    own = verbs.get(verb.lower(), "give it as") if verb else ""
    return f"{own.capitalize() if verb[:1].isupper() else own} “{CONTROLS[name]}”".lstrip()
