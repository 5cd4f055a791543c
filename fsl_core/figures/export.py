"""A chart or an episode as a file. Each names its data, filter and encoder, and carries the result's warnings."""

from fsl_core.base.errors import listing
from fsl_core.figures.charts import Chart, Photo, Strip
from fsl_core.figures.origin import Origin, signed, signed_csv
from fsl_core.methods.registry import marked
from fsl_core.studies.compare.single import EpisodeRun

PRINT_FORMATS = ("png", "svg", "pdf")
FORMATS = (*PRINT_FORMATS, "html", "csv")
MOST_IN_STRIP = 40  # four lines of a contact sheet
MOST_ON_SHEET = 600  # images, after which no further class is begun: the sheet is then metres long
MOST_STRIPS = 100  # the same bound, for many small classes
_THUMBNAIL = 200  # pixels: a photo's width on the sheet, at 300 dpi


def export_chart(chart: Chart, kind: str) -> bytes:
    """The chart as a file in one of FORMATS."""
    if kind == "csv":
        return signed_csv(chart.table(), chart.note, chart.origin)
    caption = signed(chart.caption, chart.origin)
    if kind == "html":
        from fsl_core.figures.screen import standalone

        return str(standalone(chart, caption).to_html(include_plotlyjs=True, config={"displaylogo": False})).encode()
    from fsl_core.figures.printing.paper import render

    return render(chart, caption, kind)


def export_episode(run: EpisodeRun, method: str, kind: str) -> bytes:
    """A contact sheet of each class's support and queries, with `method`'s mistakes. `kind` is one of PRINT_FORMATS."""
    from fsl_core.figures.printing.sheet import contact_sheet

    dataset, episode = run.embeddings.dataset, run.episode
    said = {
        id_: episode.classes[way] for id_, way in zip(episode.queries, run.answers[method].predictions, strict=True)
    }
    mistakes = {id_: name for id_, name in said.items() if name != episode.queries[id_]}

    strips: list[Strip] = []
    left_out = []
    for name in (*episode.classes, ""):
        full = len(strips) >= MOST_STRIPS or sum(len(strip.photos) for strip in strips) >= MOST_ON_SHEET
        for role in ("support", "query"):
            ids = episode.members(role, name)
            if ids and full:
                left_out.append(name or "no known class")
            elif ids:
                photos = [
                    Photo(dataset.images.thumbnail(dataset.row_of[id_], _THUMBNAIL), mistakes.get(id_, ""))
                    for id_ in ids[:MOST_IN_STRIP]
                ]
                strips.append(Strip(name or "No known class", role, photos, len(ids)))

    named = marked(method)
    note = f"An arrow shows what {named} said instead." if mistakes else f"{named} made no mistake."
    if left_out:
        note += f" Left out, past the classes that fit: {listing(dict.fromkeys(left_out))}."
    return contact_sheet(strips, signed(note, Origin.of_episode(run)), kind)
