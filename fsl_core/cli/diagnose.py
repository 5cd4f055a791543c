"""fewshot diagnose"""

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def diagnose(
    data: o.Data,
    label: o.Label = None,
    against: o.Against = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    encoder: o.Encoder = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Test the hypotheses for why few-shot learning fails here, and name the likeliest cause."""
    from fsl_core.diagnostics import run

    with terminal(as_json) as output:
        dataset = output.open(data, table, where, file_column)
        diagnosis = run.diagnose(
            dataset, label=label, against=against, encoder=encoder, seed=seed, device=device, progress=output.progress
        )
        output.say(diagnosis.summary.text)
        for step in diagnosis.summary.suggestions:
            output.say(f"  - {step.text}" + (f"  [fewshot compare {step.flags}]" if step.flags else ""))
        for name, finding in diagnosis.diagnostics.items():
            output.say()
            output.say(f"{name}: {finding.verdict}. {finding.hypothesis}")
            output.say(f"  {finding.reason}")
        for note in diagnosis.notes:
            output.say(note)
        output.answer(diagnosis.to_dict())
