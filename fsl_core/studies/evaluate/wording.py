"""An evaluation as sentences and tables, which the command, the page and a notebook share."""

from pathlib import Path

from fsl_core.base.errors import counted, listing
from fsl_core.base.notices import Notice
from fsl_core.classifier.scoring.unseen import REASONS
from fsl_core.classifier.scoring.verdicts import catches_and_passes
from fsl_core.studies.evaluate.evaluation import Evaluation
from fsl_core.validation.exact_intervals import span

Table = tuple[list[str], list[list[str]]]
"""A header, and rows."""
CLASS_CAPTION = (
    "Recall is the share of a class that gets its name, and precision is the share of what gets a name that has it. "
    "Each object counts once, and the brackets are 95% intervals."
)
SLICE_CAPTION = "Each figure is a balanced accuracy over the classes that have that value, with its 95% interval."
_VERDICTS = {"better": "It is better than", "worse": "It is worse than", "unclear": "It is not shown to differ from"}


def headline(result: Evaluation) -> str:
    """The main finding in a few words: the comparison, or else the verdicts' rates, or else the accuracy."""
    if gain := result.difference:
        return f"{_VERDICTS[gain.verdict]} {other_name(result)}"
    if (verdicts := result.pass_fail) and (missed := verdicts.miss_rate) and (rejected := verdicts.false_alarm_rate):
        return catches_and_passes(missed, rejected)
    return f"{result.accuracy:.0%} accuracy on these images"


def sentences(result: Evaluation) -> list[str]:
    """The comparison if there is one, the accuracy, any pass or fail rates, and what was left out."""
    said = details(result)
    return [f"{headline(result)}: {said[0]}", *said[1:]] if result.difference else said


def details(result: Evaluation) -> list[str]:
    """The sentences that follow the headline."""
    said = [_comparison(result), result.sentence, str(result.pass_fail or ""), assurance(result), left_out(result)]
    return [sentence for sentence in said if sentence]


def _comparison(result: Evaluation) -> str:
    """The two classifiers' accuracies and their difference, or the empty text."""
    if not (gain := result.difference):
        return ""
    return (
        f"{result.accuracy:.1%} against {gain.against.accuracy:.1%} on the same images, which neither has learned "
        f"from. The difference is {gain.points} points."
    )


def assurance(result: Evaluation) -> str:
    """The miss rate that holds with 95% confidence, and the other classifier's rates; or the empty text."""
    if not result.pass_fail:
        return ""
    text = result.pass_fail.assurance
    if result.difference and (before := result.difference.against.pass_fail):
        text += f" By comparison, {other_name(result)} {before.rates}."
    return text


def left_out(result: Evaluation) -> str:
    """The labelled images that are not in the accuracy, by reason, or the empty text."""
    counts = [f"{REASONS[reason]} ({len(ids):,})" for reason, ids in result.left_out_ids.items()]
    return f"It leaves out {counted(result.left_out, 'labelled image')}: {'; '.join(counts)}." if counts else ""


def further_notes(result: Evaluation) -> list[Notice]:
    """The notices that the sentences do not give already."""
    return [notice for notice in result.notes if notice.code != "test-repeats"]


def other_name(result: Evaluation) -> str:
    """What the classifier that it is compared with is called."""
    return Path(result.settings.against).stem if result.settings.against else "the other classifier"


def class_table(result: Evaluation) -> Table:
    """A row for each class, with the other classifier's recall if there is one."""
    header, rows = ["class", "images", "objects", "recall", "precision"], []
    for name, one in result.classes.items():
        precision = "never given" if one.precision is None else f"{one.precision:.0%} ({span(one.precision_ci95)})"
        rows.append([name, f"{one.images:,}", f"{one.objects:,}", f"{one.recall:.0%} ({span(one.ci95)})", precision])
        if result.difference:
            rows[-1].append(f"{result.difference.against.classes[name].recall:.0%}")
    return header + [f"recall of {other_name(result)}"] * bool(result.difference), rows


def slice_table(result: Evaluation) -> Table:
    """A row for each value of the labelling that it is divided by."""
    header, rows = [result.settings.by or "", "images", "objects", "accuracy"], []
    for name, one in result.slices.items():
        gain = [one.difference.points] if one.difference else []
        accuracy = f"{one.accuracy:.0%} ({span(one.ci95)})"
        rows.append([name, f"{one.images:,}", f"{one.objects:,}", accuracy, *gain, listing(one.lacks, 3)])
    return header + ["difference in points"] * bool(result.difference) + ["classes that it lacks"], rows


def confusions(result: Evaluation) -> list[tuple[str, str, tuple[str, ...]]]:
    """The true class, the predicted one and the ids of each kind of mistake, the commonest first."""
    cells = [(true, name, ids) for true, row in result.answers.items() for name, ids in row.items() if name != true]
    return sorted(cells, key=lambda cell: -len(cell[2]))
