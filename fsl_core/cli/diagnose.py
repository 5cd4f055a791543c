"""fewshot diagnose"""

from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def diagnose(
    data: o.Data,
    label: o.Label = None,
    against: o.Against = None,
    group: Annotated[
        str | None, Option(help="Keep this labelling's groups apart; `repeats` for those found, `none` for no search.")
    ] = None,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Test the hypotheses for why few-shot learning fails here, and name the likeliest cause."""
    from fsl_core.specs.request import DiagnosisSpec

    with terminal(as_json, device) as output:
        dataset = output.open(reading.spec(data))
        diagnosis = output.run(dataset, DiagnosisSpec(label, against, encoder, seed, group))
        output.notify(*diagnosis.leak.notices)
        output.say(diagnosis.summary.text)
        for step in diagnosis.summary.suggestions:
            output.say(f"  - {step.remedy}")
        for name, finding in diagnosis.diagnostics.items():
            output.say()
            output.say(f"{name}: {finding.verdict}. {finding.hypothesis}")
            output.say(f"  {finding.reason}")
        for note in diagnosis.notes:
            output.say(note)
        output.answer(diagnosis.to_dict())
