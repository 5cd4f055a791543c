"""What the Overview asks. The report opens with the answer to the same request."""

from functools import partial

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import encoder_names, field, pick_other, pick_task, setting
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.names import short_name
from fsl_core.specs.assess import AssessmentSpec
from fsl_core.studies.assess.planning import DEFAULT_ENCODERS, MOST_ENCODERS
from fsl_core.validation.leaks.given import NONE

_DEFAULTS = AssessmentSpec()


def assessment_form(tab: Tab, dataset: Dataset) -> AssessmentSpec:
    """Draw the controls. The miss rate is not among them: changing it fits nothing again."""
    state = tab.work.overview
    task = pick_task(tab, dataset)
    assert task
    found = f"By {dataset.group}" if dataset.default_group(task) else "Find repeat shots"
    pick_other(tab, dataset, "Keep together", field(state, "group"), found, extra=[NONE])
    classes = ["", *dataset.counts(task)]
    setting(st.selectbox, "Good class", field(state, "good"), "", options=classes, format_func=_or_none, width=150)
    target = 100 * _DEFAULTS.target
    limits = {"min_value": 1.0, "max_value": 99.9, "step": 1.0}
    setting(st.number_input, "Target (%)", field(state, "target"), target, **limits, format="%g", width=130)
    if dataset.has_images:
        chosen = _encoders(tab)
        names = list(dict.fromkeys([*encoder_names(tab), *chosen]))
        setting(
            st.multiselect,
            "Encoders to choose among",
            field(state, "encoders"),
            list(chosen or DEFAULT_ENCODERS),
            options=names,
            format_func=partial(short_name, among=names),
            max_selections=MOST_ENCODERS,
            width=360,
        )
    return assessment_spec(tab, dataset)


def assessment_spec(tab: Tab, dataset: Dataset) -> AssessmentSpec:
    """As the controls stand, whether or not they are drawn. A choice that the data no longer offers is left out."""
    state, task = tab.work.overview, tab.task(dataset)
    assert task
    return AssessmentSpec(
        label=task,
        group=state.group if state.group != task and state.group in (*dataset.labels, NONE) else None,
        good=state.good if state.good in dataset.counts(task) else None,
        target=round(state.target / 100, 6) if state.target else _DEFAULTS.target,
        encoders=_encoders(tab) if dataset.has_images else (),
        ignore=tuple(sorted(state.rejected)),
        seed=tab.launch.seed,
    )


def miss_rate_of(tab: Tab) -> float:
    """The share of defects that the user can bear to miss."""
    percent = tab.work.overview.miss_rate
    return round(percent / 100, 6) if percent else _DEFAULTS.miss_rate


def _encoders(tab: Tab) -> tuple[str, ...]:
    """None stands for the defaults, which may fall back. An encoder of the user's own choosing replaces them."""
    chosen = tab.work.overview.encoders
    if chosen is None:
        return () if tab.encoder in DEFAULT_ENCODERS else (tab.encoder,)
    return () if tuple(chosen) == DEFAULT_ENCODERS else tuple(chosen)


def _or_none(name: str) -> str:
    return name or "None"
