"""Every kind of request. To add one, add its spec to `Spec`, and a module named after its tag to reports/kinds."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from fsl_core.base.errors import UserError, listing
from fsl_core.base.schema import Json, as_json
from fsl_core.specs.defaults import MATCHES, PRECISION
from fsl_core.specs.episode import Episode

EPISODES = 600  # the number that few-shot papers most often report
CONCENTRATION = 2.0  # Veilleux et al.'s, which later papers keep
DUPLICATES = "duplicates"
"""As `group`: near copies, in place of a labelling."""
REPEATS = "repeats"
"""As `group`: the repeat shots that the search finds. They are kept apart unasked too, but this always reports it."""
NO_GROUP = "none"
"""As `group`: every item stands alone, and no repeats are sought. A resolved comparison spells it as the empty text."""
NO_SITE = "none"
"""As `site`: the data has one source, so no confound is named or tested across."""
LEAST_CONCENTRATION, MOST_CONCENTRATION = 0.01, 1000.0  # all queries in one class, and all but equal shares
STANDARD, BEST = EFFORTS = ("standard", "best")
"""How hard an assessment tries."""
UNITS = ("images", "groups", "classes")


class EncodingSpec(msgspec.Struct, frozen=True, tag="encode", tag_field="kind"):
    """Encode whatever the cache lacks."""

    encoder: str | None = None


class AssessmentSpec(msgspec.Struct, frozen=True, tag="assess", tag_field="kind"):
    label: str | None = None
    group: str | None = None
    """A labelling whose groups are objects, or `none`. Without it, repeat shots are searched for."""
    good: str | tuple[str, ...] | None = None
    """The class that passes, or several, which a text may separate by commas. All others are defects."""
    target: float | None = None
    """The balanced accuracy that the user needs. Without one, nothing is judged against a target."""
    miss_rate: float = 0.05
    """The share of defects that may pass."""
    encoders: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    """Kinds of evidence for repeat shots that the user has rejected."""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    notes: tuple[str, ...] = ()
    """Why a default was filled in as it was."""
    site: str | None = None
    """A labelling whose values are each left out in turn, or `none`."""
    effort: str | None = None
    """`standard` or `best`. Without one it is `standard`, unless there are descriptions, which need `best`."""
    descriptions: dict[str, str] = {}
    """A few words on what some of the classes look like."""

    @property
    def goods(self) -> tuple[str, ...]:
        """The good classes, as a tuple."""
        return ((self.good,) if isinstance(self.good, str) else self.good) if self.good else ()


class ComparisonSpec(msgspec.Struct, frozen=True, tag="compare", tag_field="kind"):
    """Methods × shots × encoders. What is left out is fitted to the data; docs/cli.md explains each field."""

    label: str | None = None
    ways: int | None = None
    shots: tuple[int, ...] | None = None
    queries: int | None = None
    episodes: int = EPISODES
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    group: str | None = None
    leave_one_out: bool | None = None
    resample: str | None = None
    methods: tuple[str, ...] | None = None
    encoders: tuple[str, ...] | None = None
    episode: Episode | None = None
    """One episode in place of random ones. Only `methods` and `encoders` then count."""
    dirichlet: float | None = None
    """The concentration of the classes' shares of the queries. Without one, the shares are equal."""
    ignore: tuple[str, ...] = ()
    """Like `group`, as in an assessment."""

    def arguments(self) -> Json:
        """The `settings` of the command's JSON: the fields that count."""
        body = as_json(self)
        if self.episode:
            return {name: body[name] for name in ("episode", "methods", "encoders")}
        return {name: value for name, value in body.items() if name not in ("kind", "episode")}


def concentration_of(dirichlet: bool | float | None) -> float | None:
    """The Dirichlet concentration that a switch, or a number in its place, asks for."""
    if isinstance(dirichlet, bool):
        return CONCENTRATION if dirichlet else None
    return dirichlet


def parse_shots(texts: Sequence[str] | None) -> tuple[int, ...]:
    """The numbers of shots in what was typed."""
    try:
        return tuple(int(text) for text in texts or ())
    except ValueError as error:
        raise UserError(f"The shots are {listing(texts or ())}. Give whole numbers, such as 1,5,10.") from error


class DiagnosisSpec(msgspec.Struct, frozen=True, tag="diagnose", tag_field="kind"):
    label: str | None = None
    against: str | None = None
    """A second labelling that may dominate the embedding. Without one, clusters stand in."""
    encoder: str | None = None
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    group: str | None = None
    ignore: tuple[str, ...] = ()
    """Like `group`, as in an assessment."""


class ReportSpec(msgspec.Struct, frozen=True, tag="report", tag_field="kind"):
    """An assessment, a comparison, and the diagnosis of its task with its first encoder."""

    comparison: ComparisonSpec
    against: str | None = None
    assessment: AssessmentSpec | None = None


class FitSpec(msgspec.Struct, frozen=True, tag="fit", tag_field="kind"):
    label: str | None = None
    support: dict[str, str] | None = None
    """Id -> class. Without it, the support is every image that has a class in `label`."""
    method: str | None = None
    """Without it and an encoder, the classifier is the standard one of an assessment. With an encoder it is `auto`."""
    encoder: str | None = None
    group: str | None = None
    ignore: tuple[str, ...] = ()
    """Like `group`, as in an assessment."""
    seed: int = 0


class GuessSpec(msgspec.Struct, frozen=True, tag="guess", tag_field="kind"):
    """Guess the classes of the images that have none or a guess in `label`, or of all without it."""

    label: str | None = None
    classes: tuple[str, ...] = ()
    """Names to sort by alone. Without them, the standard classifier is fitted on the labels."""
    encoders: tuple[str, ...] = ()
    descriptions: dict[str, str] = {}


def by_names(spec: AssessmentSpec, classes: Sequence[str]) -> GuessSpec:
    """What an assessment becomes where the classes are only named."""
    if given := [name for name in ("label", "group", "site", "good") if getattr(spec, name)]:
        raise UserError(f"Sorting by names uses no labels, so it takes no {listing(given)}. Leave one of the two out.")
    if len(classes) < 2:
        raise UserError("Sorting needs the names of at least two classes, separated by commas.")
    return GuessSpec(classes=tuple(classes), encoders=spec.encoders, descriptions=spec.descriptions)


class FindSpec(msgspec.Struct, frozen=True, tag="find", tag_field="kind"):
    like: tuple[str, ...] = ()
    """The examples and hits: ids in the data, or paths."""
    unlike: tuple[str, ...] = ()
    """The misses, likewise."""
    text: str = ""
    top: Annotated[int, msgspec.Meta(ge=1)] = MATCHES
    encoder: str | None = None


class PredictionSpec(msgspec.Struct, frozen=True, tag="predict", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    unknown: bool = False
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
    heat_maps: bool = False
    """Whether a job draws every image's heat map, in place of the table."""
    precision: float = PRECISION
    """The share of the accepted predictions that must be right."""


class EvaluationSpec(msgspec.Struct, frozen=True, tag="evaluate", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    label: str | None = None
    by: str | None = None
    """A labelling whose values each get a figure."""
    against: str | None = None
    """The path of a classifier to compare with."""
    group: str | None = None
    """As in an assessment. Without it, objects are what they were when the classifier was fitted."""
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""


class RefitSpec(msgspec.Struct, frozen=True, tag="refit", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    label: str | None = None
    """The labelling that holds the corrections."""
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


class SortSpec(msgspec.Struct, frozen=True, tag="sort", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    predictions: str
    """The folder of the job that made its predictions."""
    into: str | None = None
    """The folder for the copies. Without one they go into a zip."""


class ExportSpec(msgspec.Struct, frozen=True, tag="export", tag_field="kind"):
    model: str
    """The saved classifier's path."""
    encoder: str | None = None
    """Where the model's encoder is, if its file has moved."""
    precision: float = PRECISION
    unknown: bool = False
    """These two are those of a PredictionSpec, whose decisions the file then gives."""


class TrainingSpec(msgspec.Struct, frozen=True, tag="train", tag_field="kind"):
    network: Literal["encoder", "tfh", "vfh", "membership"]
    """What is trained."""
    out: str = ""
    """The checkpoint's path. Without one, it goes into the library under a name that says what it is."""
    label: str | None = None
    preset: str = "quick"
    changes: dict[str, int | float | str] = {}
    """Values that replace the preset's."""
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    encoder: str | None = None
    """The frozen encoder of a hallucinator or a membership network."""
    arch: str = "conv4"
    method: str = "protonet"
    pretrained: bool = False
    teacher: str | None = None


class EstimateSpec(msgspec.Struct, frozen=True, tag="estimate", tag_field="kind"):
    """How long a training would take."""

    training: TrainingSpec


Spec = (
    EncodingSpec
    | AssessmentSpec
    | ComparisonSpec
    | DiagnosisSpec
    | ReportSpec
    | FitSpec
    | GuessSpec
    | FindSpec
    | PredictionSpec
    | EvaluationSpec
    | RefitSpec
    | SortSpec
    | ExportSpec
    | TrainingSpec
    | EstimateSpec
)


def kind_name(spec: Spec) -> str:
    """The spec's tag, such as "compare"."""
    return str(spec.__struct_config__.tag)
