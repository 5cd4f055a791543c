"""Findings as charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fsl_core.data.dataset import Dataset
from fsl_core.diagnostics.finding import Estimate
from fsl_core.diagnostics.run import Diagnosis
from fsl_core.figures.charts import Bar, Chart, Curve, Curves, Intervals, Points, Scatter
from fsl_core.figures.palette import COLOURS, GREY, SHAPES, Style, class_styles

_MOST_BARS = 16


def energy_chart(details: Mapping[str, Any], styles: Mapping[str, Style]) -> Curves:
    x = np.arange(1, len(details["gaussian_curve"]) + 1)
    series = [Curve(name, x, curve, styles[name]) for name, curve in details["curves"].items()]
    series.append(Curve("Gaussian control", x, details["gaussian_curve"], Style(GREY), dashed=True))
    note = (
        f"{details['images_each']:,} images of each class, and as many Gaussian points. A curve that rises early is "
        "low-dimensional."
    )
    return Curves("Singular-value energy", series, "Dimensions", "Cumulative energy", note, log_x=True)


def grassmann_chart(details: Mapping[str, Any], group_styles: Mapping[str, Style]) -> Scatter:
    """The first series are the subspaces, one each and in order; the rest are there for the legend."""
    shapes = {name: SHAPES[number % len(SHAPES)] for number, name in enumerate(sorted(set(details["labels"])))}
    series = [
        Points(
            f"{group}, {label}",
            np.array([point]),
            Style(group_styles[group].colour, shapes[label]),
            13,
            in_legend=False,
        )
        for group, label, point in zip(details["groups"], details["labels"], details["points"], strict=True)
    ]
    nothing = np.empty((0, 2))
    series += [Points(name, nothing, Style(group_styles[name].colour), 10) for name in dict.fromkeys(details["groups"])]
    series += [Points(name, nothing, Style(GREY, shape), 10, hollow=True) for name, shape in shapes.items()]
    note = (
        "One point for each group (colour) and class (symbol), placed by MDS of Grassmannian distances. Stress: "
        f"{details['stress']:.2f}."
    )
    return Scatter("Subspaces", series, note)


def _bars(title: str, estimates: Sequence[tuple[Estimate, str]]) -> Intervals:
    bars = [Bar(e.name, e.value, e.low, e.high, colour) for e, colour in estimates[:_MOST_BARS]]
    return Intervals(title, bars, "", "Lines are 95% intervals, and the control is grey.", estimates[0][0].share)


def finding_charts(diagnosis: Diagnosis, name: str, dataset: Dataset) -> dict[str, Chart]:
    """By file name."""
    finding, settings = diagnosis.diagnostics[name], diagnosis.settings
    if finding.figure is None:
        return {}
    if name == "dimension":
        return {
            name: energy_chart(finding.details, class_styles(dataset, settings["label"], finding.details["curves"]))
        }
    estimates = [
        (finding.figure, COLOURS[0]),
        *([(finding.control, GREY)] if finding.control else []),
        *((e, COLOURS[4]) for e in finding.others),
    ]
    charts: dict[str, Chart] = {name: _bars(name.replace("-", " ").capitalize(), estimates)}
    if name == "subspaces":
        charts["grassmannian"] = grassmann_chart(
            finding.details, class_styles(dataset, settings["against"], finding.details["groups"])
        )
    return charts
