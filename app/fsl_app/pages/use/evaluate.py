"""The Evaluate page: a saved classifier's figures on labelled images, and whether it beats another."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import streamlit as st

from fsl_app.loading import dataset_of
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.answer import (
    Tone,
    answer_banner,
    folded_notes,
    no_classifier_yet,
    settings_popover,
    show_warnings,
)
from fsl_app.widgets.charts import show_chart
from fsl_app.widgets.controls import field, select, setting, switch
from fsl_app.widgets.detail import picture
from fsl_app.widgets.display import centred_row, control_row, download, safe, text_table, typed_path
from fsl_app.widgets.grid import Tile, image_grid, paged
from fsl_app.widgets.notices import show_errors
from fsl_core.base.errors import counted
from fsl_core.classifier.inputs import data_for
from fsl_core.classifier.model import load_model
from fsl_core.classifier.scoring.unseen import REASONS
from fsl_core.data.dataset import Dataset
from fsl_core.figures.assessment_charts import CONFUSION, RECALL, SLICES, confusion_chart, evaluation_charts
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import NO_GROUP, REPEATS, EvaluationSpec
from fsl_core.studies.evaluate import wording
from fsl_core.studies.evaluate.evaluation import Evaluation
from fsl_core.workspace.library import saved_models

_MISTAKES, _CLASSES, _SLICES, _CHANGES, _LEFT_OUT = "Mistakes", "Each class", "Slices", "What changed", "Left out"
_VERDICTS = "Pass or fail"
_TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "unclear": "plain"}
_ON_A_PAGE = 20
_MOST_ROWS = 100  # of a table; the download has them all


def show(tab: Tab) -> None:
    """Evaluate the chosen classifier, and draw the answer and one view of its evidence."""
    if not (models := saved_models(tab.settings)):
        no_classifier_yet("Classify also adds one from a file.")
        return
    state, row = tab.work.evaluate, control_row()
    with row:
        usual = tab.work.classify.model if tab.work.classify.model in models else ""
        name = select("Classifier", field(state, "model"), models, usual or "", width=220)
        others = [other for other in models if other != name]
        against = select("Compare with", field(state, "against"), others, empty="No other", width=220)
        hint = "The data that is open, or another folder or zip"
        batch = tab.work.classify.data or ""  # the open data is mostly what it was fitted on
        typed = typed_path(setting(st.text_input, "Labelled images", field(state, "data"), batch, placeholder=hint))
    asked = DataSpec(typed) if typed else tab.data
    with show_errors(asked):
        info = load_model(models[name]).info
        dataset = data_for(info, asked, lambda spec: dataset_of(tab, None if spec == tab.data else spec))
        with row, settings_popover(["label", "by", "group"]), control_row():
            spec = _form(tab, dataset, models[name], models.get(against))
        job = jobs.follow(tab, dataset, spec)
        if jobs.finished(tab, job):
            _answer(job.result(), asked)
            _evidence(tab, dataset, job.result())
            folded_notes(wording.further_notes(job.result()), asked)


def _form(tab: Tab, dataset: Dataset, model: Path, against: Path | None) -> EvaluationSpec:
    """Draw the choices among the data's labellings."""
    state, columns = tab.work.evaluate, list(dataset.labels)
    label = select("True classes", field(state, "label"), columns, empty="Automatic", width=140)
    by = select("Slice by", field(state, "by"), columns, empty="Nothing", width=140)
    groups = [*columns, REPEATS, NO_GROUP]
    group = select("Keep together", field(state, "group"), groups, empty="As in training", width=160)
    return EvaluationSpec(str(model), label or None, by or None, str(against) if against else None, group or None)


def _answer(result: Evaluation, asked: DataSpec) -> None:
    banner = answer_banner(wording.headline(result), *wording.details(result), tone=_tone(result))
    with banner.actions:
        download("Download", lambda: json.dumps(result.to_dict(), indent=1), "evaluation.json")
    show_warnings(wording.further_notes(result), asked)


def _tone(result: Evaluation) -> Tone:
    return _TONES[result.difference.verdict] if result.difference else "plain"


def _evidence(tab: Tab, dataset: Dataset, result: Evaluation) -> None:
    optional = {
        _VERDICTS: result.pass_fail,
        _SLICES: result.slices,
        _CHANGES: result.difference,
        _LEFT_OUT: result.left_out,
    }
    views = [_MISTAKES, _CLASSES, *(name for name, content in optional.items() if content)]
    view = switch(field(tab.work.evaluate, "view"), views, default=_SLICES if result.slices else None)
    left, right = st.columns(2, gap="large")
    if view == _MISTAKES:
        with left:
            cell = _confusion(result)
        with right:
            _mistakes(tab, dataset, result, cell)
    elif view == _VERDICTS and (verdicts := result.pass_fail):
        _side_by_side(
            dataset, result, {"Defects that pass": verdicts.missed, "Good parts that fail": verdicts.rejected}
        )
    elif view == _CHANGES and (gain := result.difference):
        other = wording.other_name(result)
        sides = {f"Right, where {other} is wrong": gain.fixed, f"Wrong, where {other} is right": gain.broken}
        _side_by_side(dataset, result, sides)
    elif view == _LEFT_OUT:
        for reason, ids in result.left_out_ids.items():
            st.markdown(f"**{REASONS[reason].capitalize()}**: {len(ids):,}")
            _images(dataset, result, ids, reason)
    else:
        header, rows = wording.class_table(result) if view == _CLASSES else wording.slice_table(result)
        with left:
            text_table(header, rows[:_MOST_ROWS])
            rest = f" The download has {len(rows) - _MOST_ROWS:,} more rows." if len(rows) > _MOST_ROWS else ""
            st.caption((wording.CLASS_CAPTION if view == _CLASSES else wording.SLICE_CAPTION) + rest)
        with right:
            name = RECALL if view == _CLASSES else SLICES
            show_chart(evaluation_charts(result)[name], name)
    if tab.transient.detail in dataset.row_of:
        _enlarged(tab, dataset, tab.transient.detail)


def _confusion(result: Evaluation) -> tuple[str, str] | None:
    """Draw the confusion matrix, and return the true and the predicted class of the cell that was clicked."""
    matrix = confusion_chart(result)
    cell = show_chart(matrix, CONFUSION, clickable=True)
    if cell and max(cell.x, cell.y) < len(matrix.names):
        return matrix.names[int(cell.y)], matrix.names[int(cell.x)]
    return None


def _mistakes(tab: Tab, dataset: Dataset, result: Evaluation, cell: tuple[str, str] | None) -> None:
    """Draw the images of one cell of the matrix, or else all the mistakes."""
    if cell:
        true, predicted = cell
        ids = result.answers.get(true, {}).get(predicted, ())
        title = f"**{safe(true)} taken for {safe(predicted)}**: {counted(len(ids), 'image')}, the surest first"
    else:
        ids = tuple(id_ for *_, wrong in wording.confusions(result) for id_ in wrong)
        title = f"**{counted(len(ids), 'mistake')}**. Click a cell of the matrix to see its images."
    overlay = "" if dataset.spec.data == tab.data.data else dataset.spec.data
    with centred_row():
        st.markdown(title, width="stretch")
        st.button("On the map", type="tertiary", on_click=tab.go_to_map, args=[ids, overlay], disabled=not ids)
    _images(dataset, result, ids, "cell")


def _side_by_side(dataset: Dataset, result: Evaluation, sides: Mapping[str, Sequence[str]]) -> None:
    for number, (column, (title, ids)) in enumerate(zip(st.columns(2, gap="large"), sides.items(), strict=True)):
        with column:
            st.markdown(f"**{safe(title)}**: {len(ids):,}")
            _images(dataset, result, ids, f"side-{number}")


def _images(dataset: Dataset, result: Evaluation, ids: Sequence[str], key: str) -> None:
    """Draw a page of images. A mistake shows its true class and the one that it was given."""
    captions = dataset.classes_of(result.settings.label or "")
    captions |= {id_: f"{true} → {name}" for true, name, wrong in wording.confusions(result) for id_ in wrong}
    above = st.container()
    tiles = [Tile(id_, captions.get(id_, "")) for id_ in paged(ids, key, _ON_A_PAGE)]
    with above:
        image_grid(
            dataset, tiles, key=f"{key}-images", size=110, details=dataset.has_images, label=result.settings.label
        )
        if lost := [tile.id for tile in tiles if tile.id not in dataset.row_of]:
            st.caption(safe(", ".join(lost)))


def _enlarged(tab: Tab, dataset: Dataset, id_: str) -> None:
    @st.dialog("Image", width="medium", on_dismiss=lambda: tab.show_detail(None))
    def dialog() -> None:
        picture(dataset, id_, 560)
        st.caption(safe(id_))

    dialog()
