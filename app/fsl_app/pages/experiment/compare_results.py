"""The charts, tables and images of a finished comparison."""

from collections.abc import Collection

import streamlit as st
from msgspec.structs import replace

from fsl_app.state import Tab
from fsl_app.widgets.charts import show_chart, show_charts, show_table
from fsl_app.widgets.controls import field, select, switch
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.notices import show_notices
from fsl_app.widgets.text import safe
from fsl_core.base.errors import counted
from fsl_core.data.dataset import Dataset
from fsl_core.figures import comparison_charts as charts
from fsl_core.figures import tables
from fsl_core.figures.conclusion import conclusion
from fsl_core.figures.palette import Style, class_styles
from fsl_core.figures.text import with_mark
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.all_classes import FEWER_CLASSES
from fsl_core.studies.compare.results import Comparison, Result

_MOST_SUPPORT = 40  # two lines of tiles, so that several episodes fit the page


def show(
    tab: Tab, dataset: Dataset, comparison: Comparison, explained: Collection[tuple[str, str]], current: bool
) -> None:
    """Draw a comparison with its notices. Remedies and a conclusion are only for one that is `current`.

    The page says elsewhere why each (method, encoder) in `explained` is skipped.
    """
    notices = [notice if current else replace(notice, remedies=()) for notice in tables.remarks(comparison, explained)]
    with st.container():
        show_notices([notice for notice in notices if notice.code == FEWER_CLASSES], boxed=True)
    _chosen_view(tab, dataset, comparison)
    show_notices(notice for notice in notices if notice.code != FEWER_CLASSES)
    if current and (sentences := conclusion(comparison)):
        with st.container(border=True):
            st.markdown("  \n".join(["**Conclusion**", *map(safe, sentences)]))


def _chosen_view(tab: Tab, dataset: Dataset, comparison: Comparison) -> None:
    curves = {
        name: chart
        for name, chart in (("shots", charts.shots_chart(comparison)), ("sweep", charts.sweep_chart(comparison)))
        if chart
    }
    of_checkpoints = any(name.endswith(".safetensors") for name in comparison.encoders)
    offered = {
        "Accuracy": True,
        "Differences": comparison.differences,
        "Curves": curves,
        "Classes": True,
        "Episodes": True,
        "Pooled": of_checkpoints and comparison.pooled(),
    }
    with st.container(horizontal=True, vertical_alignment="center"):
        view = switch(field(tab.work.compare, "view"), [name for name, applies in offered.items() if applies])
        if view in ("Classes", "Episodes"):
            result = _pick_result(tab, comparison)
            styles = class_styles(dataset, comparison.spec.label, result.episodes.names)
    if view == "Classes":
        _classes(dataset, comparison, result, styles)
    elif view == "Episodes":
        _episodes(tab, dataset, comparison, result, styles)
    elif view == "Curves":
        show_charts(curves)
    elif view == "Pooled":
        st.caption("Use this only where the encoders are the same training with different seeds.")
        show_table(tables.pooled_table(comparison), "pooled")
    else:
        is_accuracy = view == "Accuracy"
        chart = charts.accuracy_chart if is_accuracy else charts.differences_chart
        table = tables.results_table if is_accuracy else tables.differences_table
        left, right = st.columns([9, 11], gap="medium")
        with left:
            show_chart(chart(comparison), view.lower())
        with right:
            show_table(table(comparison), f"{view.lower()}-table")


def _pick_result(tab: Tab, comparison: Comparison) -> Result:
    results = {charts.row_name(comparison, r.method, r.encoder, r.shots): r for r in comparison.results}
    titles = {name: with_mark(name, result.mark) for name, result in results.items()}
    slot = field(tab.work.compare, "result")
    return results[select("Result", slot, results, format_func=titles.get, label_visibility="collapsed", width=280)]


def _classes(dataset: Dataset, comparison: Comparison, result: Result, styles: dict[str, Style]) -> None:
    left, right = st.columns(2, gap="medium")
    with left:
        matrix = charts.confusion_chart(comparison, result)
        cell = show_chart(matrix, "confusion", clickable=True)
    with right:
        if cell and max(cell.x, cell.y) < len(matrix.names):
            true, predicted = matrix.names[int(cell.y)], matrix.names[int(cell.x)]
            images = result.images_in(true, predicted)
            count = counted(len(images), "image")
            st.markdown(f"**{safe(true)} taken for {safe(predicted)}**: {count}, the most frequent first")
            tiles = [Tile(id_, badge=f"{images[id_]}×") for id_ in paged(list(images), "cell", 21)]
            image_grid(dataset, tiles, key="cell-images", details=True)
        else:
            st.caption("Click a cell of the matrix to see its images.")
        show_chart(charts.recall_chart(comparison, result, styles), "recall")


def _episodes(tab: Tab, dataset: Dataset, comparison: Comparison, result: Result, styles: dict[str, Style]) -> None:
    def build(episode: Episode) -> None:
        tab.work.task = comparison.spec.label
        tab.edit(dataset, episode, anew=True)
        if dataset.has_images:
            tab.use_encoder(result.encoder)
        tab.go("Episode")

    st.caption("The worst episodes come first, each with its support.")
    for place, (number, accuracy) in enumerate(paged(result.worst_first(), "episodes", 4)):
        episode = result.episodes[number]
        left, right = st.columns([1, 6])
        left.markdown(f"**Episode {number + 1}**: {accuracy:.1%}")
        left.button("Open in the builder", key=f"build-{place}", on_click=build, args=[episode])
        with right:
            tiles = [Tile(id_, style=styles[name]) for id_, name in episode.support.items()]
            image_grid(dataset, tiles[:_MOST_SUPPORT], key=f"worst-{place}", size=46, details=True)
            if len(tiles) > _MOST_SUPPORT:
                st.caption(f"The first {_MOST_SUPPORT} of {len(tiles):,} support images.")
