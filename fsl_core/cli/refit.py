"""fewshot refit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read


def refit(
    output: o.PluginTerminal,
    model: o.Model,
    data: o.Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    label: Annotated[str | None, Option(help="The labelling that holds the corrections.")] = None,
    encoder: o.MovedEncoder = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Fit a saved classifier again with further labels, such as a corrected table of its predictions."""
    from fsl_core.classifier.inputs import data_for
    from fsl_core.classifier.model import is_model, load_model
    from fsl_core.specs.request import RefitSpec

    earlier = load_model(model).info
    dataset = data_for(earlier, reading.spec(data), output.open)
    inputs = files_read(output.settings, model, encoders=earlier.encoder_names(encoder))
    check_file(out, dataset, inputs, overwrite, "a saved classifier", is_model)
    fitted = output.run(dataset, RefitSpec(str(model), label, encoder, seed))
    fitted.save(out)
    output.say(f"Wrote {out}. {fitted.describe()}")
    output.say(f"To compare the two on other labelled images: fewshot evaluate {out} DATA --against {model}")
    output.answer({"model": str(out), "classes": fitted.classes, "reviewed": len(fitted.info.reviewed)})
