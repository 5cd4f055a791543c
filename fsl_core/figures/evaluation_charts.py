"""An evaluation as charts."""

import numpy as np

from fsl_core.base.errors import listing
from fsl_core.figures.charts import Bar, Chart, Intervals, Matrix
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import COLOURS, styles_of
from fsl_core.studies.evaluate import wording
from fsl_core.studies.evaluate.evaluation import Evaluation

CONFUSION, RECALL, SLICES = "confusion", "class-recall", "slices"
_MOST_ROWS = 24  # as many names as fit down the side of a chart


def evaluation_origin(result: Evaluation) -> Origin:
    """The data and the encoders, with the warnings that every export carries."""
    return Origin(result.data, result.encoders).warned(result.notes)


def evaluation_charts(result: Evaluation) -> dict[str, Chart]:
    """Every chart that applies, by file name."""
    styles = styles_of([*result.learned, *result.classes])
    recalls = [Bar(name, one.recall, *one.ci95, styles[name].colour) for name, one in result.classes.items()]
    charts = {CONFUSION: confusion_chart(result), RECALL: _intervals(result, "Recall of each class", "Recall", recalls)}
    if result.slices:
        bars = [Bar(name, one.accuracy, *one.ci95, COLOURS[0]) for name, one in result.slices.items()]
        charts[SLICES] = _intervals(result, f"Accuracy by {result.settings.by}", "Balanced accuracy", bars)
    return charts


def confusion_chart(result: Evaluation) -> Matrix:
    """The confusion matrix of all classes, or of the most confused if there are too many."""
    confused = [name for true, predicted, _ in wording.confusions(result) for name in (true, predicted)]
    names = sorted(list(dict.fromkeys([*confused, *result.names]))[:_MOST_ROWS])
    rows = [result.answers.get(name, {}) for name in names]
    counts = np.array([[len(row.get(name, ())) for name in names] for row in rows])
    totals = np.array([sum(map(len, row.values())) for row in rows])
    note = "Counts of images of new objects."
    if len(names) < len(result.names):
        note += f" These are the {len(names)} most confused of {len(result.names):,} classes."
    return Matrix("Confusion", names, counts, totals, note=note, origin=evaluation_origin(result))


def _intervals(result: Evaluation, title: str, x_label: str, bars: list[Bar]) -> Intervals:
    bars = sorted(bars, key=lambda bar: bar.value)
    note = "On new objects, with 95% intervals. The dotted line is the balanced accuracy."
    if best := bars[_MOST_ROWS:]:
        note += f" These are the {_MOST_ROWS} lowest. Left out: {listing(bar.name for bar in best)}."
    origin = evaluation_origin(result)
    return Intervals(title, bars[:_MOST_ROWS], x_label, reference=result.accuracy, note=note, origin=origin)
