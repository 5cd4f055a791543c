"""fewshot train"""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from fsl_core.base.errors import UserError
from fsl_core.base.progress import duration
from fsl_core.base.schema import as_json, validated
from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read
from fsl_core.cli.terminal import Terminal
from fsl_core.specs.data import DataSpec

if TYPE_CHECKING:
    from fsl_core.data.dataset import Dataset
    from fsl_core.encoders.networks.checkpoint import Checkpoint
    from fsl_core.specs.request import TrainingSpec

train = typer.Typer(
    help="Train an encoder, a hallucinator or a membership network.", no_args_is_help=True, rich_markup_mode=None
)


@dataclass(frozen=True)
class Run:
    """The flags of every kind of training."""

    recipe: Annotated[str, Option(help="quick (minutes on two cores) or paper (the published settings).")] = "quick"
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting of the recipe; may be repeated.")
    ] = None
    out: Annotated[Path | None, Option(help="The checkpoint to write. By default it joins the app's list.")] = None
    overwrite: Annotated[bool, Option("--overwrite", help="Start afresh, and replace --out.")] = False
    estimate: Annotated[bool, Option("--estimate", help="Show the settings and the estimated time, and stop.")] = False
    label: o.Label = None
    seed: o.Seed = 0

    def spec(self, **what: object) -> "TrainingSpec":
        """The request, given the fields that say what is trained."""
        from fsl_core.specs.request import TrainingSpec

        if bare := [change for change in self.changes or () if "=" not in change]:
            raise UserError(f"--set {bare[0]} has no value. Write it as NAME=VALUE, such as steps=500.")
        changes = dict(change.split("=", 1) for change in self.changes or ())
        return validated(
            TrainingSpec,
            **what,
            out=self.out or "",
            label=self.label,
            preset=self.recipe,
            changes=changes,
            seed=self.seed,
        )


def encoder(
    output: o.PluginTerminal,
    data: o.Data,
    arch: Annotated[str, Option(help="conv4, resnet12 or a timm model.")] = "conv4",
    method: Annotated[
        str, Option(help="protonet, nearest, subspace, simplex, fsn, fsn-learned, cross-entropy or distillation.")
    ] = "protonet",
    pretrained: Annotated[bool, Option("--pretrained", help="Start from the timm model's pretrained weights.")] = False,
    teacher: Annotated[str | None, Option(help="For distillation: the cross-entropy checkpoint.")] = None,
    run: Run = Run(),
    reading: o.Reading = o.Reading(),
) -> None:
    """Train an encoder episodically, by cross-entropy, or by self-distillation. Run it again to resume."""
    spec = run.spec(network="encoder", arch=arch, method=method, pretrained=pretrained, teacher=teacher)
    _train(output, reading.spec(data), spec, run)


def hallucinator(
    output: o.DeviceTerminal,
    data: o.Data,
    vector: Annotated[
        bool, Option("--vector", help="Generate pooled vectors (vfh) instead of feature maps (tfh).")
    ] = False,
    encoder: o.Encoder = None,
    run: Run = Run(),
    reading: o.Reading = o.Reading(),
) -> None:
    """Train a hallucinator on a frozen encoder, and choose its M on validation classes."""
    _train(output, reading.spec(data), run.spec(network="vfh" if vector else "tfh", encoder=encoder), run)


def membership(
    output: o.DeviceTerminal,
    data: o.Data,
    encoder: o.Encoder = None,
    run: Run = Run(),
    reading: o.Reading = o.Reading(),
) -> None:
    """Train fsn-learned's membership network on cached embeddings."""
    _train(output, reading.spec(data), run.spec(network="membership", encoder=encoder), run)


for command in (encoder, hallucinator, membership):
    train.command()(o.expanded(command))


def _train(output: Terminal, data: DataSpec, spec: "TrainingSpec", run: Run) -> None:
    from fsl_core.base import ranks
    from fsl_core.base.device import describe_device
    from fsl_core.encoders.networks.checkpoint import is_checkpoint
    from fsl_core.training.loop import resume_path
    from fsl_core.training.train import Training

    dataset = output.open(data, spec.label)
    if run.out and not run.estimate:
        inputs = files_read(output.settings, encoders=[spec.encoder, spec.teacher])
        for path in (run.out, resume_path(run.out)):
            check_file(path, dataset, inputs, run.overwrite, "a checkpoint", is_checkpoint)
    training = Training(dataset, spec, output.settings)
    with ranks.joined(output.settings):
        output.table(["setting", "value", "source"], training.settings_table())
        output.say(training.classes_text())
        if not run.estimate and training.check_output(run.overwrite):
            output.say("Resuming an interrupted run.")
        seconds = training.estimate() if ranks.world() == 1 else None
        if seconds:
            device = describe_device(training.setup.device)
            output.say(f"Estimated time for the whole run: {duration(seconds)} on {device}.")
        if run.estimate:
            output.answer({"estimated_seconds": seconds, "settings": training.info.settings})
            return
        checkpoint = training.run(output.progress, overwrite=run.overwrite)
    assert checkpoint.info.metrics
    accuracy = checkpoint.info.metrics.validation_accuracy
    output.say(f"Wrote {checkpoint.path}: {accuracy:.1%} on {training.split.validated_on}.")
    output.say(_how_to_compare(checkpoint, dataset, data))
    described = {name: value for name, value in as_json(checkpoint.info).items() if name != "seen"}
    output.answer({"checkpoint": str(checkpoint.path), **described})


def _how_to_compare(checkpoint: "Checkpoint", dataset: "Dataset", data: DataSpec) -> str:
    """The command that compares the checkpoint on the classes that were held out of `data`."""
    from fsl_core.training.advice import NONE_HELD_OUT, held_out_filter, rivals

    if not (where := held_out_filter(checkpoint.info, dataset, {})):
        return NONE_HELD_OUT
    encoders, methods = rivals(checkpoint)
    if checkpoint.info.encoder:
        methods[-1] += f":checkpoint={checkpoint.path}"
    options = as_json(data) | {"where": where, "label": checkpoint.info.label}
    options |= {"encoder": ",".join(encoders), "methods": ",".join(methods)}
    words = ["fewshot", "compare", str(options.pop("data"))]
    for name, value in options.items():
        for one in filter(None, value if isinstance(value, list | tuple) else [value]):
            words += [f"--{name.replace('_', '-')}", *([] if one is True else [str(one)])]
    typed = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    return f"To compare it on the held-out classes: {typed}"
