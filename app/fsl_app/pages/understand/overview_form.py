"""The controls that make an AssessmentSpec, which Overview and Report share."""

from collections.abc import Collection

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets.answer import settings_popover
from fsl_app.widgets.controls import field, number, pick_other, pick_task, select, setting
from fsl_app.widgets.display import control_row
from fsl_app.widgets.encoders import pick_encoders
from fsl_core.data.dataset import Dataset
from fsl_core.specs.request import BEST, NO_GROUP, NO_SITE, STANDARD, AssessmentSpec
from fsl_core.studies.assess.planning import DEFAULT_ENCODERS, MOST_ENCODERS, only_good_class

_DEFAULTS = AssessmentSpec()


def assessment_form(tab: Tab, dataset: Dataset) -> AssessmentSpec:
    """Draw the settings' menu, and give the standard effort's spec. The miss rate is not in it, as it fits nothing."""
    state = tab.work.overview
    with settings_popover(holds=("label", "group", "site", "good", "encoders"), width=780):
        with control_row():
            task = pick_task(tab, dataset)
            assert task
            slot = field(state, "target")
            number("Target (%)", slot, None, 1.0, 99.9, step=1.0, clearable=True, placeholder="None", width=150)
            _pick_good(tab, dataset.counts(task))
        st.caption("The target is the accuracy that you need. With a good class, each image also passes or fails.")
        with control_row():
            found = f"By {dataset.group}" if dataset.default_group(task) else "Find repeat shots"
            pick_other(tab, dataset, "Keep together", field(state, "group"), found, extra=[NO_GROUP])
            pick_other(tab, dataset, "Site", field(state, "site"), "Find confounds", extra=[NO_SITE])
            if dataset.has_images and not tab.chosen_encoder:
                label, slot = "Encoders that “Automatic” blends", field(state, "encoders")
                pick_encoders(tab, label, slot, DEFAULT_ENCODERS, max_selections=MOST_ENCODERS)
        st.caption(
            "Images that are kept together show one object, and are never tested on each other. Each site, such as a "
            "clinic or a camera, is left out in turn and tested on."
        )
    return assessment_spec(tab, dataset, STANDARD)


def _pick_good(tab: Tab, classes: Collection[str]) -> None:
    state, none = tab.work.overview, "Automatic" if only_good_class(classes) else "None"
    good = select("Good class", field(state, "good"), classes, empty=none, width=150)
    if good and (others := [name for name in classes if name != good]):
        setting(st.multiselect, "Also good", field(state, "also_good"), [], options=others, width=260)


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
        target=round(state.target / 100, 6) if state.target else None,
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
