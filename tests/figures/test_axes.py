"""A chart's axes, on screen and in print."""

import pytest

from fsl_core.base.progress import History
from fsl_core.figures import screen
from fsl_core.figures.charts import Bar, Curve, Curves, Intervals
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.palette import GOOD
from fsl_core.figures.printing import paper


@pytest.mark.parametrize("accuracies", [[1.0], [0.5], [0.0], [1.0, 1.0], [0.2, 1.0]])
def test_an_accuracy_axis_holds_its_values_and_stops_at_0_and_100_percent(accuracies):
    curves = training_charts(History([], list(enumerate(accuracies))))["accuracy"]
    bars = Intervals("", [Bar(str(n), value, value, value, "#000000") for n, value in enumerate(accuracies)], "")
    axes = [screen.figure(curves).layout.yaxis.range, screen.figure(bars).layout.xaxis.range]
    axes += [paper.draw(curves, "").axes[0].get_ylim(), paper.draw(bars, "").axes[0].get_xlim()]
    for low, high in axes:
        room = 0.07 * (high - low)
        assert -room < low < min(accuracies) <= max(accuracies) < high < 1 + room


def test_numbers_on_a_logarithmic_axis_do_not_overlap():
    x = [1, 4, 16, 64, 72, 80, 640, 800]
    chart = Curves("", [Curve("", x, [0.5] * len(x), GOOD)], "x", "y", log_x=True)
    drawn = [screen.figure(chart).layout.xaxis.tickvals, paper.draw(chart, "").axes[0].get_xticks()]
    assert [list(ticks) for ticks in drawn] == [[1, 4, 16, 64, 640]] * 2
