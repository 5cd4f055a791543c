"""fewshot app"""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal
from fsl_core.errors import UserError

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def app(
    data: Annotated[
        str | None, Argument(help="The data to open. Without it, the app goes on where you left off.")
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 8501.")] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Do not open a browser.")] = False,
    host: Annotated[
        str, Option(help="The address to listen on. Any but this machine's own needs --data-root.")
    ] = "127.0.0.1",
    data_root: Annotated[Path | None, Option(help="The only folder from which the app may open data.")] = None,
    plugin: o.Plugin = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
) -> None:
    """Open the app in a browser."""
    # Before torch loads: its threads otherwise spin while they wait, against the browser on the same cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    o.use_plugins(plugin)
    if data_root and not data_root.is_dir():
        raise UserError(f"--data-root {data_root} is not a folder. Name the folder that holds the data.")
    if host not in _LOOPBACK:
        if not data_root:
            raise UserError(
                f"Serving on {host} lets others browse this machine. Name the folder that they may see with "
                "--data-root."
            )
        print(
            f"Warning: the app has no login. Anyone who can reach {host} can see {data_root}, and all saved work.",
            file=sys.stderr,
        )
    if data and Path(data).exists():
        data = str(Path(data).absolute())
    if data_root:
        os.environ["FEWSHOT_DATA_ROOT"] = str(data_root.absolute())
    with terminal(as_json=False) as output:
        origin = dict(output.open(data, table and table.absolute(), where, file_column).origin) if data else None
    from fsl_app.server import serve

    serve(origin, encoder, device, seed, host=host, port=port, browser=not no_browser)
