"""The controls that make an AssessmentSpec, which Overview and Report share."""

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.controls import field, number, pick_other, pick_task, select, setting
from fsl_app.widgets.encoders import pick_encoders
from fsl_core.data.dataset import Dataset
from fsl_core.specs.request import BEST, NO_GROUP, NO_SITE, STANDARD, AssessmentSpec
from fsl_core.studies.assess.planning import DEFAULT_ENCODERS, MOST_ENCODERS

_DEFAULTS = AssessmentSpec()


def assessment_form(tab: Tab, dataset: Dataset) -> AssessmentSpec:
    """Draw the controls, and give the standard effort's spec. The miss rate is not among them, as it fits nothing."""
    state = tab.work.overview
    task = pick_task(tab, dataset)
    assert task
    found = f"By {dataset.group}" if dataset.default_group(task) else "Find repeat shots"
    pick_other(tab, dataset, "Keep together", field(state, "group"), found, extra=[NO_GROUP])
    pick_other(tab, dataset, "Site", field(state, "site"), "Find confounds", extra=[NO_SITE])
    good = select("Good class", field(state, "good"), dataset.counts(task), empty="None", width=150)
    if good and (others := [name for name in dataset.counts(task) if name != good]):
        setting(st.multiselect, "Also good", field(state, "also_good"), [], options=others, width=220)
    number("Target (%)", field(state, "target"), 100 * _DEFAULTS.target, 1.0, 99.9, step=1.0, width=130)
    if dataset.has_images and not tab.chosen_encoder:
        label = "Encoders to choose among"
        pick_encoders(tab, label, field(state, "encoders"), DEFAULT_ENCODERS, max_selections=MOST_ENCODERS, width=360)
    return assessment_spec(tab, dataset, STANDARD)


def assessment_spec(tab: Tab, dataset: Dataset, effort: str | None = None) -> AssessmentSpec:
    """The spec that the controls give, drawn or not, at this effort or else at the one that the user has picked.

    A choice that the data no longer offers is left out.
    """
    state, task = tab.work.overview, tab.task(dataset)
    assert task
    goods = [state.good, *(state.also_good or ())] if state.good in dataset.counts(task) else []
    effort = effort or state.effort or STANDARD
    described = state.descriptions.get(task, {}) if effort == BEST else {}
    return AssessmentSpec(
        label=task,
        group=tab.group(dataset),
        site=state.site if state.site != task and state.site in (*dataset.labels, NO_SITE) else None,
        good=tuple(name for name in goods if name in dataset.counts(task)) or None,
        target=round(state.target / 100, 6) if state.target else _DEFAULTS.target,
        encoders=_encoders(tab) if dataset.has_images else (),
        ignore=tuple(sorted(state.rejected)),
        seed=tab.launch.seed,
        effort=effort,
        descriptions={name: described[name] for name in dataset.counts(task) if name in described},
    )


def miss_rate_of(tab: Tab) -> float:
    """The share of defects that the user can bear to miss."""
    percent = tab.work.overview.miss_rate
    return round(percent / 100, 6) if percent else _DEFAULTS.miss_rate


def _encoders(tab: Tab) -> tuple[str, ...]:
    """The encoders to assess. An empty tuple stands for the defaults, which may fall back to others."""
    chosen = tab.work.overview.encoders
    if tab.chosen_encoder:
        return (tab.chosen_encoder,)
    if chosen is None:
        return ()
    return () if tuple(chosen) == DEFAULT_ENCODERS else tuple(chosen)
