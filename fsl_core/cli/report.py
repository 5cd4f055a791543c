"""fewshot report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def report(
    data: o.Data,
    out: Annotated[Path, Option(help="A new folder, or one that holds an earlier report.")],
    label: o.Label = None,
    against: o.Against = None,
    methods: o.Methods = None,
    ways: o.Ways = None,
    shots: o.Shots = None,
    queries: o.Queries = None,
    episodes: o.Episodes = 600,
    group: o.Group = None,
    plugin: o.Plugin = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    encoder: o.Encoders = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Write an offline HTML report, beside its figures, its tables and a run record."""
    o.use_plugins(plugin)
    from fsl_core.evaluation.protocol import parse_shots
    from fsl_core.figures.report import full_report

    settings = {
        "label": label,
        "methods": o.listed(methods),
        "encoders": o.listed(encoder),
        "ways": ways,
        "shots": parse_shots(o.listed(shots)),
        "queries": queries,
        "episodes": episodes,
        "group": group,
        "seed": seed,
    }
    with terminal(as_json) as output:
        page = full_report(
            out, output.open(data, table, where, file_column), settings, against, device, output.progress
        )
        output.say(f"Wrote {page}")
        output.answer({"report": str(page), "record": str(out / "record.json")})
