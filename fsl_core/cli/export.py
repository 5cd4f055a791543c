"""fewshot export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.base.notices import Remedy, warning
from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read
from fsl_core.specs.defaults import PRECISION


def export(
    output: o.PlainTerminal,
    model: o.Model,
    out: Annotated[Path, Option(help="The ONNX file to write.")] = Path("model.onnx"),
    precision: o.Precision = PRECISION,
    unknown: o.Unknown = False,
    encoder: o.MovedEncoder = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Write a saved classifier as one ONNX file, which runs without torch, and beside it a program that runs it."""
    from fsl_core.base.storage import write_bytes
    from fsl_core.classifier.model import load_model
    from fsl_core.classifier.onnx.export import is_exported
    from fsl_core.classifier.onnx.sample import may_replace, sample_name, sample_program
    from fsl_core.data.dataset import Dataset
    from fsl_core.specs.request import ExportSpec

    info = load_model(model).info
    inputs = files_read(output.settings, model, encoders=info.encoder_names(encoder))
    check_file(out, None, inputs, overwrite, "an ONNX file", is_exported)
    exported = output.run(Dataset.empty(), ExportSpec(str(model), encoder, precision, unknown))
    write_bytes(out, exported.content)
    output.say(
        f"Wrote {out} ({len(exported.content) / 1e6:.1f} MB). On {exported.checked} test pictures its "
        f"probabilities are within {exported.largest_difference:.1g} of the model's."
    )
    sample = out.with_name(sample_name(out.name))
    if overwrite or may_replace(sample, out.name):
        write_bytes(sample, sample_program(info, out.name).encode())
        output.say(f"Wrote {sample}, which classifies images with it: python {sample} IMAGES")
    else:
        text = f"{sample} differs from the program that runs the file, and was left as it is."
        output.notify(warning("sample-kept", text, Remedy("Replace it", {"overwrite": True})))
    output.say(*exported.notes)
    output.answer(
        {
            "out": str(out),
            "sample": str(sample),
            "classes": info.classes,
            "outputs": exported.outputs,
            "largest_difference": exported.largest_difference,
            "notes": exported.notes,
        }
    )
