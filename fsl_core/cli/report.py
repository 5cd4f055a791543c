"""fewshot report"""

from pathlib import Path
from typing import Annotated

from typer import Option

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
    dataset = output.open(reading.spec(data))
    if good or site:
        filled_assessment(dataset, assessment, output.settings)  # a mistake in it is named before the work
    check_report_folder(out, dataset, overwrite)
    page = output.run(dataset, ReportSpec(comparison, against, assessment)).write(out, overwrite)
    output.say(f"Wrote {page}")
    output.answer({"report": str(page), "record": str(out / RECORD_FILE)})
