"""fewshot replay"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def replay(
    record: Annotated[Path, Argument(help="A record.json, or the folder that holds it.")],
    data: Annotated[str | None, Option(help="Where the data is, if it has moved.")] = None,
    table: Annotated[Path | None, Option(help="Where the label table is, if it has moved.")] = None,
    out: Annotated[Path | None, Option(help="A folder in which to write the tables and figures again.")] = None,
    plugin: o.Plugin = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Run a record again, and check that it gives the same numbers. Exits 1 if it does not."""
    o.use_plugins(plugin)
    from fsl_core.figures import records, tables

    with terminal(as_json) as output:
        again = records.replay(record, data, table, device, output.progress)
        results = tables.results_table(again.comparison)
        output.table(results.header, results.rows)
        for change in again.changes:
            output.say(change)
        output.say("The numbers are reproduced." if again.reproduced else "The numbers differ from the record's.")
        if out:
            from fsl_core.figures.report import write_report

            page = write_report(out, again.dataset, again.comparison, again.diagnosis, device, output.progress)
            output.say(f"Wrote {page}")
        output.answer(again.comparison.to_dict() | {"reproduced": again.reproduced, "changes": again.changes})
    if not again.reproduced:
        raise Exit(1)
