"""Why each method answered one query as it did."""

from itertools import groupby

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import field, switch
from fsl_app.widgets.detail import episode_heat, picture
from fsl_app.widgets.grid import Section, Tile, image_sections
from fsl_app.widgets.text import safe
from fsl_core.figures.explorer_charts import picture_chart
from fsl_core.figures.palette import Style
from fsl_core.methods.fsn import FuzzyComplexes
from fsl_core.methods.registry import marked
from fsl_core.methods.tfh import HallucinatedPrototypes
from fsl_core.studies.compare import explain
from fsl_core.studies.compare.single import EpisodeRun


def show(tab: Tab, run: EpisodeRun, query: int, styles: dict[str, Style]) -> None:
    """Draw the query's distances and the chosen explanation. `query` is a position among the episode's queries."""
    dataset, id_ = run.embeddings.dataset, list(run.episode.queries)[query]
    left, right = st.columns([1, 3])
    with left:
        picture(dataset, id_, 130)
        st.caption(f"{safe(id_)}  \n{safe(run.episode.queries[id_] or 'no known class')}")
    with right:
        _distances(run, query)
    fsn = next((answer for answer in run.answers.values() if isinstance(answer.fitted, FuzzyComplexes)), None)
    tfh = next((answer for answer in run.answers.values() if isinstance(answer.fitted, HallucinatedPrototypes)), None)
    offered = {"Nearest support": True, "Heat map": True, "Simplices": fsn, "Hallucination": tfh, "Projection": True}
    view = switch(field(tab.work.episode, "explanation"), [name for name, applies in offered.items() if applies])
    if view == "Heat map":
        episode_heat(tab, run, query, "why")
        return
    complexes = explain.simplices(run, fsn, query) if fsn and view in ("Simplices", "Projection") else []
    moves = explain.shifts(run, tfh, query) if tfh and view in ("Hallucination", "Projection") else []
    if view == "Projection":
        show_chart(
            picture_chart(run, explain.picture(run, complexes, moves), query, styles), "episode-projection", height=380
        )
        return
    if view == "Simplices":
        st.caption(
            "Each class's two simplices with the largest memberships. FSN's distance is the sum, over all of them, of "
            "membership times distance."
        )
        sections = [
            Section(
                name,
                [Tile(corner) for corner in s.ids],
                f"membership {s.membership:.1%}, distance {s.distance:.3g}",
                styles[name],
            )
            for name, group in groupby(complexes, lambda simplex: simplex.name)
            for s in list(group)[:2]
        ]
    elif view == "Hallucination":
        st.caption(
            f"{moves[0].samples} generated for each class. Samples differ by {max(m.spread for m in moves):.1%} of "
            "their norm at most, so they "
            "act as one learned shift of the prototype. Shown are the real images nearest to the shifted prototype."
        )
        note = "prototype moved by {0.moved:.0%}; distance {0.before:.3g} → {0.after:.3g}"
        sections = [Section(m.name, [Tile(near) for near in m.nearest], note.format(m), styles[m.name]) for m in moves]
    else:
        st.caption("The support images nearest to this query, with their distances.")
        nearest = explain.nearest_support(run, query)
        sections = [
            Section(name, [Tile(near, f"{d:.3g}") for near, d in found.items()], "", styles[name])
            for name, found in nearest.items()
        ]
    image_sections(dataset, sections, key="why-images", size=56, height=380, details=True)


def _distances(run: EpisodeRun, query: int) -> None:
    """A table of each method's distance to each class, with the predicted class in bold."""
    table = {"distance to": [safe(marked(text)) for text in run.answers]}
    for way, name in enumerate(run.episode.classes):
        cells = [
            ("**{:.4g}**" if a.predictions[query] == way else "{:.4g}").format(a.distances[query, way])
            for a in run.answers.values()
        ]
        table[safe(name) + " "] = cells
    st.table(table, border="horizontal", hide_index=True)
