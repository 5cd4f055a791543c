"""A classifier's figures as charts: those of an assessment, and those of an evaluation."""

import numpy as np

from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.figures.charts import Bar, Chart, Curve, Curves, Intervals, Matrix
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import COLOURS, GREY, Style, class_styles, styles_of
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.assess.forecast import Forecast, Point
from fsl_core.studies.assess.pass_fail import PassFail
from fsl_core.studies.evaluate import wording
from fsl_core.studies.evaluate.evaluation import Evaluation

RECALL, FORECAST, ROC = "class-recall", "forecast", "roc"
NAMES = (RECALL, FORECAST, ROC)
CONFUSION, SLICES = "confusion", "slices"
_MOST_CLASSES = 24  # as many names as fit down the side of a chart


def assessment_charts(answer: Answer, dataset: Dataset) -> dict[str, Chart]:
    """Every chart that applies, by file name."""
    origin = Origin.of_assessment(answer, dataset.title)
    charts: dict[str, Chart] = {}
    if answer.forecast:
        charts[RECALL] = _recall_chart(answer, dataset, origin)
        charts[FORECAST] = _forecast_chart(answer.forecast, origin)
    if answer.pass_fail and answer.pass_fail.auroc:
        charts[ROC] = _roc_chart(answer.pass_fail, origin)
    return charts


def _recall_chart(answer: Answer, dataset: Dataset, origin: Origin) -> Intervals:
    styles = class_styles(dataset, answer.settings.label, answer.classes)
    tested = [
        Bar(name, result.recall, *result.ci95, styles[name].colour)
        for name, result in answer.classes.items()
        if result.recall is not None
    ]
    bars = sorted(tested, key=lambda bar: bar.value)
    note = (
        "The share of each class's new images that it will get right (recall), with 95% intervals. The dotted line is "
        "their mean."
    )
    if easiest := bars[_MOST_CLASSES:]:
        note += f" These are the {_MOST_CLASSES} hardest classes. Left out: {listing(bar.name for bar in easiest)}."
    if untested := [name for name, result in answer.classes.items() if result.recall is None]:
        note += f" Not tested, as they have only one object: {listing(untested)}."
    shown = bars[:_MOST_CLASSES]
    return Intervals("Recall of each class", shown, "Recall", reference=answer.accuracy, note=note, origin=origin)


def _forecast_chart(forecast: Forecast, origin: Origin) -> Curves:
    measured = [point for point in forecast.points if not point.extrapolated]
    now, *future = (point for point in forecast.points if point.extrapolated)
    series = [
        _curve("Measured", measured, Style(COLOURS[0]), dashed=False),
        _curve("Extrapolated", [measured[-1], now, *future], Style(COLOURS[1], "square"), dashed=True),
        Curve("Today", [now.shown_labels], [now.accuracy], Style(COLOURS[6], "diamond")),
    ]
    if forecast.target is not None:
        ends = [point.shown_labels for point in (forecast.points[0], forecast.points[-1])]
        series.append(Curve("Your target", ends, [forecast.target] * 2, Style(GREY, "cross"), dashed=True))
    title, x_label = "Accuracy with more labels (learning curve)", "Labels of each class"
    note = (
        "Where the curve still climbs, labelling new objects will help. Bands are 95% intervals. A typical class has "
        f"{now.shown_labels:,g} labels today."
    )
    return Curves(title, series, x_label, "Balanced accuracy", log_x=True, note=note, origin=origin)


def _curve(name: str, points: list[Point], style: Style, dashed: bool) -> Curve:
    band = [point.ci95[0] for point in points], [point.ci95[1] for point in points]
    labels = [point.shown_labels for point in points]
    return Curve(name, labels, [point.accuracy for point in points], style, band, dashed)


def _roc_chart(passing: PassFail, origin: Origin) -> Curves:
    assert passing.auroc and passing.miss_rate
    false_alarms, missed = passing.roc()
    chosen = np.array([round(100 * passing.false_alarm_rate.value, 1)]), [1 - passing.miss_rate.value]
    series = [
        Curve("Held-out images", (100 * false_alarms).round(1), 1 - missed, Style(COLOURS[0])),
        Curve("Your threshold", *chosen, Style(COLOURS[5], "diamond")),
        Curve("Guessing", [0, 100], [0, 1], Style(GREY, "cross"), dashed=True),
    ]
    low, high = passing.auroc.ci95
    note = (
        "Each point is one threshold: the nearer the top left corner, the better. The area under the curve (AUROC) is "
        f"{passing.auroc.value:.2f} ({low:.2f} to {high:.2f}), where 1 is perfect and 0.5 is guessing."
    )
    x_label = "Good parts rejected (%)"
    return Curves(
        "Defects caught against false alarms (ROC curve)",
        series,
        x_label,
        "Defects caught",
        continuous=True,
        note=note,
        origin=origin,
    )


def evaluation_origin(result: Evaluation) -> Origin:
    """The data and the encoders, with the warnings that every export carries."""
    return Origin(result.data, result.encoders).warned(result.notes)


def evaluation_charts(result: Evaluation) -> dict[str, Chart]:
    """Every chart that applies, by file name."""
    styles = styles_of([*result.class_order, *result.classes])
    recalls = [Bar(name, one.recall, *one.ci95, styles[name].colour) for name, one in result.classes.items()]
    charts: dict[str, Chart] = {CONFUSION: confusion_chart(result)}
    charts[RECALL] = _intervals(result, "Recall of each class", "Recall", recalls)
    if result.slices:
        bars = [Bar(name, one.accuracy, *one.ci95, COLOURS[0]) for name, one in result.slices.items()]
        charts[SLICES] = _intervals(result, f"Accuracy by {result.settings.by}", "Balanced accuracy", bars)
    return charts


def confusion_chart(result: Evaluation) -> Matrix:
    """The confusion matrix of all classes, or of the most confused if there are too many."""
    confused = [name for true, predicted, _ in wording.confusions(result) for name in (true, predicted)]
    names = sorted(list(dict.fromkeys([*confused, *result.names]))[:_MOST_CLASSES])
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
    if best := bars[_MOST_CLASSES:]:
        note += f" These are the {_MOST_CLASSES} lowest. Left out: {listing(bar.name for bar in best)}."
    origin = evaluation_origin(result)
    return Intervals(title, bars[:_MOST_CLASSES], x_label, reference=result.accuracy, note=note, origin=origin)
