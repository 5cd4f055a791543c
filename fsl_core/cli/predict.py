"""fewshot predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from fsl_core.base import ranks
from fsl_core.base.errors import counted
from fsl_core.base.notices import as_texts
from fsl_core.base.schema import Json, plain
from fsl_core.base.storage import replacing
from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read
from fsl_core.cli.terminal import Terminal
from fsl_core.specs.defaults import PRECISION

if TYPE_CHECKING:
    import pandas as pd

    from fsl_core.classifier.model import Model
    from fsl_core.classifier.prediction_run import PredictionRun

_MOST_LISTED = 5


def predict(
    output: o.PluginTerminal,
    model: o.Model,
    data: o.Data,
    out: Annotated[Path, Option(help="The CSV to write.")] = Path("predictions.csv"),
    precision: o.Precision = PRECISION,
    unknown: o.Unknown = False,
    encoder: o.MovedEncoder = None,
    heat_maps: Annotated[Path | None, Option(metavar="DIR", help="Draw where each image's evidence lies.")] = None,
    sort_into: Annotated[Path | None, Option(metavar="DIR", help="Copy the images into a folder a class.")] = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Apply a saved classifier to images. Every input gets a row, even one that cannot be read.

    An interrupted run resumes when it is started again. Under torchrun the ranks share the work.
    """
    from fsl_core.classifier import sorting
    from fsl_core.classifier.inputs import data_for, reading_notices
    from fsl_core.classifier.model import load_model
    from fsl_core.classifier.prediction_run import PredictionRun
    from fsl_core.classifier.predictions import is_predictions
    from fsl_core.classifier.scoring.score import scored_rows

    classifier, spec = load_model(model), reading.spec(data)
    scratch = classifier.scratch(output.settings, spec, unknown, precision)
    with ranks.joined(output.settings), scratch as output.settings:
        info, dataset = classifier.info, data_for(classifier.info, spec, output.open)
        output.notify(*reading_notices(info, dataset))
        inputs = files_read(output.settings, model, encoders=info.encoder_names(encoder))
        check_file(out, dataset, inputs, overwrite, "a table of predictions", is_predictions)
        if heat_maps:
            from fsl_core.reports.heat_maps import check_folder

            check_folder(heat_maps, dataset, overwrite, out)
        if sort_into:
            sorting.check_sorting(sort_into, dataset, info.classes)
        run = PredictionRun(classifier, dataset, encoder, unknown, precision, output.settings, output.progress)
        run.classify(scored_rows(classifier, dataset))
        if ranks.rank() == 0:
            with ranks.alone():
                output.answer(_write_results(output, classifier, run, out, heat_maps, sort_into))


def _write_results(
    output: Terminal, model: "Model", run: "PredictionRun", out: Path, heat_maps: Path | None, sort_into: Path | None
) -> Json:
    """Write and print all that follows from a finished run. Returns the command's JSON."""
    from fsl_core.classifier import sorting
    from fsl_core.classifier.predictions import (
        UNREADABLE,
        VERDICT,
        decision_counts,
        no_class,
        readable,
        tally,
        unreadable,
        unreadable_notices,
    )
    from fsl_core.classifier.scoring.score import score_predictions
    from fsl_core.figures.text import write_csv

    info, dataset, encoder, settings = model.info, run.dataset, run.encoder, output.settings
    if run.resumed:
        output.say(f"Resumed an interrupted run, which had classified {counted(run.resumed, 'input')}.", aside=True)
    with replacing(out) as scratch, scratch.open("wb") as file:
        write_csv(file, run.tables)
    predictions = run.table(probabilities=bool(info.defects))  # with a verdict, they decide the class
    trust = _report_trust(output, model, predictions, run.precision)
    output.notify(*unreadable_notices(predictions))
    if heat_maps:
        from fsl_core.reports.heat_maps import write_heat_maps

        write_heat_maps(model, dataset, heat_maps, encoder, settings, output.progress)
        output.say(f"Drew the heat maps in {heat_maps}.")
    counts = readable(predictions)["prediction"].value_counts().to_dict()
    skipped = unreadable(predictions)
    score, notices = score_predictions(model, predictions, dataset, encoder, settings, output.progress, embed=run.embed)
    output.notify(*notices)
    unanswered = {no_class(UNREADABLE, info): len(skipped)} if skipped else {}
    output.table(["prediction", "images"], (counts | unanswered).items())
    output.say(tally(predictions))
    answer = {
        "out": str(out),
        "images": len(predictions),
        "resumed": run.resumed,
        "predictions": counts,
        "decisions": decision_counts(predictions),
        **trust,
        "skipped": [{"id": id_, "reason": reason} for id_, reason in skipped],
        "score": score and score.to_dict(),
    }
    if VERDICT in predictions:
        answer["verdicts"] = predictions[VERDICT].value_counts().to_dict()
    if sort_into:
        copied = sorting.sort_into(sort_into, dataset, predictions, info, output.progress)
        output.notify(*copied.notices)
        output.say(str(copied))
        answer["sorted"] = {"folder": str(sort_into), "counts": copied.counts, "copies": copied.copies}
    output.say(f"Wrote {out}. {score or ''}")
    return answer


def _report_trust(output: Terminal, model: "Model", predictions: "pd.DataFrame", precision: float) -> Json:
    """Say whether the batch is like the training data, and what "accept" promises. Returns the same for the JSON."""
    from fsl_core.classifier.predictions import NEAREST, stranger_groups
    from fsl_core.classifier.trust.notices import trust_notices
    from fsl_core.classifier.trust.source import Source, source_of

    source, notices = source_of(predictions) or Source(), trust_notices(model.info, predictions, precision)
    output.say(*notices)
    if source.most_unlike and source.to_label:
        classes, rows = model.support_classes, predictions.set_index("id").loc[list(source.most_unlike[:_MOST_LISTED])]
        nearest = [", ".join(f"{id_} ({classes[id_]})" for id_ in ids if id_) for ids in rows[list(NEAREST)].to_numpy()]
        output.table(["most unlike", "nearest training images"], zip(rows.index, nearest, strict=True), wrap_last=True)
    if source.to_label:
        output.say(f"To label: {', '.join(source.to_label)}", "")
    strangers = stranger_groups(predictions)
    return {"precision": precision, "source": plain(source), "strangers": strangers, "notes": as_texts(notices)}
