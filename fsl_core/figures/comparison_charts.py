"""A comparison as charts."""

from collections import defaultdict

import numpy as np

from fsl_core.encoders.names import short_name
from fsl_core.evaluation.results import Comparison, Result
from fsl_core.figures.charts import Bar, Chart, Curve, Curves, Intervals, Matrix
from fsl_core.figures.palette import COLOURS, SHAPES, Style, style
from fsl_core.figures.tables import describe, interval_note
from fsl_core.methods.registry import method_text, methods, split_text

_MOST_CLASSES = 30
_ORDER = ("protonet", "fsn", "subspace", "simplex", "nearest", "tfh", "ridge", "simpleshot", "auto", "logistic")


def method_style(text: str) -> Style:
    """The same for a method in every chart."""
    names, name = list(dict.fromkeys([*_ORDER, *methods()])), split_text(text)[0]
    return style(names.index(name) if name in names else len(names))


def row_name(comparison: Comparison, method: str, encoder: str, shots: int) -> str:
    several = len({result.shots for result in comparison.results}) > 1
    return comparison.name_of(method, encoder) + (f", {shots}-shot" if several else "")


def accuracy_chart(comparison: Comparison) -> Intervals:
    bars = []
    for r in comparison.results:
        name, colour = row_name(comparison, r.method, r.encoder, r.shots), method_style(r.method).colour
        bars.append(Bar(name, r.accuracy, r.ci95_data[0], r.ci95_data[1], colour, r.ci95_episodes))
        if r.accuracy_ungrouped is not None:
            bars.append(
                Bar(f"{name}, ungrouped", r.accuracy_ungrouped, r.accuracy_ungrouped, r.accuracy_ungrouped, colour)
            )
    note = f"{describe(comparison)} Thick: 95% episode interval. Thin: 95% data interval. {interval_note(comparison)}"
    return Intervals("Accuracy", bars, "Accuracy", note)


def differences_chart(comparison: Comparison) -> Intervals:
    first = comparison.results[0]
    bars = [
        Bar(
            row_name(comparison, d.method, d.encoder, d.shots),
            d.difference,
            d.ci_data[0],
            d.ci_data[1],
            method_style(d.method).colour,
            d.ci_episodes,
        )
        for d in comparison.differences
    ]
    note = (
        f"On the same episodes. Thick: episode interval. Thin: data interval. Both are 95%, corrected for {len(bars)} "
        f"comparison{'s' * (len(comparison.differences) > 1)}."
    )
    return Intervals(
        f"Gain over {comparison.name_of(first.method, first.encoder)}",
        bars,
        "Difference in accuracy",
        note,
        reference=0,
    )


def _curves(
    title: str, x_label: str, lines: dict[str, list[tuple[float, Result]]], comparison: Comparison
) -> Curves | None:
    series: list[Curve] = []
    for name, points in lines.items():
        if len(points) > 1:
            x, results = zip(*sorted(points, key=lambda point: point[0]), strict=True)
            low, high = zip(*(r.ci95_episodes for r in results), strict=True)
            colour = method_style(results[0].method).colour
            repeats = sum(curve.style.colour == colour for curve in series)
            series.append(
                Curve(
                    name,
                    x,
                    [r.accuracy for r in results],
                    Style(colour, SHAPES[repeats % len(SHAPES)]),
                    (low, high),
                    repeats % 2 == 1,
                )
            )
    if not series:
        return None
    return Curves(
        title,
        series,
        x_label,
        "Accuracy",
        f"{describe(comparison)} Bands: 95% episode intervals.",
    )


def shots_chart(comparison: Comparison) -> Curves | None:
    lines = defaultdict(list)
    for r in comparison.results:
        lines[comparison.name_of(r.method, r.encoder)].append((float(r.shots), r))
    return _curves("Accuracy against shots", "Shots", lines, comparison)


def sweep_chart(comparison: Comparison) -> Curves | None:
    """Accuracy against the numeric option that takes the most values."""
    sweeps: dict[str, dict[str, list[tuple[float, Result]]]] = defaultdict(lambda: defaultdict(list))
    for r in comparison.results:
        name, options = split_text(r.method)
        for key, value in options.items():
            if value.replace(".", "", 1).replace("e-", "", 1).isdecimal():
                rest = method_text(name, options | {key: None})
                sweeps[key][row_name(comparison, rest, r.encoder, r.shots)].append((float(value), r))
    if not sweeps:
        return None
    widest = max(sweeps, key=lambda key: max(map(len, sweeps[key].values())))
    return _curves(f"Accuracy against {widest}", widest, sweeps[widest], comparison)


def _hardest(result: Result) -> dict[str, float]:
    return dict(sorted(result.recall().items(), key=lambda item: item[1])[:_MOST_CLASSES])


def _about(result: Result) -> str:
    count = len(result.recall())
    return f"{result.method}, {short_name(result.encoder)}, {result.shots}-shot." + (
        f" The {_MOST_CLASSES} hardest of {count} classes." * (count > _MOST_CLASSES)
    )


def recall_chart(result: Result, styles: dict[str, Style]) -> Intervals:
    bars = [
        Bar(name, value, value, value, styles.get(name, Style(COLOURS[0])).colour)
        for name, value in _hardest(result).items()
    ]
    return Intervals("Recall of each class", bars, "Recall", _about(result), reference=result.accuracy)


def confusion_chart(result: Result) -> Matrix:
    present = [result.episodes.names[code] for code in np.unique(result.episodes.classes)]
    names = present if len(present) <= _MOST_CLASSES else sorted(_hardest(result))
    return Matrix("Confusion", names, result.confusion(names), f"{_about(result)} Counts over all episodes.")


def comparison_charts(comparison: Comparison, styles: dict[str, Style]) -> dict[str, Chart]:
    """Every chart that applies, by file name. Recall and confusion are those of the most accurate result."""
    best = max(comparison.results, key=lambda result: result.accuracy)
    charts: dict[str, Chart | None] = {
        "accuracy": accuracy_chart(comparison),
        "differences": differences_chart(comparison) if comparison.differences else None,
        "shots": shots_chart(comparison),
        "sweep": sweep_chart(comparison),
        "recall": recall_chart(best, styles),
        "confusion": confusion_chart(best),
    }
    return {name: chart for name, chart in charts.items() if chart}
