"""Names that differ look different, and no character breaks a file."""

from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fsl_core.figures import screen
from fsl_core.figures.charts import Bar, Curve, Curves, Intervals, Matrix, Photo, PointSeries, Scatter, Strip
from fsl_core.figures.diagnostic_charts import grassmann_chart
from fsl_core.figures.export import export_chart
from fsl_core.figures.origin import Origin
from fsl_core.figures.palette import LOOKS, style, styles_of
from fsl_core.figures.printing import page, paper
from fsl_core.figures.printing.page import legible
from fsl_core.figures.printing.sheet import contact_sheet
from fsl_core.figures.text import short_names, to_csv
from fsl_core.studies.diagnose.finding import Details
from tests.figures.reading import csv_rows, drawn_lines, svg_lines

SIMILAR = [f"surface inspection line north {kind} defect on the coated side panel" for kind in ("dent", "chip", "rust")]
CONTROLS = ["a\rb", "a\nb", "a\x1bb", "a\x0cb", "a\ufffeb", "a b"]


def charts_of(names, **about):
    return [
        Scatter(
            "s", [PointSeries(name, np.array([[n, n]]), style(n), tags=[name]) for n, name in enumerate(names)], **about
        ),
        Curves("c", [Curve(name, [1, 2], [0.5, 0.6], style(n)) for n, name in enumerate(names)], "x", "y", **about),
        Intervals("i", [Bar(name, 0.5, 0.4, 0.6, "#000000") for name in names], "x", **about),
        Matrix("m", names, np.eye(len(names), dtype=int), **about),
    ]


def printed_names(drawn):
    return drawn.legends[0].texts if drawn.legends else drawn.axes[0].get_yticklabels()


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.text("ab (2)…\r", max_size=30), unique=True), st.integers(12, 20))
def test_short_names_are_short_and_never_alike(names, most):
    short = short_names(names, most)
    assert len(set(short.values())) == len(names)
    assert all(len(text) <= most + len(" (99)") for text in short.values())


def test_a_cut_name_keeps_the_part_that_differs():
    assert short_names(SIMILAR, 24)[SIMILAR[1]] == "surface …th chip defect…"


@pytest.mark.parametrize("chart", charts_of([*SIMILAR, "猫", "犬"]), ids=lambda chart: type(chart).__name__)
def test_names_differ_in_print_and_on_screen(chart):
    with page.drawing():
        printed = [text.get_text() for text in printed_names(paper.draw(chart, ""))]
    drawn = screen.figure(chart)
    shown = drawn.layout.yaxis.ticktext or [trace.name for trace in drawn.data]
    for names, last in ((printed, ("[U+732B]", "[U+72AC]")), (shown, ("猫", "犬"))):
        assert all(part in name for part, name in zip(("dent", "chip", "rust", *last), names, strict=True))


def test_names_differ_on_a_contact_sheet():
    strips = [Strip(name * 2, "query", [Photo(Image.new("RGB", (4, 4)), name)], 1) for name in SIMILAR]
    lines = svg_lines(contact_sheet(strips, "", "svg"))
    assert len({line for line in lines if "query (1)" in line}) == 3
    assert len({pair for pair in pairwise(lines) if pair[0].startswith("→")}) == 3


@pytest.mark.parametrize(("kind", "count"), [(2, 30), (3, 47), (3, 3)])
def test_no_two_labels_overlap(kind, count):
    names = [f"Wwwwwwwwwwwww {number} mmmmmmmmmmmmmm wwwwwwwwwwwww" for number in range(count)]
    with page.drawing():
        drawn = paper.draw(charts_of(names)[kind], "A note. " * 30)
        drawn.draw_without_rendering()
        for labels in (drawn.axes[0].get_yticklabels(), drawn.axes[0].get_xticklabels()):
            boxes = [label.get_window_extent() for label in labels]
            assert not any(one.overlaps(other) for one, other in pairwise(boxes))


@pytest.mark.parametrize(
    "chart",
    charts_of(CONTROLS, note="\x1b", origin=Origin("x\x1b--y", ("\r",))),
    ids=lambda chart: type(chart).__name__,
)
def test_control_characters_break_no_format(chart):
    assert {"a[U+000D]b", "a[U+000A]b", "a[U+001B]b"} <= set(drawn_lines(chart))
    assert "\\u001b" not in screen.standalone(chart, chart.caption).to_json()
    assert {next(iter(row.values())) for row in csv_rows(export_chart(chart, "csv"))} == set(CONTROLS)


def test_a_carriage_return_stays_within_its_cell():
    assert csv_rows(to_csv(pd.DataFrame({"a\rb": ["c\rd"], "n": [1]}))) == [{"a\rb": "c\rd", "n": "1"}]
    assert to_csv(pd.DataFrame({"a": ["@b"], "n": [1]})) == b"a,n\n'@b,1\n"


def test_looks_repeat_no_sooner_than_is_said():
    assert len({style(number) for number in range(LOOKS)}) == LOOKS


@pytest.mark.parametrize(("groups", "classes"), [(2, 7), (2, 8), (40, 2), (40, 9)])
def test_no_two_subspaces_look_alike(groups, classes):
    pairs = [(f"g{group}", f"k{label}") for group in range(groups) for label in range(classes)]
    named, labels = map(list, zip(*pairs, strict=True))
    details = Details(groups=named, labels=labels, points=[(0, 0)] * len(pairs), stress=0)
    chart = grassmann_chart(details, styles_of(named))
    assert len({(series.style, series.code) for series in chart.series[: len(pairs)]}) == len(pairs)
    assert len({entry.look for entry in chart.legend}) == groups + classes
    assert screen.figure(chart).data[0].text == (chart.series[0].code or None)


def test_curves_of_one_colour_differ_by_their_markers():
    curves = [Curve(name, range(20), range(20), style(number)) for name, number in (("a", 0), ("b", 36))]
    first, second = screen.figure(Curves("c", curves, "x", "y")).data
    assert first.line.color == second.line.color
    assert "markers" in first.mode and first.marker.symbol != second.marker.symbol


def test_a_font_in_the_users_matplotlibrc_is_used():
    assert legible("\U0001d49c") == "[U+1D49C]"
    with matplotlib.rc_context({"font.family": ["DejaVu Sans", "STIXGeneral"]}):
        assert legible("\U0001d49c") == "\U0001d49c"
