"""fewshot evaluate and fewshot audit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fsl_core.cli import options as o
from fsl_core.specs.defaults import AUDIT_SIZE, PRECISION

_WIDEST_MATRIX = 12  # classes that fit across a terminal; the JSON has them all
_MOST_LISTED = 10  # kinds of mistake


def evaluate(
    output: o.PluginTerminal,
    model: o.Model,
    data: o.Data,
    label: Annotated[str | None, Option(help="The labelling that holds the true classes.")] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Give a figure for each value of this labelling.")] = None,
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="Compare with this classifier, on images that neither has seen.")
    ] = None,
    group: o.Objects = None,
    encoder: o.MovedEncoder = None,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Score a saved classifier on labelled images, without the copies and repeats of those that it learned from."""
    from fsl_core.classifier.inputs import data_for
    from fsl_core.classifier.model import load_model
    from fsl_core.specs.request import EvaluationSpec
    from fsl_core.studies.evaluate import wording

    dataset = data_for(load_model(model).info, reading.spec(data), lambda spec: output.open(spec, label))
    spec = EvaluationSpec(str(model), label, by, str(against) if against else None, group, encoder)
    result = output.run(dataset, spec)
    output.say(*wording.sentences(result), "")
    output.table(*wording.class_table(result))
    output.say(wording.CLASS_CAPTION, "")
    if len(result.names) <= _WIDEST_MATRIX:
        rows = [(true, *counts.values()) for true, counts in result.confusion.items()]
        output.table(["true \\ predicted", *result.names], rows)
    for true, predicted, ids in wording.confusions(result)[:_MOST_LISTED]:
        output.say(f"{len(ids):,} of '{true}' taken for '{predicted}', such as {ids[0]}.")
    if result.slices:
        output.say("")
        output.table(*wording.slice_table(result))
    output.notify(*wording.further_notes(result))
    output.answer(result.to_dict())


def audit(
    output: o.PluginTerminal,
    model: o.Model,
    data: o.Data,
    label: Annotated[str | None, Option(help="The labelling that holds your answers.")] = None,
    size: Annotated[int, Option(min=1, help="How many predictions to check.")] = AUDIT_SIZE,
    precision: o.Precision = PRECISION,
    encoder: o.MovedEncoder = None,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Name a random sample of the accepted predictions to check. Once you have, give the share that is right."""
    from fsl_core.classifier.inputs import data_for
    from fsl_core.classifier.model import load_model
    from fsl_core.specs.request import PredictionSpec
    from fsl_core.studies.review.checking import audit_batch

    classifier = load_model(model)
    dataset = data_for(classifier.info, reading.spec(data), output.open)
    predictions = output.run(dataset, PredictionSpec(str(model), False, encoder, precision=precision))
    result = audit_batch(classifier, dataset, predictions, label, size)
    output.say(str(result))
    if result.to_check:
        output.say("Correct them in the table of `predict`. Then run this again with --table F.csv --no-guess sources.")
    output.answer(result.to_dict())
