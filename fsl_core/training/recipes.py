"""What to train, and the presets that say how."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from fsl_core.errors import UserError, listing

EPISODIC = ("protonet", "nearest", "subspace", "simplex", "fsn", "fsn-learned")
SUPERVISED = ("cross-entropy", "distillation")
PRESETS = ("quick", "paper")
CHOICES = {
    "optimiser": ("adam", "sgd"),
    "schedule": ("cosine", "constant", "tenths", "halves"),
    "augment": ("standard", "rotations", "none"),
    "sigmoid": ("fitted", "unit"),
}


@dataclass(frozen=True)
class Request:
    kind: str
    """encoder, tfh, vfh or membership"""
    out: str = ""
    """The checkpoint's path. Without one, it goes into the library under a name that says what it is."""
    label: str | None = None
    preset: str = "quick"
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Values that replace the preset's."""
    seed: int = 0
    device: str = "auto"
    encoder: str | None = None
    """The frozen encoder of a hallucinator or a membership network."""
    arch: str = "conv4"
    method: str = "protonet"
    pretrained: bool = False
    teacher: str | None = None


@dataclass(frozen=True)
class Recipe:
    """docs/training.md describes each setting. One that a kind of training does not use stays None."""

    steps: int | None = None
    epochs: int | None = None
    optimiser: str = "adam"
    rate: float = 1e-3
    weight_decay: float = 0.0
    schedule: str = "cosine"
    validations: int = 6
    validation_episodes: int = 300
    ways: int | None = None
    shots: int | None = None
    queries: int | None = None
    batch: int | None = None
    size: int | None = None
    augment: str | None = None
    width: int | None = None
    condition: int | None = None
    samples: int | None = None
    sigmoid: str | None = None
    fine_tune_rate: float | None = None
    images_per_class: int | None = None

    def used(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) is not None}


def _presets(request: Request, drawings: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that the papers publish, and the ones that are this project's choice."""
    paper = request.preset == "paper"
    if request.kind in ("tfh", "vfh"):
        if not paper:
            width = {"width": 128, "condition": 256} if request.kind == "tfh" else {"width": 512, "condition": 512}
            schedule = {"steps": 1500, "schedule": "constant", "validations": 3, "fine_tune_rate": 1e-4}
            return {}, {
                "ways": 5,
                "shots": 20,
                "samples": 2,
                "sigmoid": "fitted",
                "images_per_class": 100,
            } | width | schedule
        published = {"steps": 30_000, "optimiser": "adam", "rate": 1e-5, "schedule": "halves", "fine_tune_rate": 1e-5}
        shape = {
            "ways": 5,
            "shots": 20,
            "samples": 50,
            "width": 512,
            "condition": 1024 if request.kind == "tfh" else 512,
        }
        return published | shape, {"sigmoid": "fitted", "validations": 50}
    fsn_paper = {"steps": 19_200, "optimiser": "adam", "ways": 5, "shots": 10}
    if request.kind == "membership":
        ours: dict[str, Any] = {"queries": 15, "width": 64}
        return (
            (fsn_paper, ours | {"validations": 24})
            if paper
            else ({}, fsn_paper | ours | {"steps": 2000, "images_per_class": 100})
        )
    small = request.arch in ("conv4", "resnet12")
    images = {"size": 28 if drawings else 32, "augment": "rotations" if drawings else "standard"}
    if request.method in SUPERVISED:
        sgd: dict[str, Any] = {"optimiser": "sgd", "rate": 0.05, "weight_decay": 5e-4, "batch": 64}
        if paper:
            return sgd | {"epochs": 100, "schedule": "tenths", "size": 224, "augment": "standard"}, {"validations": 50}
        quick = sgd | images | {"steps": 3000 if request.arch == "conv4" else 300}
        return {}, quick | ({} if small else {"size": 64}) | ({"rate": 0.005} if request.pretrained else {})
    if paper:
        ours = {"queries": 15, "rate": 1e-5 if request.pretrained else 1e-3, "schedule": "constant", "validations": 24}
        return fsn_paper, ours | {"size": 84 if small else 224, "augment": "standard"}
    # At one shot all the hull methods are ProtoNet, so they get five shots of half as many classes.
    shape = {"ways": 30, "shots": 1} if request.method in ("protonet", "nearest") else {"ways": 15, "shots": 5}
    quick = images | shape | {"queries": 3, "rate": 1e-4 if request.pretrained else 2e-3}
    return {}, quick | {"steps": 3000 if request.arch == "conv4" else 200} | ({} if small else {"size": 64})


def recipe_for(request: Request, drawings: bool = False) -> tuple[Recipe, set[str]]:
    """The recipe, and which of its settings the papers publish. `drawings` is true of Omniglot."""
    if request.preset not in PRESETS:
        raise UserError(f"There is no recipe '{request.preset}'. Use {' or '.join(PRESETS)}.")
    published, ours = _presets(request, drawings)
    recipe = Recipe(**published, **ours)
    allowed = {*recipe.used(), "steps", *(("epochs",) if recipe.batch else ())}
    changes: dict[str, Any] = {}
    for name, value in request.settings.items():
        if name not in allowed:
            raise UserError(f"This training has no setting '{name}'. Its settings are: {listing(sorted(allowed), 30)}.")
        changes[name] = _checked(name, value, type(getattr(recipe, name)))
    if "steps" in changes or "epochs" in changes:
        changes = {"steps": None, "epochs": None} | changes
    return replace(recipe, **changes), {
        name for name in published if changes.get(name, published[name]) == published[name]
    }


def _checked(name: str, value: Any, kind: type) -> Any:
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise UserError(f"The setting {name} is '{value}'. Use one of: {listing(CHOICES[name])}.")
        return value
    least = {"ways": 2, "width": 2, "batch": 2}.get(name, 0 if kind is float else 1)
    try:
        if least <= (number := float(value) if kind is float else int(value)) < float("inf"):
            return number
    except ValueError:
        pass
    raise UserError(
        f"The setting {name} is '{value}'. Give a {'' if kind is float else 'whole '}number from {least} up."
    )
