"""A chart or an episode as a file."""

from fsl_core.data.dataset import Dataset
from fsl_core.episodes.episode import Episode
from fsl_core.figures.charts import Chart
from fsl_core.figures.text import to_csv

PRINT_FORMATS = ("png", "svg", "pdf")
FORMATS = (*PRINT_FORMATS, "html", "csv")
MOST_ON_SHEET = 40


def export_chart(chart: Chart, kind: str) -> bytes:
    if kind == "csv":
        return to_csv(chart.table())
    if kind == "html":
        from fsl_core.figures.screen import figure

        return str(
            figure(chart, standalone=True).to_html(include_plotlyjs=True, config={"displaylogo": False})
        ).encode()
    from fsl_core.figures.paper import render

    return render(chart, kind)


def export_episode(dataset: Dataset, episode: Episode, captions: dict[str, str], method: str, kind: str) -> bytes:
    """A contact sheet: for each class, up to 40 support images and up to 40 queries, captioned where `method` errs."""
    from fsl_core.figures.paper import contact_sheet

    rows = {}
    for name in (*episode.classes, ""):
        for role in ("support", "query"):
            if ids := episode.members(role, name):
                count = f"{MOST_ON_SHEET} of {len(ids):,}" if len(ids) > MOST_ON_SHEET else len(ids)
                images = [
                    (dataset.images.thumbnail(dataset.row_of[id_], 200), captions.get(id_, ""))
                    for id_ in ids[:MOST_ON_SHEET]
                ]
                legend = f"; arrows show what {method} said instead" * any(caption for _, caption in images)
                rows[f"{name or 'No known class'}: {role} ({count}){legend}"] = images
    return contact_sheet(rows, kind)
