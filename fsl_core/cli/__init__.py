"""The fewshot command. Each command imports the core when it runs, so that `--help` stays instant."""

import io
import os
import sys

import typer

from fsl_core.cli import (
    app,
    assess,
    cache,
    compare,
    diagnose,
    encode,
    evaluate,
    export,
    find,
    fit,
    inspect,
    predict,
    report,
    train,
)
from fsl_core.cli.options import expanded

cli = typer.Typer(
    help="See whether few-shot learning works on your images, with which method, and why it fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    app.app,
    inspect.inspect,
    assess.assess,
    encode.encode,
    compare.compare,
    diagnose.diagnose,
    find.find,
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    evaluate.audit,
    fit.refit,
    export.export,
    report.report,
    report.replay,
    cache.cache,
):
    cli.command()(expanded(command))
cli.add_typer(train.train, name="train")


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A mistake in the input exits with 2."""
    # Before torch loads: its threads otherwise spin while they wait, against whatever shares their cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(arguments, prog_name="fewshot")
