"""The presets that say how to train."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace

from fsl_core.base.errors import UserError, listing
from fsl_core.encoders.networks.backbones import BUILT_IN
from fsl_core.specs.request import TrainingSpec

Value = int | float | str
Values = dict[str, Value]
"""Some of a recipe's settings, by name."""

EPISODIC = ("protonet", "nearest", "subspace", "simplex", "fsn", "fsn-learned")
SUPERVISED = ("cross-entropy", "distillation")
PRESETS = ("quick", "paper")
LEAST_MEMBERSHIP_SHOTS = 3  # with fewer a class has one simplex, and there is no membership to learn
CHOICES = {
    "optimiser": ("adam", "sgd"),
    "schedule": ("cosine", "constant", "tenths", "halves"),
    "augment": ("standard", "rotations", "none"),
    "sigmoid": ("fitted", "unit"),
}
_MOST = {
    **dict.fromkeys(("rate", "weight_decay", "fine_tune_rate"), 1e30),  # float32 must hold them
    **dict.fromkeys(("steps", "images_per_class"), 100_000_000),
    **dict.fromkeys(("epochs", "validations", "validation_episodes", "batch"), 100_000),
    **dict.fromkeys(("ways", "shots", "queries", "samples"), 5000),
    **dict.fromkeys(("size", "width", "condition"), 8192),
}


@dataclass(frozen=True)
class Recipe:
    """A training's hyperparameters, as in docs/training.md. Those that it does not use are None."""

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

    def used(self) -> Values:
        """The settings that this kind of training has."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) is not None}


@dataclass(frozen=True)
class _Preset:
    published: Values
    """What the papers state."""
    ours: Values


_FSN_SCHEDULE: Values = {"steps": 19_200, "optimiser": "adam", "ways": 5, "shots": 10}
_TFH_BASELINE: Values = {"optimiser": "sgd", "rate": 0.05, "weight_decay": 5e-4, "batch": 64}


def _hallucinator(spec: TrainingSpec) -> _Preset:
    tensors = spec.network == "tfh"
    if spec.preset == "paper":
        schedule: Values = {"steps": 30_000, "optimiser": "adam", "rate": 1e-5, "schedule": "halves"}
        size: Values = {"width": 512, "condition": 1024 if tensors else 512}
        step: Values = {"ways": 5, "shots": 20, "samples": 50, "fine_tune_rate": 1e-5}
        return _Preset(schedule | size | step, {"sigmoid": "fitted", "validations": 50})
    schedule = {"steps": 1500, "schedule": "constant", "validations": 3, "images_per_class": 100}
    size = {"width": 128, "condition": 256} if tensors else {"width": 512, "condition": 512}
    step = {"ways": 5, "shots": 20, "samples": 2, "fine_tune_rate": 1e-4}
    return _Preset({}, schedule | size | step | {"sigmoid": "fitted"})


def _membership(spec: TrainingSpec) -> _Preset:
    ours: Values = {"queries": 15, "width": 64}
    if spec.preset == "paper":
        return _Preset(_FSN_SCHEDULE, ours | {"validations": 24})
    return _Preset({}, _FSN_SCHEDULE | ours | {"steps": 2000, "images_per_class": 100})


def _quick_images(spec: TrainingSpec, drawings: bool) -> Values:
    size = 64 if spec.arch not in BUILT_IN else 28 if drawings else 32
    return {"size": size, "augment": "rotations" if drawings else "standard"}


def _supervised(spec: TrainingSpec, drawings: bool) -> _Preset:
    if spec.preset == "paper":
        schedule: Values = {"epochs": 100, "schedule": "tenths", "size": 224, "augment": "standard"}
        return _Preset(_TFH_BASELINE | schedule, {"validations": 50})
    ours = _TFH_BASELINE | _quick_images(spec, drawings) | {"steps": 3000 if spec.arch == "conv4" else 300}
    if spec.pretrained:
        ours["rate"] = 0.005
    return _Preset({}, ours)


def _episodic(spec: TrainingSpec, drawings: bool) -> _Preset:
    if spec.preset == "paper":
        schedule: Values = {"rate": 1e-5 if spec.pretrained else 1e-3, "schedule": "constant", "validations": 24}
        images: Values = {"queries": 15, "size": 84 if spec.arch in BUILT_IN else 224, "augment": "standard"}
        return _Preset(_FSN_SCHEDULE, schedule | images)
    # At one shot all the hull methods are ProtoNet, so they get five shots of half as many classes.
    shape: Values = {"ways": 30, "shots": 1} if spec.method in ("protonet", "nearest") else {"ways": 15, "shots": 5}
    schedule = {"rate": 1e-4 if spec.pretrained else 2e-3, "steps": 3000 if spec.arch == "conv4" else 200}
    return _Preset({}, _quick_images(spec, drawings) | shape | schedule | {"queries": 3})


def _preset(spec: TrainingSpec, drawings: bool) -> _Preset:
    if spec.preset not in PRESETS:
        raise UserError(f"There is no recipe '{spec.preset}'. Use {' or '.join(PRESETS)}.")
    if spec.network == "encoder":
        return _supervised(spec, drawings) if spec.method in SUPERVISED else _episodic(spec, drawings)
    return _membership(spec) if spec.network == "membership" else _hallucinator(spec)


def recipe_for(spec: TrainingSpec, drawings: bool = False) -> tuple[Recipe, set[str]]:
    """The recipe, and which of its settings the papers publish. `drawings` is true of Omniglot."""
    preset = _preset(spec, drawings)
    recipe = Recipe(**preset.published, **preset.ours)  # type: ignore[arg-type]
    allowed = {*recipe.used(), "steps", *(("epochs",) if recipe.batch else ())}
    changes = {}
    for name, value in spec.changes.items():
        if name not in allowed:
            raise UserError(f"This training has no setting '{name}'. Its settings are: {listing(sorted(allowed), 30)}.")
        changes[name] = _checked(name, value, type(getattr(recipe, name)))
    if "steps" in changes or "epochs" in changes:
        recipe = replace(recipe, steps=None, epochs=None)
    recipe = replace(recipe, **changes)  # type: ignore[arg-type]
    return recipe, {name for name, value in preset.published.items() if getattr(recipe, name) == value}


def within_class_size(recipe: Recipe, spec: TrainingSpec, size: int) -> Recipe:
    """Lower the shots and queries to fit classes of `size` images. Values that the user set are kept."""
    shots, queries = recipe.shots, recipe.queries
    assert shots and queries
    if shots + queries <= size:
        return recipe
    if "shots" not in spec.changes:
        kept_for_queries = queries if "queries" in spec.changes else size // 3
        shots = min(shots, max(size - kept_for_queries, LEAST_MEMBERSHIP_SHOTS))
    if "queries" not in spec.changes:
        queries = min(queries, max(size - shots, 1))
    return replace(recipe, shots=shots, queries=queries)


def _checked(name: str, value: Value, kind: type) -> Value:
    if name in CHOICES:
        if value not in CHOICES[name]:
            raise UserError(f"The setting {name} is '{value}'. Use one of: {listing(CHOICES[name])}.")
        return value
    least = {"ways": 2, "width": 2, "batch": 2}.get(name, 0 if kind is float else 1)
    most = _MOST[name]
    with suppress(ValueError, OverflowError):
        if least <= (number := float(value) if kind is float else int(value)) <= most:
            return number
    wanted = f"a number from 0 to {most:g}" if kind is float else f"a whole number from {least} to {most:,}"
    raise UserError(f"The setting {name} is '{value}'. Give {wanted}.")
