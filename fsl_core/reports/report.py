"""A report: one offline HTML page, in a folder with its figures, its tables and a run record."""

import base64
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import jinja2
import msgspec
from jinja2.filters import do_mark_safe

from fsl_core.base.errors import UserError, listing
from fsl_core.base.notices import Remedy
from fsl_core.base.progress import Progress
from fsl_core.base.schema import with_texts
from fsl_core.base.settings import Settings
from fsl_core.base.storage import content_digest, file_digest, remove_leftovers, write_bytes
from fsl_core.data.dataset import Dataset
from fsl_core.data.pixels.images import jpeg
from fsl_core.data.summary import class_counts, summarise
from fsl_core.encoders.embeddings.embed import embed_dataset
from fsl_core.encoders.names import encoder_file, short_name
from fsl_core.figures import assessment_charts, tables
from fsl_core.figures.charts import Chart
from fsl_core.figures.comparison_charts import comparison_charts
from fsl_core.figures.conclusion import conclusions
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.export import PRINT_FORMATS, export_chart
from fsl_core.figures.map_chart import MapView, map_chart
from fsl_core.figures.palette import class_styles
from fsl_core.figures.remarks import assessment_remarks, notices_in, remarks
from fsl_core.figures.text import html_tag, printable
from fsl_core.geometry.projection import ProjectionSpec, project
from fsl_core.methods.registry import split_text
from fsl_core.reports.paths import without_folders
from fsl_core.reports.records import RECORD, RECORD_FILE, Record, record_of
from fsl_core.specs.request import DiagnosisSpec
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.diagnose.questions import questions
from fsl_core.studies.diagnose.run import NAMES, Diagnosis

PAGE = "report.html"
_FIGURES = (
    *("accuracy", "differences", "shots", "sweep", "recall", "confusion"),
    *("map-label", "map-against", "grassmannian", *NAMES),
    *assessment_charts.NAMES,
)
FILES = (
    PAGE,
    *(f"figures/{name}.{kind}" for name in _FIGURES for kind in (*PRINT_FORMATS, "csv")),
    *(f"tables/{name}.{kind}" for name in ("results", "differences") for kind in tables.TABLE_FORMATS),
)
"""Every file that a report can have, besides its record."""
_OVERWRITE = Remedy("Or write there anyway", {"overwrite": True})
_VERSION_1_PAGE = b"replay record.json` makes these numbers again."  # its record lists no files

_CLASSES_PICTURED = 8  # with the photos below, this keeps the page to a few megabytes
_PHOTOS_EACH = 10  # about one line of the page
_PHOTO_SIZE = 144  # pixels: twice the height at which they are shown, for dense screens


@jinja2.pass_context
def _publishable(context: jinja2.runtime.Context, value: object) -> object:
    """Take out folders, and the control characters that autoescaping leaves in. A macro's output has had this done."""
    return value if hasattr(value, "__html__") else printable(context["hide_folders"](str(value)))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    finalize=_publishable,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["base64"] = lambda content: do_mark_safe(base64.b64encode(content).decode())
_TEMPLATES.filters["thousands"] = "{:,}".format
_TEMPLATES.filters["listing"] = listing
_TEMPLATES.globals["class_counts"] = class_counts
_TEMPLATES.globals["notices_in"] = notices_in
_TEMPLATES.globals["assessment_remarks"] = assessment_remarks
_TEMPLATES.globals["details"] = details
_TEMPLATES.globals["questions"] = questions
_TEMPLATES.globals["tag"] = html_tag
_TEMPLATES.filters["short_name"] = short_name


@dataclass(frozen=True)
class Report:
    """A report's files, and the record that makes them again."""

    record: Record
    files: dict[str, bytes]
    """By their paths within the report's folder."""

    def write(self, folder: Path, overwrite: bool) -> Path:
        """Write the files and their record, and take away what is left of an earlier report. Returns the page."""
        assert self.files.keys() <= set(FILES)
        check_folder(folder, overwrite)
        if earlier := _record_in(folder):
            for name in FILES:
                if (folder / name).is_file() and _written_with(earlier, folder, name):
                    (folder / name).unlink()
        digests = {name: content_digest(content) for name, content in self.files.items()}
        RECORD.save(folder / RECORD_FILE, msgspec.structs.replace(self.record, files=digests))
        for name, content in self.files.items():
            write_bytes(folder / name, content)
        return folder / PAGE


def compose_report(
    dataset: Dataset,
    comparison: Comparison,
    diagnosis: Diagnosis | None,
    settings: Settings,
    progress: Progress,
    answer: Answer | None = None,
    why_no_answer: str = "",
) -> Report:
    """Draw the report of these results. A diagnosis adds maps and findings, and an answer opens the page."""
    record = record_of(dataset, comparison, diagnosis, settings, answer)
    maps = _maps(dataset, diagnosis.settings, settings, progress) if diagnosis else {}
    findings = {name: finding_charts(diagnosis, name, dataset) for name in diagnosis.diagnostics} if diagnosis else {}
    compared = comparison_charts(comparison, class_styles(dataset, comparison.spec.label))
    answered = assessment_charts.assessment_charts(answer, dataset) if answer else {}
    diagnosed = {name: chart for finding in findings.values() for name, chart in finding.items()}
    charts = answered | maps | diagnosed | compared
    shown = {"results": tables.results_table(comparison), "differences": tables.differences_table(comparison)}
    shown = {name: table for name, table in shown.items() if table.rows}

    hide_folders = _folder_remover(dataset, record, settings)
    files = _drawn(with_texts(charts, hide_folders), progress)
    for name, table in with_texts(shown, hide_folders).items():
        files |= {f"tables/{name}.{kind}": table.export(kind) for kind in tables.TABLE_FORMATS}
    page = _TEMPLATES.get_template("report.html.jinja").render(
        dataset=dataset,
        summary=summarise(dataset, comparison.spec.label),
        photos=_photos(dataset, comparison.spec.label),
        comparison=comparison,
        hide_folders=hide_folders,
        description=tables.describe(comparison),
        conclusions=conclusions(comparison),
        results=shown["results"],
        results_key=tables.results_key(comparison),
        suggestions=_untried(diagnosis, answer) if diagnosis else (),
        remarks=remarks(comparison),
        tables=[tables.intervals_table(comparison), tables.differences_table(comparison)],
        answer=answer,
        why_no_answer=why_no_answer,
        answered=answered,
        thumbnails=_thumbnails(dataset, answer) if answer and dataset.has_images else {},
        diagnosis=diagnosis,
        maps=maps,
        findings=findings,
        compared=compared,
        files=files,
    )
    return Report(record, files | {PAGE: page.encode()})


def _folder_remover(dataset: Dataset, record: Record, settings: Settings) -> Callable[[str], str]:
    """What takes out of a text every folder of this machine that a report could name."""
    inputs, methods = record.inputs, record.comparison.settings.methods or ()
    files = [*map(encoder_file, inputs.encoders), *(split_text(text)[1].get("checkpoint") for text in methods)]
    files += [ref.path for ref in inputs.checkpoints.values()]
    sources = [record.data.data, record.data.table, *filter(os.path.isabs, dataset.ids)]
    folders = {Path(source).parent for source in sources if source}
    return without_folders(filter(None, files), [*folders, settings.work_dir])


def _untried(diagnosis: Diagnosis, answer: Answer | None) -> list[str]:
    """The diagnosis's suggestions, without that of an encoder which the assessment has tried."""
    tried = set(answer.settings.encoders if answer else ())
    suggestions = diagnosis.summary.suggestions
    return [one.text for one in suggestions if one.action != "encoder" or not tried >= set(one.value.split(","))]


def _maps(dataset: Dataset, spec: DiagnosisSpec, settings: Settings, progress: Progress) -> dict[str, Chart]:
    embeddings = embed_dataset(dataset, spec.encoder, settings, progress)
    progress("Fitting UMAP", 0, 1)
    projection = project(embeddings.tensor(), ProjectionSpec.suited_to(len(embeddings.vectors)))
    columns = {"map-label": spec.label, "map-against": spec.against}
    return {name: map_chart(embeddings, projection, MapView([column])) for name, column in columns.items() if column}


def _drawn(charts: Mapping[str, Chart], progress: Progress) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for done, (name, chart) in enumerate(charts.items()):
        progress("Drawing figures", done, len(charts))
        files |= {f"figures/{name}.{kind}": export_chart(chart, kind) for kind in (*PRINT_FORMATS, "csv")}
    return files


def _thumbnails(dataset: Dataset, answer: Answer) -> dict[str, bytes]:
    """JPEGs of the images that the answer's sections show, by id."""
    ids = [
        *(id_ for evidence in answer.leak.evidence for id_ in evidence.examples[0]),
        *(id_ for pair in answer.confusions for id_ in pair.ids),
        *(suspect.id for suspect in answer.suspects),
    ]
    return {id_: jpeg(dataset.images.thumbnail(dataset.row_of[id_], _PHOTO_SIZE)) for id_ in ids}


def _photos(dataset: Dataset, label: str | None) -> dict[str, dict[str, bytes]]:
    """Class -> id -> JPEG, evenly spaced through each of the first classes."""
    if not dataset.has_images or not label:
        return {}
    names, codes = dataset.codes(label)
    photos = {}
    for code, name in enumerate(names[:_CLASSES_PICTURED]):
        rows = (codes == code).nonzero()[0]
        step = -(-len(rows) // _PHOTOS_EACH)
        photos[name] = {dataset.ids[row]: jpeg(dataset.images.thumbnail(row, _PHOTO_SIZE)) for row in rows[::step]}
    return photos


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a folder in which a report would mix with, or replace, a user's own files."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a report needs a folder. Choose another name.")
    if overwrite or not folder.exists():
        return
    remove_leftovers(folder.glob(".*"))
    if (record := _record_in(folder)) is None:
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise UserError(
                f"{folder} already holds other files. Choose a new folder or one with an earlier report.", _OVERWRITE
            )
    elif others := [name for name in FILES if (folder / name).exists() and not _written_with(record, folder, name)]:
        raise UserError(
            f"In {folder}, these are not the files that its report wrote: {listing(others)}. Choose a new folder.",
            _OVERWRITE,
        )


def _record_in(folder: Path) -> Record | None:
    with suppress(UserError):
        return RECORD.load(folder / RECORD_FILE)
    return None


def _written_with(record: Record, folder: Path, name: str) -> bool:
    path = folder / name
    if record.files is None:
        return name != PAGE or _VERSION_1_PAGE in path.read_bytes()
    return path.is_file() and record.files.get(name) == file_digest(path)
