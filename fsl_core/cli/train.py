"""fewshot train"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal
from fsl_core.errors import UserError
from fsl_core.progress import duration

train = typer.Typer(
    help="Train an encoder, a hallucinator or a membership network.", no_args_is_help=True, rich_markup_mode=None
)

Out = Annotated[Path | None, Option(help="The checkpoint to write. By default it joins the app's list.")]
Recipe = Annotated[str, Option(help="quick (minutes on two cores) or paper (the published settings).")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting of the recipe; may be repeated.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Start afresh, and replace --out.")]
Estimate = Annotated[bool, Option("--estimate", help="Show the settings and the estimated time, and stop.")]


@train.command()
def encoder(
    data: o.Data,
    arch: Annotated[str, Option(help="conv4, resnet12 or a timm model.")] = "conv4",
    method: Annotated[
        str, Option(help="protonet, nearest, subspace, simplex, fsn, fsn-learned, cross-entropy or distillation.")
    ] = "protonet",
    pretrained: Annotated[bool, Option("--pretrained", help="Start from the timm model's pretrained weights.")] = False,
    teacher: Annotated[str | None, Option(help="For distillation: the cross-entropy checkpoint.")] = None,
    recipe: Recipe = "quick",
    set_: Set = None,
    out: Out = None,
    overwrite: Overwrite = False,
    estimate: Estimate = False,
    label: o.Label = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Train an encoder episodically, by cross-entropy, or by self-distillation. Run it again to resume."""
    what = {"kind": "encoder", "arch": arch, "method": method, "pretrained": pretrained, "teacher": teacher}
    _train(what, data, recipe, set_, out, overwrite, estimate, label, table, file_column, where, device, seed, as_json)


@train.command()
def hallucinator(
    data: o.Data,
    vector: Annotated[
        bool, Option("--vector", help="Generate pooled vectors (vfh) instead of feature maps (tfh).")
    ] = False,
    encoder: o.Encoder = None,
    recipe: Recipe = "quick",
    set_: Set = None,
    out: Out = None,
    overwrite: Overwrite = False,
    estimate: Estimate = False,
    label: o.Label = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Train a hallucinator on a frozen encoder, and choose its M on validation classes."""
    what = {"kind": "vfh" if vector else "tfh", "encoder": encoder}
    _train(what, data, recipe, set_, out, overwrite, estimate, label, table, file_column, where, device, seed, as_json)


@train.command()
def membership(
    data: o.Data,
    encoder: o.Encoder = None,
    recipe: Recipe = "quick",
    set_: Set = None,
    out: Out = None,
    overwrite: Overwrite = False,
    estimate: Estimate = False,
    label: o.Label = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Train fsn-learned's membership network on cached embeddings."""
    what = {"kind": "membership", "encoder": encoder}
    _train(what, data, recipe, set_, out, overwrite, estimate, label, table, file_column, where, device, seed, as_json)


def _train(
    what: dict[str, Any],
    data: str,
    recipe: str,
    changes: list[str] | None,
    out: Path | None,
    overwrite: bool,
    estimate: bool,
    label: str | None,
    table: Path | None,
    file_column: str | None,
    where: list[str] | None,
    device: str,
    seed: int,
    as_json: bool,
) -> None:
    from fsl_core import ranks
    from fsl_core.device import describe_device
    from fsl_core.training.recipes import Request
    from fsl_core.training.train import Training

    if bare := [change for change in changes or () if "=" not in change]:
        raise UserError(f"--set {bare[0]} has no value. Write it as NAME=VALUE, such as steps=500.")
    settings = dict(change.split("=", 1) for change in changes or ())
    if out:
        o.spare_inputs(out, data, table, what.get("teacher"), what.get("encoder"))
    with terminal(as_json) as output:
        request = Request(
            **what, out=str(out or ""), label=label, preset=recipe, settings=settings, seed=seed, device=device
        )
        training = Training(output.open(data, table, where, file_column), request)
        with ranks.joined(training.setup.device):
            split = training.split
            output.table(["setting", "value", "source"], training.settings_table())
            output.say(
                f"Classes: {len(split.train)} base, {len(split.val)} validation, {len(split.test)} test, from "
                f"{split.rule}."
            )
            if not estimate and training.check_output(overwrite):
                output.say("Resuming an interrupted run.")
            seconds = training.estimate() if ranks.world() == 1 else None
            if seconds:
                output.say(
                    f"Estimated time for the whole run: {duration(seconds)} on "
                    f"{describe_device(training.setup.device)}."
                )
            if estimate:
                output.answer({"estimated_seconds": seconds, "settings": training.about["settings"]})
                return
            checkpoint = training.run(output.progress, overwrite=overwrite)
        about = checkpoint.about
        output.say(f"Wrote {checkpoint.path}: {about['metrics']['validation_accuracy']:.1%} on validation classes.")
        output.answer({"checkpoint": str(checkpoint.path), **about})
