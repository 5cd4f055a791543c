"""The arguments that several commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from fsl_core.base.schema import validated
from fsl_core.cli.terminal import Terminal, running, terminal
from fsl_core.specs.data import GUESSES, DataSpec

if TYPE_CHECKING:
    from fsl_core.specs.request import ComparisonSpec

Data = Annotated[
    str,
    Argument(help="A folder, an archive, a label file, stored vectors, demo, cifar100, omniglot, dtd or aircraft."),
]
Encoder = Annotated[
    str | None,
    Option(help="resnet18 (the default), resnet50, dinov2-small, pixels, timm:NAME, hf:NAME or a checkpoint."),
]
Model = Annotated[Path, Argument(help="A file from `fewshot assess`, `fewshot fit` or the app.")]
Precision = Annotated[float, Option(help="The share of the accepted predictions that must be right.")]
Unknown = Annotated[bool, Option("--unknown", help="Call images that are far from every class `unknown`.")]
MovedEncoder = Annotated[str | None, Option(help="Where the model's encoder is, if its file has moved.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed of all random choices.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout, and all else on stderr.")]
Label = Annotated[str | None, Option(help="The labelling that is the task.")]
Against = Annotated[
    str | None, Option(help="A second labelling that may dominate the embedding. Without one, clusters stand in.")
]
Objects = Annotated[
    str | None,
    Option(help="The labelling that says which object an image shows. Without it repeats are sought, unless `none`."),
]
Site = Annotated[
    str | None,
    Option(help="Leave out each value of this labelling in turn, to test on a new site; `none` ignores confounds."),
]
Good = Annotated[str | None, Option(help="The classes that pass, separated by commas. All others are defects.")]
Plugin = Annotated[list[Path] | None, Option(help="A Python file that registers your own methods; may be repeated.")]
EpisodeFile = Annotated[Path | None, Option(help="An episode file saved from the app.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace --out even if this command did not write it.")]

_flag = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
# A command's `output` is its Terminal. Its type lists the flags that set the Terminal up, which the command then takes.
PlainTerminal = Annotated[Terminal, _flag("as_json", annotation=Json, default=False)]
DeviceTerminal = Annotated[PlainTerminal, _flag("device", annotation=Device, default="auto")]
PluginTerminal = Annotated[DeviceTerminal, _flag("plugin", annotation=Plugin, default=None)]


@dataclass(frozen=True)
class Reading:
    """How DATA is read."""

    table: Annotated[Path | None, Option(help="A label file: CSV, TSV, xlsx, JSON, XML, TXT or Parquet.")] = None
    file_column: Annotated[str | None, Option(help="The table's column of file names, where several could be.")] = None
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Keep only these images; may be repeated.")
    ] = None
    sheet: Annotated[str | None, Option(help="The workbook's sheet that holds the labels.")] = None
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave out these files or folders; may be repeated.")
    ] = None
    from_name: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=REGEX", help="A labelling from the pattern's first group on each id; may be repeated."),
    ] = None
    masks: Annotated[
        list[str] | None, Option(metavar="GLOB", help="These files are masks, and no others; may be repeated.")
    ] = None
    no_guess: Annotated[
        list[str] | None,
        Option(metavar="WHAT", help=f"{', '.join(GUESSES)}; may be repeated."),
    ] = None
    regions: Annotated[bool, Option("--regions", help="Make each annotated box an item.")] = False
    name_encoding: Annotated[
        str | None, Option(metavar="CODEC", help="The encoding of a zip's file names, such as gbk or cp932.")
    ] = None
    intensity: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The values that are black and white in 16-bit and float images.")
    ] = None
    bands: Annotated[
        str | None, Option(metavar="A,B,C", help="The bands or channels to show as red, green and blue, from 1.")
    ] = None
    channels: Annotated[
        str | None, Option(metavar="A,B,...", help="The names in the files of one image's channels, such as w1,w2,w3.")
    ] = None

    def spec(self, data: str) -> DataSpec:
        """The request that opens `data` in this way."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        given["no_guess"] = listed(",".join(self.no_guess or ()))
        return validated(DataSpec, data=data, **given)


@dataclass(frozen=True)
class Comparing:
    """The flags that `compare` and `report` share."""

    label: Label = None
    methods: Annotated[
        str | None, Option(help="Separated by commas, with options as in fsn:dim=4. The first is the baseline.")
    ] = None
    ways: Annotated[int | None, Option(help="Classes in an episode.")] = None
    shots: Annotated[str | None, Option(help="Support images for each class; several are separated by commas.")] = None
    queries: Annotated[int | None, Option(help="Queries for each class.")] = None
    episodes: Annotated[int, Option(help="How many episodes to draw.")] = 600
    group: Objects = None
    dirichlet: Annotated[
        bool,
        Option("--dirichlet", help="Give the classes unequal, Dirichlet-distributed shares of an episode's queries."),
    ] = False
    concentration: Annotated[
        float | None, Option(help="That of --dirichlet, which it implies; 2 by default. The lower, the more unequal.")
    ] = None
    encoder: Annotated[
        str | None, Option(help="Encoders or checkpoints, separated by commas. The default is resnet18.")
    ] = None
    seed: Seed = 0

    def spec(self) -> "ComparisonSpec":
        """The comparison that these flags ask for."""
        from fsl_core.specs.request import ComparisonSpec, concentration_of, parse_shots

        return ComparisonSpec(
            label=self.label,
            ways=self.ways,
            shots=parse_shots(listed(self.shots)),
            queries=self.queries,
            episodes=self.episodes,
            seed=self.seed,
            group=self.group,
            dirichlet=concentration_of(self.dirichlet if self.concentration is None else self.concentration),
            methods=listed(self.methods),
            encoders=listed(self.encoder),
        )


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it, with flags in place of each dataclass and of its Terminal, `output`."""
    parameters = dict(inspect.signature(command).parameters)
    terminal_flags = parameters.pop("output").annotation.__metadata__ if "output" in parameters else ()
    groups: dict[str, Any] = {name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)}
    flat = [_flag("context", annotation=Context)]
    for name, parameter in parameters.items():
        fields = inspect.signature(groups[name]).parameters.values() if name in groups else [parameter]
        flat += [field.replace(kind=inspect.Parameter.KEYWORD_ONLY) for field in fields]
    flat += terminal_flags

    @functools.wraps(command)
    def run(context: Context, **flags: Any) -> None:
        for name, group in groups.items():
            flags[name] = group(**{field: flags.pop(field) for field in inspect.signature(group).parameters})
        with running(context), ExitStack() as stack:
            if terminal_flags:
                chosen = {flag.name: flags.pop(flag.name) for flag in terminal_flags}
                flags["output"] = stack.enter_context(terminal(**chosen))
            command(**flags)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {flag.name: flag.annotation for flag in flat}
    return run


def listed(text: str | None) -> tuple[str, ...]:
    """The parts of a flag's value that commas separate."""
    return tuple(part.strip() for part in (text or "").split(",") if part.strip())
