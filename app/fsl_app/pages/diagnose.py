"""Why few-shot learning fails here, and what to try."""

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.loading import embeddings_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import needs_labels, pick_other, pick_task
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.text import safe
from fsl_core.data.dataset import Dataset
from fsl_core.diagnostics.finding import Finding
from fsl_core.diagnostics.run import Diagnosis
from fsl_core.diagnostics.summary import Suggestion
from fsl_core.figures.diagnostic_charts import finding_charts
from fsl_core.figures.palette import class_styles
from fsl_core.storage import load_json

HINT = "Choose the task, and what else may shape the images. Read the summary, then try a suggestion."
_BADGES = {"supported": "orange", "refuted": "blue", "inconclusive": "gray"}


def show(tab: Tab) -> None:
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        task = pick_task(tab, dataset)
        against = pick_other(tab, dataset, "Other labelling", "against", "k-means clusters", guess=True)
    settings = {"label": task, "against": against, "encoder": embeddings.name, "seed": LAUNCH.seed}
    job = jobs.job_for("diagnose", dataset, settings, embeddings.identity)
    jobs.keep_current(tab, job, dataset, settings)
    if not jobs.finished(job):
        return
    diagnosis = Diagnosis.from_dict(load_json(job.folder / "diagnosis.json", "results"))
    with st.container(border=True):
        st.subheader(safe(diagnosis.summary.text), anchor=False)
        for number, step in enumerate(diagnosis.summary.suggestions):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.button(
                    "Try it",
                    key=f"try-{number}",
                    on_click=_try,
                    args=[tab, diagnosis, step],
                    type="secondary" if number else "primary",
                )
                st.markdown(safe(step.text))
        for note in diagnosis.notes:
            st.caption(safe(note))
    for name, finding in diagnosis.diagnostics.items():
        title = f":{_BADGES[finding.verdict]}-badge[{finding.verdict}] **{name}**: {finding.hypothesis}"
        panel = st.expander(
            title, expanded=name == diagnosis.summary.cause, key=f"finding-{name}-{job.folder.name}", on_change="rerun"
        )
        if panel.open:
            with panel:
                st.markdown(safe(finding.reason))
                charts = finding_charts(diagnosis, name, dataset)
                for column, (file, chart) in zip(st.columns(2), charts.items(), strict=False):
                    with column:
                        show_chart(chart, file)
                _images(dataset, diagnosis, finding)
    detail_dialog(tab, embeddings)


def _images(dataset: Dataset, diagnosis: Diagnosis, finding: Finding) -> None:
    if suspects := finding.details.suspects:
        st.caption("Most doubtful first: the label, then what its neighbours carry.")
        styles = class_styles(dataset, diagnosis.settings["label"])
        tiles = [
            Tile(s.id, f"{s.label} → {s.neighbours}", styles.get(s.label), f"{s.share:.0%}")
            for s in paged(suspects, "suspects", 27)
        ]
        image_grid(dataset, tiles, key="suspect-images", size=116, details=True)
    if finding.details.copies:
        sections = [
            Section(f"{len(ids)} near copies", [Tile(id_) for id_ in ids[:16]])
            for ids in paged(finding.details.copies, "copies", 4)
        ]
        image_sections(dataset, sections, key="copy-images", size=64, details=True)


def _try(tab: Tab, diagnosis: Diagnosis, step: Suggestion) -> None:
    if step.action == "labels":
        suspects = [suspect.id for suspect in diagnosis.diagnostics["labels"].details.suspects or ()]
        shown = (
            {"label-view": "Selection", "selection": suspects} if step.value == "suspects" else {"label-view": "All"}
        )
        tab.keep(**shown, **{"label-column": diagnosis.settings["label"]})
        tab.go("Label")
        return
    key = {"methods": "compare-methods", "encoder": "compare-encoders", "shots": "shots", "group": "group"}[step.action]
    tab.keep(**{key: step.value if key == "group" else step.value.split(","), "leave-one-out": False})
    tab.passing["run-comparison"] = True
    tab.go("Compare")
