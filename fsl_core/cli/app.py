"""fewshot app"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsl_core.base.errors import UserError
from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def app(
    data: Annotated[
        str | None, Argument(help="The data to open. Without it, the first screen offers your recent data.")
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 8501.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    host: Annotated[
        str, Option(help="The address to listen on. Any but this machine's own needs --data-root.")
    ] = "127.0.0.1",
    data_root: Annotated[Path | None, Option(help="The only folder from which the app may open data.")] = None,
    plugin: o.Plugin = None,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
) -> None:
    """Open the app in a browser."""
    from fsl_app.guard import is_loopback
    from fsl_app.launch import Launch

    if data_root and not data_root.is_dir():
        raise UserError(f"--data-root {data_root} is not a folder. Name the folder that holds the data.")
    if not is_loopback(host):
        if not data_root:
            raise UserError(
                f"Serving on {host} lets others with the token browse this machine. Name the folder that they "
                "may see with --data-root."
            )
        print(
            f"Warning: plain HTTP is not encrypted. Whoever has the token, or reads it on the network, can see "
            f"{data_root} and all saved work. An SSH tunnel or an HTTPS proxy keeps it secret.",
            file=sys.stderr,
        )
    # Paths on the command line are relative to the shell's folder, not to --data-root.
    if data and data != "demo" and Path(data).exists():
        data = str(Path(data).absolute())
    reading = replace(reading, table=reading.table and reading.table.absolute())
    with terminal(False, device, plugin, data_root) as output:
        output.settings.check_writable()
        spec = output.open(reading.spec(data)).spec if data else None
    from fsl_app.server import serve

    serve(Launch(output.settings, spec, encoder, seed), host=host, port=port, browser=not no_browser)
