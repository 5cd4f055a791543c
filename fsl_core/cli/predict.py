"""fewshot predict"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fsl_core.cli import options as o
from fsl_core.cli.terminal import terminal


def predict(
    model: Annotated[Path, Argument(help="A file from `fewshot fit` or the app.")],
    data: o.Data,
    out: Annotated[Path, Option(help="The CSV to write.")] = Path("predictions.csv"),
    unknown: Annotated[bool, Option("--unknown", help="Call images that are far from every class `unknown`.")] = False,
    encoder: Annotated[str | None, Option(help="Where the model's encoder is, if its file has moved.")] = None,
    plugin: o.Plugin = None,
    table: o.Table = None,
    file_column: o.FileColumn = None,
    where: o.Where = None,
    device: o.Device = "auto",
    seed: o.Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Apply a saved classifier to images."""
    o.use_plugins(plugin)
    from fsl_core.classifier.model import describe_score, load_model
    from fsl_core.figures.text import to_csv
    from fsl_core.storage import write_bytes

    o.spare_inputs(out, model, data, table, Path(data) / "metadata.csv")
    with terminal(as_json) as output:
        classifier, dataset = load_model(model), output.open(data, table, where, file_column)
        predictions = classifier.predict(
            dataset, unknown=unknown, encoder=encoder, device=device, progress=output.progress
        )
        write_bytes(out, to_csv(predictions))
        counts, score = predictions["prediction"].value_counts().to_dict(), classifier.score(predictions, dataset)
        output.table(["prediction", "images"], counts.items())
        output.say(f"Wrote {out}. {describe_score(score)}")
        output.answer({"out": str(out), "images": len(predictions), "predictions": counts, "score": score})
