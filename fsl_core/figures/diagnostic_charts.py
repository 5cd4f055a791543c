"""Findings as charts."""

from collections.abc import Mapping

import numpy as np

from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.figures.charts import Bar, Chart, Curve, Curves, Intervals, PointSeries, Scatter
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import COLOURS, GREY, SHAPES, Style, class_styles
from fsl_core.studies.diagnose.dimension import LEAST_EACH, MOST_CLASSES
from fsl_core.studies.diagnose.finding import Details, Estimate, Finding
from fsl_core.studies.diagnose.run import Diagnosis
from fsl_core.studies.diagnose.subspaces import MOST_PAIRS

_MOST_BARS = 16  # as many names as fit down the side of a chart
_READINGS = {  # for each diagnostic, its chart's title and how to read it
    "independence": (
        "How much the groups reveal of the class (mutual information)",
        "A value well above the grey one means that the groups give the class away.",
    ),
    "missing-features": (
        "Accuracy under easier conditions",
        "If even the best of these is low, the encoder misses what tells the classes apart.",
    ),
    "local-only": (
        "Accuracy across groups, and inside one",
        "A value far below the grey one means that what is learned in one group fails in the next.",
    ),
    "bias": (
        "Accuracy with the groups' differences removed",
        "A value well above the grey one means that those differences hide the classes.",
    ),
    "subspaces": (
        "How differently images vary (Grassmannian distance)",
        "If the same group is nearer than the same class, the variation follows the groups.",
    ),
    "duplicates": (
        "Accuracy with repeats on both sides of a test, and on one",
        "The gap between the two is how much repeats flatter an ordinary test.",
    ),
    "labels": (
        "Suspect labels, and how often neighbours agree",
        "Suspects can be trusted only where the other images' neighbours mostly share their label.",
    ),
}


def energy_chart(details: Details, styles: Mapping[str, Style], origin: Origin | None = None) -> Curves:
    """Each class's cumulative energy, and the Gaussian control's. `styles` is by class."""
    x = np.arange(1, len(details.gaussian_curve) + 1)
    series = [Curve(name, x, curve, styles[name]) for name, curve in details.curves.items()]
    series.append(Curve("Gaussian control", x, details.gaussian_curve, Style(GREY), dashed=True))
    sentences = [
        "The earlier a curve rises, the fewer directions that class varies along (it is low-dimensional). The dashed "
        "line is random points, for comparison.",
        f"It shows up to {MOST_CLASSES} of the largest classes with at least {LEAST_EACH} images.",
        f"Curves compare only at equal size, so each uses {details.images_each:,} images or Gaussian points.",
        *details.left_out,
    ]
    title, note = "How many directions each class varies along (singular-value energy)", " ".join(sentences)
    return Curves(title, series, "Dimensions", "Cumulative energy", log_x=True, note=note, origin=origin)


def grassmann_chart(details: Details, group_styles: Mapping[str, Style], origin: Origin | None = None) -> Scatter:
    """The subspaces in a plane. The first series are one subspace each, in order; the rest make the legend."""
    colours = {group: group_styles[group].colour for group in details.subspace_groups}
    classes = sorted(set(details.labels))
    # Where colours or symbols would repeat, a code beside each point takes over.
    few_groups, few_classes = len(set(colours.values())) == len(colours), len(classes) <= len(SHAPES)
    group_codes = {group: "" if few_groups else f"G{number}" for number, group in enumerate(colours, 1)}
    class_codes = {label: "" if few_classes else str(number) for number, label in enumerate(classes, 1)}
    shapes = {label: SHAPES[number if few_classes else 0] for number, label in enumerate(classes)}

    series = []
    for group, label, point in zip(details.subspace_groups, details.labels, details.points, strict=True):
        style, code = Style(colours[group], shapes[label]), f"{group_codes[group]} {class_codes[label]}".strip()
        series.append(PointSeries(f"{group}, {label}", np.array([point]), style, 13, in_legend=False, code=code))
    series += [_key(group, group_codes[group], Style(colour), hollow=False) for group, colour in colours.items()]
    series += [_key(label, class_codes[label], Style(GREY, shape), hollow=True) for label, shape in shapes.items()]
    sentences = [
        f"Each point is the images of one group ({'colour' if few_groups else 'G and a number'}) and one class "
        f"({'symbol' if few_classes else 'number'}). Points lie close where their images vary in the same directions "
        "(MDS of Grassmannian distances).",
        f"Flattening this to a plane distorts the distances by about {details.stress:.0%} (stress).",
        f"It shows up to {MOST_PAIRS} of the largest pairs with enough images for a subspace.",
        *details.left_out,
    ]
    return Scatter("Subspaces: which images vary alike", series, note=" ".join(sentences), origin=origin)


def _key(name: str, code: str, style: Style, hollow: bool) -> PointSeries:
    return PointSeries(f"{code}: {name}" if code else name, np.empty((0, 2)), style, 10, hollow=hollow, code=code)


def finding_charts(diagnosis: Diagnosis, name: str, dataset: Dataset) -> dict[str, Chart]:
    """The charts of the diagnostic `name`, by file name. There are none where it had too little data."""
    finding = diagnosis.diagnostics[name]
    details = finding.details
    if finding.figure is None:
        return {}
    origin = Origin.of_diagnosis(diagnosis, dataset.title)
    if name == "dimension":
        return {name: energy_chart(details, class_styles(dataset, diagnosis.settings.label, details.curves), origin)}
    charts: dict[str, Chart] = {name: _estimates_chart(name, finding, finding.figure, origin)}
    if name == "subspaces":
        styles = class_styles(dataset, diagnosis.settings.against, details.subspace_groups)
        charts["grassmannian"] = grassmann_chart(details, styles, origin)
    return charts


def _estimates_chart(name: str, finding: Finding, figure: Estimate, origin: Origin) -> Intervals:
    bars = [_bar(figure, COLOURS[0])]
    if finding.control:
        bars.append(_bar(finding.control, GREY))
    bars += [_bar(other, COLOURS[4]) for other in finding.others]
    title, reading = _READINGS[name]
    note = f"{reading} Lines are 95% intervals."
    if surplus := bars[_MOST_BARS:]:
        note += f" Left out, past the {_MOST_BARS} bars that fit: {listing(bar.name for bar in surplus)}."
    return Intervals(title, bars[:_MOST_BARS], "", figure.share, note=note, origin=origin)


def _bar(estimate: Estimate, colour: str) -> Bar:
    return Bar(estimate.name, estimate.value, estimate.low, estimate.high, colour)
