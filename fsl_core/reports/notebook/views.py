"""What each kind of result shows of itself: a few words, a table, a frame and its charts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import singledispatch

import pandas as pd

from fsl_core.base.errors import listing
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import STORED
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.figures import tables
from fsl_core.figures.assessment_charts import assessment_charts
from fsl_core.figures.charts import Chart
from fsl_core.figures.comparison_charts import comparison_charts, row_name
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.explorer_charts import training_charts
from fsl_core.figures.origin import Origin, signed
from fsl_core.figures.palette import styles_of
from fsl_core.figures.text import with_mark
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.compare.results import Comparison
from fsl_core.studies.diagnose.finding import Estimate
from fsl_core.studies.diagnose.run import Diagnosis

_MOST_IN_REPR = 8  # results


@dataclass(frozen=True)
class ResultView:
    """The parts from which a result's display, table and charts are made."""

    summary: str
    """The repr."""
    sentences: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Rounded, for people."""
    caption: str
    notes: Sequence[str]
    frame: pd.DataFrame
    charts: Callable[[], Mapping[str, Chart]]
    """By name, the likeliest to be wanted first."""


@singledispatch
def view_of(result: object) -> ResultView:
    """The view of a comparison, a diagnosis, an assessment or a trained checkpoint."""
    raise NotImplementedError


@view_of.register
def _of_comparison(comparison: Comparison) -> ResultView:
    table, results = tables.results_table(comparison), comparison.results
    figures = (
        f"{with_mark(row_name(comparison, r.method, r.encoder, r.shots), r.mark)} {r.accuracy:.1%}" for r in results
    )
    return ResultView(
        summary=f"Comparison: {tables.describe(comparison)} {listing(figures, _MOST_IN_REPR)}",
        sentences=(),
        header=table.header,
        rows=table.rows,
        caption=signed(table.caption, table.origin),
        notes=tables.remarks(comparison),
        frame=table.frame(),
        charts=lambda: comparison_charts(comparison, styles_of(results[0].episodes.names)),
    )


@view_of.register
def _of_diagnosis(diagnosis: Diagnosis) -> ResultView:
    findings, cause, data = diagnosis.diagnostics, diagnosis.summary.cause, Dataset.empty(diagnosis.data)

    def charts() -> dict[str, Chart]:
        names = sorted(findings, key=lambda name: name != cause)
        return {key: chart for name in names for key, chart in finding_charts(diagnosis, name, data).items()}

    records = [
        {"diagnostic": name, "hypothesis": own.hypothesis, "verdict": own.verdict, "reason": own.reason}
        | _estimate("figure", own.figure)
        | _estimate("control", own.control)
        for name, own in findings.items()
    ]
    return ResultView(
        summary=f"Diagnosis of '{diagnosis.settings.label}' in {diagnosis.data}: {diagnosis.summary.text}",
        sentences=(diagnosis.summary.text,),
        header=("diagnostic", "hypothesis", "verdict", "reason"),
        rows=[(name, own.hypothesis, own.verdict, own.reason) for name, own in findings.items()],
        caption=str(Origin(diagnosis.data, (diagnosis.settings.encoder or STORED,))),
        notes=[*([diagnosis.leak.sentence] if diagnosis.leak and diagnosis.leak.found else []), *diagnosis.notes],
        frame=pd.DataFrame(records),
        charts=charts,
    )


@view_of.register
def _of_assessment(answer: Answer) -> ResultView:
    sentences, classes = [sentence.text for sentence in answer.sentences], answer.classes.items()
    records = [(name, own.images, own.objects, own.recall, *own.ci95) for name, own in classes]
    about = details.baselines(answer) if answer.majority else ""
    return ResultView(
        summary=f"Assessment: {' '.join(sentences)}",
        sentences=sentences,
        header=details.CLASS_HEADER,
        rows=details.class_rows(answer),
        caption=signed(about, Origin(answer.data, answer.settings.encoders)),
        notes=[*([details.threshold(answer.pass_fail)] if answer.pass_fail else []), *answer.notes],
        frame=pd.DataFrame(records, columns=["class", "images", "objects", "recall", "ci95_low", "ci95_high"]),
        charts=lambda: assessment_charts(answer, Dataset.empty(answer.data)),
    )


@view_of.register
def _of_training(trained: Checkpoint) -> ResultView:
    info = trained.info
    assert info.history and info.classes and info.metrics
    curves = {"loss": dict(info.history.loss), "accuracy": dict(info.history.accuracy)}
    origin = Origin(info.data or "", (info.encoder.name if info.encoder else info.network.arch,))
    sentence = f"{trained.path.name} scores {info.metrics.validation_accuracy:.1%} on {info.classes.validated_on}."
    return ResultView(
        summary=f"Checkpoint: {sentence}",
        sentences=(sentence,),
        header=("setting", "value"),
        rows=[(name, str(value)) for name, value in info.settings.items()],
        caption=str(origin),
        notes=(),
        frame=pd.DataFrame(curves).sort_index().rename_axis("step").reset_index(),
        charts=lambda: training_charts(info.history, origin),  # type: ignore[arg-type]
    )


def _estimate(name: str, estimate: Estimate | None) -> dict[str, object]:
    if estimate is None:
        return {}
    return {
        f"{name}_name": estimate.name,
        name: estimate.value,
        f"{name}_low": estimate.low,
        f"{name}_high": estimate.high,
    }
