"""fewshot compare"""

from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from typer import Option

from fsl_core.base.errors import counted
from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_report_folder


def compare(
    output: o.PluginTerminal,
    data: o.Data,
    comparing: o.Comparing = o.Comparing(),
    episode: o.EpisodeFile = None,
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Ask every image once, with the rest as support.")
    ] = False,
    resample: Annotated[str | None, Option(help="What the data interval resamples: images, groups or classes.")] = None,
    sweep: Annotated[
        str | None, Option(metavar="METHOD:OPTION=A,B,…", help="Run a method at each value, as in fsn:dim=1,2,4.")
    ] = None,
    pool: Annotated[
        bool, Option("--pool", help="Pool the checkpoints whose trainings differ only in their seed.")
    ] = False,
    out: Annotated[Path | None, Option(help="A folder for the tables, the figures and a run record.")] = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
) -> None:
    """Compare methods, shots and encoders on the same episodes."""
    from fsl_core.base.schema import plain
    from fsl_core.figures import tables
    from fsl_core.figures.conclusion import conclusion
    from fsl_core.figures.remarks import remarks
    from fsl_core.methods.registry import swept
    from fsl_core.specs.episode import EPISODE
    from fsl_core.specs.request import ComparisonSpec

    spec = replace(comparing.spec(), leave_one_out=leave_one_out or None, resample=resample)
    if sweep:
        spec = replace(spec, methods=(*(spec.methods or ()), *swept(sweep)))
    if episode:
        given = EPISODE.load(episode).checked(episode)
        spec = ComparisonSpec(methods=spec.methods, encoders=spec.encoders, group=spec.group, episode=given)
    dataset = output.open(reading.spec(data), spec.label)
    if out:
        check_report_folder(out, dataset, overwrite, episode)
    comparison = output.run(dataset, spec)
    encoded = counted(comparison.about.encoded, "image")
    output.say(f"{tables.describe(comparison)} {encoded} encoded, on {comparison.about.device}.")
    shown = [tables.intervals_table(comparison), tables.differences_table(comparison)]
    for one in [*shown, tables.pooled_table(comparison)] if pool else shown:
        if one.rows:
            output.say("")
            output.table(one.header, one.rows)
            output.say(one.caption)
    output.say("")
    if pool and not comparison.pooled():
        output.say("Nothing is pooled: no two encoders or checkpoints are trainings that differ only in their seed.")
    output.say(*remarks(comparison))
    output.say(*conclusion(comparison))
    if out:
        from fsl_core.reports.report import compose_report

        report = compose_report(dataset, comparison, None, output.settings, output.progress)
        output.say(f"Wrote {report.write(out, overwrite)}")
    output.answer(comparison.to_dict() | ({"pooled": plain(comparison.pooled())} if pool else {}))
