"""Maps, single episodes and training runs as charts."""

from collections.abc import Mapping

import numpy as np

from fsl_core.data.dataset import Dataset
from fsl_core.evaluation.explain import Picture
from fsl_core.evaluation.single import EpisodeRun
from fsl_core.figures.charts import Bar, Curve, Curves, Intervals, Matrix, Points, Scatter
from fsl_core.figures.comparison_charts import method_style
from fsl_core.figures.palette import COLOURS, GREY, Style, class_styles, style
from fsl_core.geometry.projection import Projection
from fsl_core.progress import History


def map_chart(dataset: Dataset, projection: Projection, column: str | None) -> Scatter:
    names = dataset.labels[column][projection.rows] if column else np.full(len(projection.rows), "", dtype=object)
    styles, size = class_styles(dataset, column), 5 if len(names) <= 3000 else 3
    series = [
        Points(
            name or "unlabelled",
            projection.points[own],
            styles[name],
            size,
            tags=dataset.ids[projection.rows[own]].tolist(),
        )
        for name in sorted(set(names))
        for own in [names == name]
    ]
    return Scatter(f"{dataset.name} by {column}" if column else dataset.name, series, projection.describe(len(dataset)))


def episode_chart(run: EpisodeRun) -> Intervals:
    bars = [Bar(text, a.accuracy, *a.interval, method_style(text).colour) for text, a in run.answers.items()]
    scored = next(iter(run.answers.values())).scored
    note = f"95% Wilson intervals on {scored:,} queries; the dotted line is chance."
    return Intervals("Accuracy on this episode", bars, "Accuracy", note, reference=1 / len(run.episode.classes))


def episode_confusion(run: EpisodeRun, text: str) -> Matrix:
    return Matrix(f"Confusion of {text}", run.episode.classes, run.answers[text].confusion())


def picture_chart(run: EpisodeRun, picture: Picture, query: int, styles: Mapping[str, Style]) -> Scatter:
    episode, nothing = run.episode, np.empty((0, 2))
    series = []
    for role, points, images in (
        ("query", picture.queries, episode.queries),
        ("support", picture.support, episode.support),
    ):
        names = np.array(list(images.values()), dtype=object)
        for name in dict.fromkeys(names):
            look, support = Style(styles[name].colour), role == "support"
            series.append(
                Points(
                    name or "no known class",
                    points[names == name],
                    look,
                    9 if support else 6,
                    not support,
                    episode.members(role, name),
                    support,
                )
            )
    for name, centroid in zip(episode.classes, picture.centroids, strict=True):
        series.append(
            Points(f"centroid of {name}", centroid[None], Style(styles[name].colour, "diamond"), 16, in_legend=False)
        )
    series += [
        Points(f"hallucinated {name}", xy, Style(styles[name].colour, "cross"), 11, in_legend=False)
        for name, xy in picture.invented.items()
    ]
    series += [
        Points("queries", nothing, Style(GREY), 6, hollow=True),
        Points("centroids", nothing, Style(GREY, "diamond"), 12),
    ]
    series += [Points("hallucinated", nothing, Style(GREY, "cross"), 11)] * bool(picture.invented)
    series.append(Points("this query", picture.queries[query : query + 1], Style("#E0245E", "star"), 18))
    heaviest = max((weight for _, _, weight in picture.edges), default=1.0)
    note = (
        f"A projection onto two directions that hold {picture.variance:.0%} of the support's variance; the methods "
        "work in all "
        f"{run.embeddings.vectors.shape[1]:,}."
        + " Lines are FSN's edges, weighted by membership."
        * bool(picture.edges)
    )
    return Scatter(
        "The episode, projected",
        series,
        note,
        [(ends, styles[name].colour, (w / heaviest) ** 3) for name, ends, w in picture.edges],
    )


def rank_chart(text: str, own: float, others: np.ndarray) -> Intervals:
    low, lower, middle, upper, high = np.quantile(others, [0.025, 0.25, 0.5, 0.75, 0.975]).tolist()
    bars = [
        Bar("This support", own, own, own, COLOURS[0]),
        Bar("Random supports", middle, low, high, GREY, (lower, upper)),
    ]
    beaten = float(np.mean(others < own) + np.mean(others == own) / 2)
    note = f"{len(others)} random supports with the same shots. Thick: the middle half. Thin: 95% of them."
    return Intervals(
        f"With {text}, this support beats {beaten:.0%} of random ones", bars, "Accuracy on these queries", note
    )


def training_charts(history: History) -> dict[str, Curves]:
    """The curves that have a point so far, by file name."""
    charts = {}
    if history.loss:
        steps, values = np.array(history.loss).T
        charts["loss"] = Curves("Training loss", [Curve("Loss", steps, values, style(0))], "Step", "Loss", share=False)
    if history.accuracy:
        steps, values = np.array(history.accuracy).T
        curve = Curve("Accuracy", steps, values, style(1))
        charts["accuracy"] = Curves("Accuracy on validation classes", [curve], "Step", "Accuracy")
    return charts
