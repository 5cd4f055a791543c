"""A comparison as charts."""

from collections import Counter, defaultdict

import numpy as np

from fsl_core.base.errors import counted, listing
from fsl_core.encoders.names import short_name
from fsl_core.figures.charts import Bar, Chart, Curve, Curves, Intervals, Matrix
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import COLOURS, SHAPES, Style, shade, style
from fsl_core.figures.tables import baseline_name, caveats, describe, interval_note, shape
from fsl_core.figures.text import with_mark
from fsl_core.methods.registry import method_text, methods, split_text
from fsl_core.studies.compare.results import Comparison, Difference, Result
from fsl_core.validation.intervals import Interval

_MOST_CLASSES = 30  # as many named rows as fit a screen
# The methods that are most often compared get the hues that differ most.
_ORDER = ("protonet", "fsn", "subspace", "simplex", "nearest", "tfh", "ridge", "simpleshot", "auto", "logistic")
_Lines = dict[tuple[str, str], list[tuple[float, Result]]]
"""Each curve's points, by its name for a person and its name in a CSV."""


def method_style(text: str) -> Style:
    """A method's style, which is the same in every chart."""
    names, name = list(dict.fromkeys([*_ORDER, *methods()])), split_text(text)[0]
    return style(names.index(name) if name in names else len(names))


def row_name(comparison: Comparison, method: str, encoder: str, shots: int) -> str:
    """The method's title, with the encoder and the shots where the comparison has several."""
    return _row_key(comparison, comparison.title_of(method), encoder, shots)


def _row_key(comparison: Comparison, method: str, encoder: str, shots: int) -> str:
    """The same with the method as it is given, which is what a CSV calls the row."""
    several = len({result.shots for result in comparison.results}) > 1
    return comparison.with_encoder(method, encoder) + (f", {shots}-shot" if several else "")


def _bar(comparison: Comparison, row: Result | Difference, value: float, outer: Interval, inner: Interval) -> Bar:
    which = (comparison, row.method, row.encoder, row.shots)
    return Bar(row_name(*which), value, *outer, method_style(row.method).colour, inner, row.mark, _row_key(*which))


def accuracy_chart(comparison: Comparison) -> Intervals:
    """Each result with both of its intervals."""
    bars = []
    for r in comparison.results:
        bars.append(bar := _bar(comparison, r, r.accuracy, r.ci95_data, r.ci95_episodes))
        if (ungrouped := r.accuracy_ungrouped) is not None:
            name, key = f"{bar.name}, ungrouped", f"{bar.key}, ungrouped"
            bars.append(Bar(name, ungrouped, ungrouped, ungrouped, bar.colour, mark=r.mark, key=key))
    note = f"{describe(comparison)} Thick: 95% episode interval. Thin: 95% data interval. {interval_note(comparison)}"
    return Intervals("Accuracy", bars, "Accuracy", note=note, origin=Origin.of_comparison(comparison))


def differences_chart(comparison: Comparison) -> Intervals:
    """Each method's gain over the first."""
    bars = [_bar(comparison, d, d.difference, d.ci_data, d.ci_episodes) for d in comparison.differences]
    note = (
        f"On the same episodes. Thick: episode interval. Thin: data interval. Both are 95%, corrected for "
        f"{counted(len(bars), 'comparison')}. {describe(comparison)}"
    ).strip()
    return Intervals(
        f"Gain over {baseline_name(comparison)}",
        bars,
        "Difference in accuracy",
        reference=0,
        note=note,
        origin=Origin.of_comparison(comparison),
    )


def _curves(title: str, x_label: str, lines: _Lines, comparison: Comparison) -> Curves | None:
    series = []
    uses: Counter[str] = Counter()
    for (name, key), points in lines.items():
        if len(points) > 1:
            x, results = zip(*sorted(points, key=lambda point: point[0]), strict=True)
            low, high = zip(*(r.ci95_episodes for r in results), strict=True)
            colour = method_style(results[0].method).colour
            turn = uses[colour]  # a method's further curves differ in shade, shape and dash
            uses[colour] += 1
            look = Style(shade(colour, turn), SHAPES[turn % len(SHAPES)])
            mark = results[0].mark if len({r.mark for r in results}) == 1 else ""
            series.append(Curve(name, x, [r.accuracy for r in results], look, (low, high), turn % 2 == 1, mark, key))
    if not series:
        return None
    note = f"{describe(comparison)} Bands: 95% episode intervals."
    if same := [f"{name} at {x:g}" for (name, _), points in lines.items() for x, r in points if r.same_as]:
        note += f" The same as ProtoNet: {listing(same)}."
    if single := [with_mark(name, points[0][1].mark) for (name, _), points in lines.items() if len(points) == 1]:
        note += f" Left out, with one point only: {listing(single)}."
    return Curves(title, series, x_label, "Accuracy", note=note, origin=Origin.of_comparison(comparison))


def shots_chart(comparison: Comparison) -> Curves | None:
    """Accuracy against the number of shots. None where there is only one."""
    lines: _Lines = defaultdict(list)
    for r in comparison.results:
        names = comparison.name_of(r.method, r.encoder), comparison.with_encoder(r.method, r.encoder)
        lines[names].append((float(r.shots), r))
    return _curves("Accuracy against shots", "Shots", lines, comparison)


def sweep_chart(comparison: Comparison) -> Curves | None:
    """Accuracy against the numeric option that takes the most values."""
    sweeps: dict[str, _Lines] = defaultdict(lambda: defaultdict(list))
    for r in comparison.results:
        name, options = split_text(r.method)
        for key, value in options.items():
            if value.replace(".", "", 1).replace("e-", "", 1).isdecimal():
                rest = (comparison, method_text(name, options | {key: None}), r.encoder, r.shots)
                sweeps[key][row_name(*rest), _row_key(*rest)].append((float(value), r))
    if not sweeps:
        return None
    widest = max(sweeps, key=lambda key: max(map(len, sweeps[key].values())))
    return _curves(f"Accuracy against {widest}", widest, sweeps[widest], comparison)


def _hardest_first(result: Result) -> dict[str, float]:
    return dict(sorted(result.recall().items(), key=lambda item: item[1]))


def _about(comparison: Comparison, result: Result, shown: list[str], left_out: list[str]) -> str:
    method = with_mark(comparison.title_of(result.method), result.mark)
    note = f"{method}, {short_name(result.encoder)}, {shape(comparison, result.shots)}. {caveats(comparison)}".strip()
    if left_out:
        note += f" The {len(shown)} hardest of {len(shown) + len(left_out):,} classes. Left out: {listing(left_out)}."
    asked = {*shown, *left_out}
    if unasked := [name for name in result.episodes.names if name not in asked]:
        note += f" Left out, with no query in any episode: {listing(unasked)}."
    return note


def recall_chart(comparison: Comparison, result: Result, styles: dict[str, Style]) -> Intervals:
    """Each class's recall, hardest first, with a line at the accuracy. `styles` is by class."""
    recall = _hardest_first(result)
    shown, left_out = list(recall)[:_MOST_CLASSES], list(recall)[_MOST_CLASSES:]
    bars = [
        Bar(name, recall[name], recall[name], recall[name], styles.get(name, Style(COLOURS[0])).colour)
        for name in shown
    ]
    note, origin = _about(comparison, result, shown, left_out), Origin.of_comparison(comparison)
    return Intervals("Recall of each class", bars, "Recall", reference=result.accuracy, note=note, origin=origin)


def confusion_chart(comparison: Comparison, result: Result) -> Matrix:
    """The confusion matrix of all classes, or of the hardest if there are too many."""
    present = [result.episodes.names[code] for code in np.unique(result.episodes.classes)]
    shown = present if len(present) <= _MOST_CLASSES else sorted(list(_hardest_first(result))[:_MOST_CLASSES])
    left_out = [name for name in present if name not in shown]
    answers = result.confusion(shown + left_out)[: len(shown)]  # [shown class, any class]
    counts, outside = answers[:, : len(shown)], int(answers[:, len(shown) :].sum())
    note = f"{_about(comparison, result, shown, left_out)} Counts over all episodes."
    if outside:
        note += f" These rows' mistakes for a class that is left out are not drawn: {outside:,}."
    return Matrix("Confusion", shown, counts, answers.sum(1), note=note, origin=Origin.of_comparison(comparison))


def comparison_charts(comparison: Comparison, styles: dict[str, Style]) -> dict[str, Chart]:
    """Every chart that applies, by file name. Recall and confusion are those of the most accurate result."""
    best = max(comparison.results, key=lambda result: result.accuracy)
    charts: dict[str, Chart | None] = {
        "accuracy": accuracy_chart(comparison),
        "differences": differences_chart(comparison) if comparison.differences else None,
        "shots": shots_chart(comparison),
        "sweep": sweep_chart(comparison),
        "recall": recall_chart(comparison, best, styles),
        "confusion": confusion_chart(comparison, best),
    }
    return {name: chart for name, chart in charts.items() if chart}
