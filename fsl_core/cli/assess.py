"""fewshot assess"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace
from typer import Option

from fsl_core.base.errors import UserError
from fsl_core.base.storage import write_bytes
from fsl_core.cli import options as o
from fsl_core.cli.outputs import check_file, files_read
from fsl_core.cli.terminal import Terminal

if TYPE_CHECKING:
    from fsl_core.data.dataset import Dataset
    from fsl_core.specs.request import GuessSpec
    from fsl_core.studies.assess.answer import Answer
    from fsl_core.studies.guess.guesses import Guesses

_MOST_LISTED = 10  # suspects; the JSON has them all
_COMMANDS = {"Diagnose": "fewshot diagnose", "Label": "fewshot app, Label", "model": "--out MODEL"}


@dataclass(frozen=True)
class ByNames:
    """The flags that sort images without labels."""

    classes: Annotated[
        str | None,
        Option(metavar="A,B", help="Sort the images by these names alone, with no labels. It downloads 1.5 GB."),
    ] = None
    guesses: Annotated[Path | None, Option(metavar="F.csv", help="With --classes, write each image's guess.")] = None
    sort_into: Annotated[
        Path | None, Option(metavar="DIR", help="With --classes, copy the images into a folder a class.")
    ] = None


def assess(
    output: o.DeviceTerminal,
    data: o.Data,
    label: o.Label = None,
    group: o.Objects = None,
    site: o.Site = None,
    good: o.Good = None,
    miss_rate: Annotated[float, Option(help="With --good, the share of defects that may pass, on average.")] = 0.05,
    target: Annotated[float | None, Option(help="The balanced accuracy that you need, such as 0.9.")] = None,
    encoder: Annotated[
        str | None, Option(help="The encoders to choose among, separated by commas: resnet18,dinov2-small by default.")
    ] = None,
    effort: Annotated[
        str | None,
        Option(help="standard, or best, which adds siglip2 (a download of 1.5 GB), the classes' names and more views."),
    ] = None,
    descriptions: Annotated[
        Path | None, Option(help="A file with a line of CLASS,WORDS for each class to describe. It implies best.")
    ] = None,
    names: ByNames = ByNames(),
    out: Annotated[Path | None, Option(help="Save the classifier in this file.")] = None,
    overwrite: o.Overwrite = False,
    reading: o.Reading = o.Reading(),
    seed: o.Seed = 0,
) -> None:
    """Say how well a classifier of these labels will do on new objects, and what to do next."""
    from fsl_core.classifier.model import is_model
    from fsl_core.classifier.predictions import is_predictions
    from fsl_core.data.tables.descriptions import read_descriptions
    from fsl_core.specs.request import AssessmentSpec, by_names

    spec = AssessmentSpec(label, group, good, target, miss_rate, o.listed(encoder), seed=seed, site=site)
    if names.classes is None and (names.guesses or names.sort_into):
        raise UserError("--guesses and --sort-into belong to --classes. Name the classes, or use `fewshot predict`.")
    if out and names.guesses and out.resolve() == names.guesses.resolve():
        raise UserError("--guesses and --out name the same file. Choose another name for one.")
    spec = replace(spec, effort=effort, descriptions=read_descriptions(descriptions) if descriptions else {})
    dataset = output.open(reading.spec(data), label)
    inputs = files_read(output.settings, descriptions, encoders=spec.encoders)
    if out:
        check_file(out, dataset, inputs, overwrite, "a saved classifier", is_model)
    if names.guesses:
        check_file(names.guesses, dataset, inputs, overwrite, "a table of predictions", is_predictions)
    if names.classes is None:
        assessment = output.run(dataset, spec)
        if out:  # before the long printout, which a closed pipe may end
            assessment.model.save(out)
        _print(output, assessment)
        _print_effort(output, dataset, assessment)
    else:
        assessment = _sort_by_names(output, dataset, by_names(spec, o.listed(names.classes)), names)
        if out:
            assessment.model.save(out)
    if out:
        output.say(f"Wrote {out}.")
    output.answer(assessment.to_dict() | {"model": str(out) if out else None})


def _sort_by_names(output: Terminal, dataset: "Dataset", spec: "GuessSpec", names: ByNames) -> "Guesses":
    from fsl_core.classifier.sorting import check_sorting
    from fsl_core.figures.text import to_csv

    if names.sort_into:
        check_sorting(names.sort_into, dataset, o.listed(names.classes))
    guesses = output.run(dataset, spec)
    output.table(["guess", "images"], guesses.counts.items())
    output.say("", *guesses.notes, "The Label page of `fewshot app` picks them for you, under By name.")
    if names.guesses:
        write_bytes(names.guesses, to_csv(guesses.table))
        output.say(f"Wrote {names.guesses}.")
    if names.sort_into:
        copied = guesses.sort_into(names.sort_into, dataset, output.progress)
        output.say(*copied.notices, f"{copied} Check them before you use the folders as labels.")
    if not (names.guesses or names.sort_into):
        output.say("For each image's guess, pass --guesses F.csv or --sort-into DIR.")
    return guesses


def _print_effort(output: Terminal, dataset: "Dataset", answer: "Answer") -> None:
    from fsl_core.specs.request import BEST
    from fsl_core.studies.assess import details, effort

    if answer.descriptions:
        output.say("", answer.descriptions.sentence)
        output.table(details.DESCRIPTION_HEADER, details.description_rows(answer))
    if answer.settings.effort == BEST:
        pace = effort.images_per_second(answer, output.settings)
        output.say("")
        output.table(details.BLEND_HEADER, details.blend_rows(answer))
        output.say(f"The classifier runs {effort.networks_run(answer)}, on about {pace:,.1f} images a second here.")
    elif effort.recommends_best(dataset, answer):
        output.say(effort.best_offer(answer, output.settings))


def _print(output: Terminal, answer: "Answer") -> None:
    from fsl_core.studies.assess import details
    from fsl_core.studies.assess.sentences import span

    for sentence in answer.sentences:
        command = _COMMANDS.get(sentence.place) if sentence.role == "next" else None
        output.say(f"{sentence.text}  [{command}]" if command else sentence.text)
    if answer.review:
        output.say(answer.review.sentence)
    for confound in answer.confounds[1:]:
        output.say(*confound.notices)
    if answer.confounds and answer.confounds[0].may_restate:
        output.say("If it only describes the class, pass --site none.")
    if answer.sites:
        output.say("")
        output.table(details.SITE_HEADER, details.site_rows(answer))
    if answer.forecast:
        output.say("")
        output.say(details.baselines(answer))
        output.table(details.CLASS_HEADER, details.class_rows(answer))
        output.say("")
        points = [
            (
                f"{p.shown_labels:,g}",
                f"{p.accuracy:.0%}",
                span(p.ci95),
                "extrapolated" if p.extrapolated else "measured",
            )
            for p in answer.forecast.points
        ]
        output.table(["labels of each class", "accuracy", "95% interval", ""], points)
        output.say(details.outlook(answer))
    if answer.test:
        output.say("", f"{details.TITLES['test']}:")
        output.table(details.CLASS_HEADER, details.class_rows(answer.test))
    output.say("")
    if answer.pass_fail:
        output.say(details.threshold(answer.pass_fail))
    for pair in answer.confusions:
        output.say(f"{details.confusion(pair)}, as in {pair.ids[0]}.")
    for suspect in answer.suspects[:_MOST_LISTED]:
        output.say(details.suspicion(suspect))
    if caveat := details.suspects_caveat(answer):
        output.say(caveat)
    if answer.leak.sentence and not answer.leak.found:
        output.say(answer.leak.sentence)
    for evidence in answer.leak.evidence:
        output.say(f"{evidence.sentence} For example: {', '.join(evidence.examples[0][:3])}.")
    if answer.leak.found:
        output.say("To say what an object is, pass --group COLUMN. To reject these groups, pass --group none.")
    output.say(*answer.notes)
