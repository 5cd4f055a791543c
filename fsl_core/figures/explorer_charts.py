"""Single episodes and training runs as charts."""

from collections.abc import Mapping

import numpy as np

from fsl_core.base.errors import counted
from fsl_core.base.progress import History
from fsl_core.figures.charts import Bar, Curve, Curves, Edge, Intervals, Matrix, PointSeries, Scatter
from fsl_core.figures.comparison_charts import method_style
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import COLOURS, GREY, Style, style
from fsl_core.methods.registry import marked, method_title
from fsl_core.studies.compare.explain import Picture
from fsl_core.studies.compare.single import EpisodeRun

TUNED = "Accuracy on queries that the support was tuned against is optimistic."
_THIS_QUERY = Style("#E0245E", "star")  # no class has this colour or this shape
# A point's colour and shape say its class, so its role is told by size and fill.
_QUERY_SIZE, _SUPPORT_SIZE, _HALLUCINATED_SIZE, _CENTROID_SIZE = 6, 9, 13, 16
_HALLUCINATED_OPACITY = 0.4
_EDGE_CONTRAST = 3  # a power: memberships are nearly equal, and would all be drawn alike


def _unscored(run: EpisodeRun) -> str:
    count = sum(not name for name in run.episode.queries.values())
    return f" Left out, with no known class: {count:,} of the queries." if count else ""


def episode_headline(run: EpisodeRun) -> str:
    """Which methods are right most often on this episode. A lead within the leader's interval is not clear."""
    (text, best), *others = sorted(run.answers.items(), key=lambda item: -item[1].accuracy)
    share = "100%" if best.accuracy == 1 else f"{min(best.accuracy, 0.99):.0%}"
    tied = 1 + sum(answer.accuracy == best.accuracy for _, answer in others)
    if not others:
        return f"{marked(text)} gets {share} right"
    if tied > 1:
        return f"Every method gets {share} right" if tied == len(run.answers) else f"{tied} methods tie at {share}"
    is_clear = others[0][1].accuracy < best.interval[0]
    return f"{marked(text)} leads with {share}" if is_clear else f"{marked(text)}: {share}, but no clear lead"


def episode_chart(run: EpisodeRun) -> Intervals:
    """Each method's accuracy, against chance."""
    bars = [
        Bar(method_title(text, run.answers), a.accuracy, *a.interval, method_style(text).colour, mark=a.mark, key=text)
        for text, a in run.answers.items()
    ]
    scored = next(iter(run.answers.values())).scored
    return Intervals(
        "Accuracy on this episode",
        bars,
        "Accuracy",
        reference=1 / len(run.episode.classes),
        note=f"95% Wilson intervals on {counted(scored, 'query', 'queries')}; the dotted line is chance."
        f"{_unscored(run)} {TUNED}",
        origin=Origin.of_episode(run),
    )


def episode_confusion(run: EpisodeRun, text: str) -> Matrix:
    """The confusion matrix of the method `text`."""
    counts, origin = run.answers[text].confusion(), Origin.of_episode(run)
    return Matrix(
        f"Confusion of {marked(text)}", run.episode.classes, counts, note=_unscored(run).strip(), origin=origin
    )


def picture_chart(run: EpisodeRun, picture: Picture, query: int, styles: Mapping[str, Style]) -> Scatter:
    """The episode in a plane, with a star on the query at position `query`. `styles` is by class."""
    episode, nothing = run.episode, np.empty((0, 2))
    asked, known = (np.array(list(images.values()), dtype=object) for images in (episode.queries, episode.support))
    series = []
    for name in dict.fromkeys(asked):
        xy, ids = picture.queries[asked == name], episode.members("query", name)
        called = name or "no known class"
        series.append(PointSeries(called, xy, styles[name], _QUERY_SIZE, hollow=True, tags=ids, in_legend=False))
    for name in dict.fromkeys(known):
        xy, ids = picture.support[known == name], episode.members("support", name)
        series.append(PointSeries(name, xy, styles[name], _SUPPORT_SIZE, tags=ids))
    for name, centroid in zip(episode.classes, picture.centroids, strict=True):
        called = f"centroid of {name}"
        series.append(PointSeries(called, centroid[None], styles[name], _CENTROID_SIZE, outlined=True, in_legend=False))
    for name, xy in picture.invented.items():
        called = f"hallucinated {name}"
        series.append(
            PointSeries(called, xy, styles[name], _HALLUCINATED_SIZE, opacity=_HALLUCINATED_OPACITY, in_legend=False)
        )

    series.append(PointSeries("queries", nothing, Style(GREY), _QUERY_SIZE, hollow=True))
    series.append(PointSeries("centroids", nothing, Style(GREY), _CENTROID_SIZE, outlined=True))
    if picture.invented:
        series.append(
            PointSeries("hallucinated", nothing, Style(GREY), _HALLUCINATED_SIZE, opacity=_HALLUCINATED_OPACITY)
        )
    series.append(PointSeries("this query", picture.queries[query : query + 1], _THIS_QUERY, 18))

    heaviest = max((weight for _, _, weight in picture.edges), default=1.0)
    edges = [Edge(ends, styles[name].colour, (w / heaviest) ** _EDGE_CONTRAST) for name, ends, w in picture.edges]
    note = (
        f"A projection onto two directions that hold {picture.variance:.0%} of the support's variance; the methods "
        f"work in all {run.embeddings.vectors.shape[1]:,}."
    )
    if edges:
        note += " Lines are FSN's edges, weighted by membership."
    return Scatter("The episode, projected", series, edges, note=note, origin=Origin.of_episode(run))


def rank_chart(run: EpisodeRun, text: str, accuracy: float, others: np.ndarray) -> Intervals:
    """The `accuracy` of the method `text` with this support, among those [support] with random ones."""
    low, lower, middle, upper, high = np.quantile(others, [0.025, 0.25, 0.5, 0.75, 0.975]).tolist()
    bars = [
        Bar("This support", accuracy, accuracy, accuracy, COLOURS[0]),
        Bar("Random supports", middle, low, high, GREY, (lower, upper)),
    ]
    beaten = float(np.mean(others < accuracy) + np.mean(others == accuracy) / 2)
    return Intervals(
        f"With {marked(text)}, this support beats {beaten:.0%} of random ones",
        bars,
        "Accuracy on these queries",
        note=f"{len(others)} random supports with the same shots. Thick: the middle half. Thin: 95% of them.",
        origin=Origin.of_episode(run),
    )


def training_charts(history: History, origin: Origin | None = None) -> dict[str, Curves]:
    """The curves that have a point so far, by file name."""
    charts = {}
    if history.loss:
        steps, values = np.array(history.loss).T
        curve = Curve("Loss", steps, values, style(0))
        charts["loss"] = Curves("Training loss", [curve], "Step", "Loss", share=False, origin=origin)
    if history.accuracy:
        steps, values = np.array(history.accuracy).T
        curve = Curve("Accuracy", steps, values, style(1))
        charts["accuracy"] = Curves("Accuracy on validation classes", [curve], "Step", "Accuracy", origin=origin)
    return charts
