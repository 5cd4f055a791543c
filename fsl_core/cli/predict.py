"""fewshot predict"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.base.errors import listing
from fsl_core.base.notices import warning
from fsl_core.base.schema import plain
from fsl_core.base.storage import write_bytes
from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read


def predict(
    output: o.PluginTerminal,
    model: o.Model,
    data: o.Data,
    out: Annotated[Path, Option(help="The CSV to write.")] = Path("predictions.csv"),
    unknown: Annotated[bool, Option("--unknown", help="Call images that are far from every class `unknown`.")] = False,
    encoder: o.MovedEncoder = None,
    heat_maps: Annotated[Path | None, Option(metavar="DIR", help="Draw where each image's evidence lies.")] = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Apply a saved classifier to images."""
    from fsl_core.classifier.inputs import data_for, reading_notices
    from fsl_core.classifier.model import load_model
    from fsl_core.classifier.predictions import VERDICT, is_predictions, score_predictions, wrong_verdicts
    from fsl_core.figures.text import to_csv
    from fsl_core.reports.heat_maps import check_folder, write_heat_maps
    from fsl_core.specs.request import PredictionSpec

    classifier = load_model(model)
    info, dataset = classifier.info, data_for(classifier.info, reading.spec(data), output.open)
    output.notify(*reading_notices(info, dataset))
    inputs = files_read(output.settings, model, encoders=info.encoder_names(encoder))
    check_file(out, dataset, inputs, overwrite, "a table of predictions", is_predictions)
    if heat_maps:
        check_folder(heat_maps, dataset, overwrite, out)
    predictions = output.run(dataset, PredictionSpec(str(model), unknown, encoder))
    if len(predictions) < len(dataset):
        lost = listing(sorted(set(dataset.ids) - set(predictions["id"])))
        output.notify(warning("undecodable", f"These images could not be decoded, and have no row: {lost}."))
    write_bytes(out, to_csv(predictions))
    if heat_maps:
        write_heat_maps(classifier, dataset, heat_maps, encoder, output.settings, output.progress)
        output.say(f"Drew the heat maps in {heat_maps}.")
    counts = predictions["prediction"].value_counts().to_dict()
    score = score_predictions(info, predictions, dataset)
    output.table(["prediction", "images"], counts.items())
    answer = {"out": str(out), "images": len(predictions), "predictions": counts, "score": plain(score)}
    if VERDICT in predictions:
        answer["verdicts"] = verdicts = predictions[VERDICT].value_counts().to_dict()
        output.say(f"By its threshold, {verdicts.get('pass', 0):,} pass and {verdicts.get('fail', 0):,} fail.")
        if mistakes := wrong_verdicts(info, predictions, dataset):
            output.say(mistakes)
    output.say(f"Wrote {out}. {score or ''}")
    output.answer(answer)
