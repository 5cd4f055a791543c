"""fewshot diagnose"""

from fsl_core.cli import options as o


def diagnose(
    output: o.DeviceTerminal,
    data: o.Data,
    label: o.Label = None,
    against: o.Against = None,
    group: o.Objects = None,
    reading: o.Reading = o.Reading(),
    encoder: o.Encoder = None,
    seed: o.Seed = 0,
) -> None:
    """Test the hypotheses for why few-shot learning fails here, and name the likeliest cause."""
    from fsl_core.specs.request import DiagnosisSpec

    dataset = output.open(reading.spec(data), label)
    diagnosis = output.run(dataset, DiagnosisSpec(label, against, encoder, seed, group))
    output.notify(*diagnosis.leak.notices)
    output.say(diagnosis.summary.text)
    for step in diagnosis.summary.suggestions:
        output.say(f"  - {step.remedy(diagnosis.settings.group)}")
    for name, finding in diagnosis.diagnostics.items():
        output.say("")
        output.say(f"{name}: {finding.verdict}. {finding.hypothesis}")
        output.say(f"  {finding.reason}")
    output.say(*diagnosis.notes)
    output.answer(diagnosis.to_dict())
