"""fewshot replay"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fsl_core.cli import options as o
from fsl_core.cli.outputs import ReportFolder
from fsl_core.cli.terminal import terminal


def replay(
    record: Annotated[Path, Argument(help="A record.json, or the folder that holds it.")],
    data: Annotated[str | None, Option(help="Where the data is, if it has moved.")] = None,
    table: Annotated[Path | None, Option(help="Where the label table is, if it has moved.")] = None,
    out: Annotated[Path | None, Option(help="A folder in which to write the tables and figures again.")] = None,
    overwrite: o.Overwrite = False,
    plugin: o.Plugin = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Run a record again, and check that it gives the same numbers. Exits 1 if it does not."""
    from fsl_core.figures import tables
    from fsl_core.reports import replay as replaying
    from fsl_core.reports.records import RECORD, RECORD_FILE

    with terminal(as_json, device, plugin) as output:
        path = record / RECORD_FILE if record.is_dir() else record
        recorded = RECORD.load(path)
        dataset = replaying.recorded_data(recorded, data, table, output.settings, output.progress)
        destination = ReportFolder(out, overwrite, output, dataset, path) if out else None
        again = replaying.replay(recorded, dataset, output.settings, output.progress)
        results = tables.results_table(again.comparison)
        output.table(results.header, results.rows)
        for change in again.changes:
            output.say(change)
        output.say("The numbers are reproduced." if again.reproduced else "The numbers differ from the record's.")
        if destination:
            output.say(f"Wrote {destination.write_results(again.comparison, again.diagnosis, again.answer)}")
        output.answer(again.comparison.to_dict() | {"reproduced": again.reproduced, "changes": again.changes})
    if not again.reproduced:
        raise Exit(1)
