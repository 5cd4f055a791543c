"""fewshot report, and fewshot replay of its record"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_report_folder


def report(
    output: o.PluginTerminal,
    data: o.Data,
    out: Annotated[Path, Option(help="A new folder, or one that holds an earlier report.")],
    against: o.Against = None,
    comparing: o.Comparing = o.Comparing(),
    site: o.Site = None,
    good: o.Good = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
) -> None:
    """Write an offline HTML report, beside its figures, its tables and a run record."""
    from fsl_core.reports.records import RECORD_FILE
    from fsl_core.specs.request import AssessmentSpec, ReportSpec
    from fsl_core.studies.assess.planning import filled_assessment

    comparison = comparing.spec()
    encoders = comparison.encoders or ()
    assessment = AssessmentSpec(comparison.label, good=good, encoders=encoders, seed=comparison.seed, site=site)
    dataset = output.open(reading.spec(data), comparison.label)
    if good or site:
        filled_assessment(dataset, assessment, output.settings)  # a mistake in it is named before the work
    check_report_folder(out, dataset, overwrite)
    page = output.run(dataset, ReportSpec(comparison, against, assessment)).write(out, overwrite)
    output.say(f"Wrote {page}")
    output.answer({"report": str(page), "record": str(out / RECORD_FILE)})


def replay(
    output: o.PluginTerminal,
    record: Annotated[Path, Argument(help="A record.json, or the folder that holds it.")],
    data: Annotated[str | None, Option(help="Where the data is, if it has moved.")] = None,
    table: Annotated[Path | None, Option(help="Where the label table is, if it has moved.")] = None,
    out: Annotated[Path | None, Option(help="A folder in which to write the tables and figures again.")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run a record again, and check that it gives the same numbers. Exits 1 if it does not."""
    from fsl_core.figures import tables
    from fsl_core.reports.records import RECORD, RECORD_FILE, recorded_data, run_again, with_checkpoints_found
    from fsl_core.reports.report import compose_report

    path = record / RECORD_FILE if record.is_dir() else record
    recorded = with_checkpoints_found(RECORD.load(path), output.settings)
    dataset = recorded_data(recorded, data, table, output.settings, output.progress)
    if out:
        check_report_folder(out, dataset, overwrite, path)
    again = run_again(recorded, dataset, output.settings, output.progress)
    results = tables.intervals_table(again.comparison)
    output.table(results.header, results.rows)
    output.say(*again.changes)
    output.say("The numbers are reproduced." if again.reproduced else "The numbers differ from the record's.")
    if out:
        report = compose_report(
            dataset, again.comparison, again.diagnosis, output.settings, output.progress, again.answer
        )
        output.say(f"Wrote {report.write(out, overwrite)}")
    output.answer(again.comparison.to_dict() | {"reproduced": again.reproduced, "changes": again.changes})
    if not again.reproduced:
        raise Exit(1)
