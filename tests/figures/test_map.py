"""The map's download is the map on the screen."""

import numpy as np
import pytest
from msgspec.structs import replace

from fsl_core.encoders.embeddings.given import embed
from fsl_core.figures import screen
from fsl_core.figures.export import export_chart
from fsl_core.figures.map_chart import MapView, map_chart
from fsl_core.figures.printing import page, paper
from fsl_core.geometry.projection import Projection, ProjectionSpec
from tests.figures.reading import csv_rows, drawn_lines, drawn_text
from tests.helpers import vector_data

PCA = ProjectionSpec("pca")
PETS = {"label": ["cat", "cat", "dog", "dog", "eel", ""], "light": ["day", "night", "day", "day", "dusk", "night"]}


def chart_of(view, spec=PCA, **labels):
    """Image n lies at (n, n % 3)."""
    rows = np.arange(len(labels["label"]))
    points = np.c_[rows, rows % 3].astype(float)
    return map_chart(embed(vector_data(points, **labels)), Projection(spec, rows, points, len(rows), 0.5), view)


@pytest.fixture
def pets():
    return chart_of(MapView(["label", "light"], ["cat", ""], ["v1", "v2", "v5"], "v1"), **PETS)


def test_the_csv_has_the_filter_both_panes_and_the_selection(pets):
    rows = csv_rows(export_chart(pets, "csv"))
    assert [(row["id"], row["series"], row["series_2"], row["selected"], row["x"]) for row in rows] == [
        ("v0", "cat", "day", "False", "0.0"),
        ("v1", "cat", "night", "True", "1.0"),
        ("v5", "unlabelled", "night", "True", "5.0"),
    ]
    assert "Only 3 of 6 images are shown, with label: cat, unlabelled. Selected: 2;" in rows[0]["caption"]


def test_the_printed_map_has_them(pets):
    with page.drawing():
        drawn = paper.draw(pets, "")
    assert [[text.get_text() for text in legend.texts] for legend in drawn.legends] == [
        ["unlabelled", "cat"],
        ["day", "night"],
    ]
    for axes in drawn.axes:
        dots = {(x, line.get_alpha()) for line in axes.lines for x in line.get_xdata()}
        assert dots == {(0, 0.3), (1, 1), (5, 1)}
        assert axes.dataLim.bounds == (0, 0, 5, 2)


def test_the_interactive_map_has_them(pets):
    traces = [trace for trace in screen.figure(pets).data if trace.showlegend]
    assert [(trace.xaxis, trace.name, trace.x, trace.selectedpoints) for trace in traces] == [
        ("x", "unlabelled", (5,), (0,)),
        ("x", "cat", (0, 1), (1,)),
        ("x2", "day", (0,), ()),
        ("x2", "night", (1, 5), (0, 1)),
    ]


def test_it_names_the_projection_and_its_settings():
    assert "PCA of vectors by label" in drawn_text(chart_of(MapView(["label"]), **PETS))
    umap = chart_of(MapView(["label"]), replace(PCA, kind="umap", n_neighbors=4), **PETS)
    assert all(part in drawn_text(umap) for part in ("UMAP of vectors", "n_neighbors 4, min_dist 0.3"))


@pytest.mark.parametrize("kind", ["png", "html", "csv"])
def test_a_map_without_labels_or_without_a_point_is_exported(kind):
    assert export_chart(chart_of(MapView([None]), **PETS), kind)
    assert export_chart(chart_of(MapView(["label"], [""]), label=["a", "b"]), kind)


@pytest.mark.parametrize("count", [47, 200])
def test_the_legend_lists_every_class_within_the_page(count):
    names = [f"class {number:03}" for number in range(count)]
    chart = chart_of(MapView(["label"]), label=names)
    assert [trace.name for trace in screen.figure(chart).data if trace.showlegend] == names
    with page.drawing():
        drawn = paper.draw(chart, chart.caption)
        drawn.draw_without_rendering()
        (legend,), box = drawn.legends, drawn.legends[0].get_window_extent()
        assert [text.get_text() for text in legend.texts] == names
        assert drawn.bbox.contains(*box.min) and drawn.bbox.contains(*box.max)
        assert not any(box.overlaps(other.get_window_extent()) for other in (*drawn.texts, *drawn.axes))


def test_a_legend_past_its_limit_says_so():
    lines = drawn_lines(chart_of(MapView(["label"]), label=[f"k{number:03}" for number in range(260)]))
    assert "k251" in lines and "k252" not in lines
    assert "first 252 of 260 entries. There are too few looks" in " ".join(lines)
