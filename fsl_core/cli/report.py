"""fewshot report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.outputs import ReportFolder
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
    dirichlet: o.Dirichlet = False,
    concentration: o.Concentration = None,
    good: o.Good = None,
    plugin: o.Plugin = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoders = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Write an offline HTML report, beside its figures, its tables and a run record."""
    from fsl_core.reports.records import RECORD_FILE
    from fsl_core.reports.report import run_report
    from fsl_core.specs.assess import AssessmentSpec
    from fsl_core.specs.compare import DUPLICATES, ComparisonSpec, concentration_of, parse_shots
    from fsl_core.specs.report import ReportSpec
    from fsl_core.studies.assess.planning import filled_assessment

    comparison = ComparisonSpec(
        label=label,
        ways=ways,
        shots=parse_shots(o.listed(shots)),
        queries=queries,
        episodes=episodes,
        seed=seed,
        group=group,
        dirichlet=concentration_of(dirichlet if concentration is None else concentration),
        methods=o.listed(methods),
        encoders=o.listed(encoder),
    )
    objects = None if group == DUPLICATES else group  # an assessment keeps those apart unasked
    assessment = AssessmentSpec(label, objects, good, encoders=comparison.encoders or (), seed=seed)
    with terminal(as_json, device, plugin) as output:
        dataset = output.open(reading.spec(data))
        if good:
            filled_assessment(dataset, assessment, output.settings)  # a mistake in it is named before the work
        destination = ReportFolder(out, overwrite, output, dataset)
        spec = ReportSpec(comparison, against, assessment)
        page = destination.write(run_report(dataset, spec, output.settings, output.progress))
        output.say(f"Wrote {page}")
        output.answer({"report": str(page), "record": str(out / RECORD_FILE)})
