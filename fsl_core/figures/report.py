"""One offline HTML report, beside its figures, its tables and a run record."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from fsl_core.data.dataset import Dataset
from fsl_core.data.images import jpeg
from fsl_core.diagnostics.run import Diagnosis, diagnose
from fsl_core.embeddings.embed import embed
from fsl_core.errors import UserError, listing
from fsl_core.evaluation.compare import compare_as
from fsl_core.evaluation.results import Comparison
from fsl_core.figures import tables
from fsl_core.figures.charts import Chart
from fsl_core.figures.comparison_charts import comparison_charts
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.explorer_charts import map_chart
from fsl_core.figures.export import PRINT_FORMATS, export_chart
from fsl_core.figures.palette import class_styles
from fsl_core.figures.records import RECORD, record_of
from fsl_core.geometry.layout import Projection, project
from fsl_core.progress import Progress, silent
from fsl_core.storage import save_json, write_bytes

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; max-width: 980px; margin: 2em auto; padding: 0 1em; }
h2 { border-bottom: 1px solid #d9dee3; margin-top: 1.8em; } h3 { margin-bottom: 0; }
table { border-collapse: collapse; margin: 1em 0 .3em; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .9em .25em 0; text-align: left; border-bottom: 1px solid #e4e8ec; vertical-align: top; }
.chart { width: 470px; max-width: 100%; vertical-align: top; margin: .5em 10px .5em 0; }
.photo { height: 72px; margin: 2px; border-radius: 4px; } small { color: #5f6b76; }
.summary { background: #eef5fa; padding: .8em 1.2em; border-radius: 8px; }
"""


def check_folder(folder: Path) -> None:
    """A report never mixes with, or replaces, a user's own files."""
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not (folder / RECORD).is_file()):
        raise UserError(f"{folder} already holds other files. Choose a new folder, or one with an earlier report.")


def full_report(
    folder: Path, dataset: Dataset, settings: Mapping[str, Any], against: str | None, device: str, progress: Progress
) -> Path:
    check_folder(folder)
    against = against and dataset.column(against)
    comparison = compare_as(dataset, settings, device, progress)
    used = comparison.settings
    diagnosis = diagnose(
        dataset,
        label=used["label"],
        against=against,
        encoder=used["encoders"][0],
        seed=used["seed"],
        device=device,
        progress=progress,
    )
    return write_report(folder, dataset, comparison, diagnosis, device, progress)


def write_report(
    folder: Path,
    dataset: Dataset,
    comparison: Comparison,
    diagnosis: Diagnosis | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Path:
    """With a diagnosis, the report has maps and findings too."""
    check_folder(folder)
    save_json(folder / RECORD, "record", record_of(dataset, comparison, diagnosis))
    page = _Page(folder, progress)
    page.add("h1", f"Few-shot report: {dataset.name}")
    page.add(
        "p",
        f"{tables.describe(comparison)} Encoded with {listing(comparison.settings['encoders'])}, on "
        f"{comparison.about['device']}.",
    )
    if diagnosis:
        page.html.append('<div class="summary">')
        page.add("strong", diagnosis.summary.text)
        page.items(step.text for step in diagnosis.summary.suggestions)
        page.html.append("</div>")
    _data(page, dataset, comparison.settings.get("label"))
    if diagnosis:
        page.add("h2", "Maps")
        embeddings = embed(dataset, diagnosis.settings["encoder"], device=device, progress=progress)
        layout = project(embeddings.tensor(), Projection.suited_to(len(embeddings.vectors)))
        columns = {key: diagnosis.settings[key] for key in ("label", "against") if diagnosis.settings[key]}
        page.charts({f"map-{key}": map_chart(embeddings.dataset, layout, column) for key, column in columns.items()})
        page.add("h2", "Diagnostics")
        page.items(diagnosis.notes)
        for name, finding in diagnosis.diagnostics.items():
            page.add("h3", f"{finding.hypothesis} {finding.verdict.capitalize()}.")
            page.add("p", finding.reason)
            page.charts(finding_charts(diagnosis, name, dataset))
    page.add("h2", "Comparison")
    for name, table in {
        "results": tables.results_table(comparison),
        "differences": tables.differences_table(comparison),
    }.items():
        if table.rows:
            page.table(table.header, table.rows)
            page.add("small", table.caption)
            for kind in tables.TABLE_FORMATS:
                write_bytes(folder / "tables" / f"{name}.{kind}", table.export(kind))
    page.items(tables.remarks(comparison))
    page.charts(comparison_charts(comparison, class_styles(dataset, comparison.settings.get("label"))))
    page.add("p", f"`fewshot replay {RECORD}` makes these numbers again.")
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(dataset.name)}</title>'
    write_bytes(folder / "report.html", "\n".join([head, f"<style>{_STYLE}</style>", *page.html, "</html>"]).encode())
    return folder / "report.html"


def _data(page: "_Page", dataset: Dataset, label: str | None) -> None:
    summary = dataset.summary()
    page.add("h2", "Data")
    page.add("p", f"{len(dataset):,} images ({dataset.layout}); {len(dataset.skipped):,} files skipped.")
    rows = [
        (column, len(counts), listing((f"{k} ({n})" for k, n in counts.items()), 12))
        for column, counts in summary["labels"].items()
    ]
    page.table(["labelling", "classes", "images in each class"], rows)
    page.items(summary["warnings"])
    if dataset.source and label:
        names, codes = dataset.codes(label)
        for code, name in enumerate(names[:8]):
            own = (codes == code).nonzero()[0]
            page.add("div", name)
            page.html += [
                _image("photo", "jpeg", jpeg(dataset.thumbnail(row, 144)), dataset.ids[row])
                for row in own[:: -(-len(own) // 10)]
            ]


def _image(style: str, kind: str, content: bytes, text: str) -> str:
    address = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<img class="{style}" alt="{escape(text)}" src="{address}">'


class _Page:
    def __init__(self, folder: Path, progress: Progress) -> None:
        self.folder, self.progress = folder, progress
        self.html: list[str] = []

    def add(self, tag: str, text: object) -> None:
        self.html.append(f"<{tag}>{escape(str(text))}</{tag}>")

    def items(self, texts: Iterable[str]) -> None:
        self.html.append("<ul>" + "".join(f"<li>{escape(text)}</li>" for text in texts) + "</ul>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.html.append("<table>")
        for tag, row in (("th", header), *(("td", row) for row in rows)):
            self.html.append("<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in row) + "</tr>")
        self.html.append("</table>")

    def charts(self, charts: Mapping[str, Chart]) -> None:
        for done, (name, chart) in enumerate(charts.items()):
            self.progress("Drawing figures", done, len(charts))
            files = {kind: export_chart(chart, kind) for kind in (*PRINT_FORMATS, "csv")}
            for kind, content in files.items():
                write_bytes(self.folder / "figures" / f"{name}.{kind}", content)
            self.html.append(_image("chart", "png", files["png"], chart.title))
