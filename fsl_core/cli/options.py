"""The arguments that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsl_core.errors import UserError

Data = Annotated[
    str, Argument(help="A folder, a zip, a label table, an .npz or .npy, demo, cifar100, omniglot, dtd or aircraft.")
]
Table = Annotated[Path | None, Option(help="A label table: CSV, TSV, xlsx, JSON Lines or Parquet.")]
FileColumn = Annotated[str | None, Option(help="The table's column of file names, where several could be.")]
Where = Annotated[list[str] | None, Option(metavar="COLUMN=VALUE", help="Keep only these images; may be repeated.")]
Encoder = Annotated[
    str | None,
    Option(help="resnet18 (the default), resnet50, dinov2-small, pixels, timm:NAME, hf:NAME or a checkpoint."),
]
Encoders = Annotated[str | None, Option(help="Encoders or checkpoints, separated by commas. The default is resnet18.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed of all random choices.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout, and all else on stderr.")]
Label = Annotated[str | None, Option(help="The labelling that is the task.")]
Against = Annotated[
    str | None, Option(help="A second labelling that may dominate the embedding. Without one, clusters stand in.")
]
Methods = Annotated[
    str | None, Option(help="Separated by commas, with options as in fsn:dim=4. The first is the baseline.")
]
Ways = Annotated[int | None, Option(help="Classes in an episode.")]
Shots = Annotated[str | None, Option(help="Support images for each class; several are separated by commas.")]
Queries = Annotated[int | None, Option(help="Queries for each class.")]
Episodes = Annotated[int, Option(help="How many episodes to draw.")]
Group = Annotated[
    str | None, Option(help="Keep each group of this labelling (or `duplicates`) on one side of an episode.")
]
Plugin = Annotated[list[Path] | None, Option(help="A Python file that registers your own methods; may be repeated.")]
EpisodeFile = Annotated[Path | None, Option(help="An episode file saved from the app.")]


def listed(text: str | None) -> list[str] | None:
    return [part.strip() for part in text.split(",") if part.strip()] if text else None


def use_plugins(paths: list[Path] | None) -> None:
    """Through the environment, so that the app's workers load them too."""
    if paths:
        known = filter(None, os.environ.get("FEWSHOT_PLUGINS", "").split(os.pathsep))
        os.environ["FEWSHOT_PLUGINS"] = os.pathsep.join([*known, *(str(path.absolute()) for path in paths)])


def spare_inputs(out: Path, *inputs: str | Path | None) -> None:
    if any(given and Path(given).resolve() == out.resolve() for given in inputs):
        raise UserError(f"--out would replace {out}, which this command reads. Choose another name.")
