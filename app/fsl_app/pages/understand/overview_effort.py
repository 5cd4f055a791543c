"""The part of Overview that offers the best effort, sets it beside the standard one, and takes descriptions."""

import streamlit as st

from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.display import centred_row, safe, text_table
from fsl_core.base.errors import UserError
from fsl_core.base.storage import fingerprint
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.hub import TEXT_ENCODER, TEXT_ENCODER_GB, is_downloaded
from fsl_core.methods.class_names import name_as_words
from fsl_core.specs.request import BEST, STANDARD, AssessmentSpec
from fsl_core.studies.assess import details
from fsl_core.studies.assess.answer import Answer
from fsl_core.studies.assess.effort import (
    best_offer,
    gain_of_best,
    gain_sentence,
    images_per_second,
    networks_run,
)
from fsl_core.studies.assess.planning import MOST_CHARACTERS
from fsl_core.studies.assess.sentences import span
from fsl_core.workspace.jobs import Job

_MOST_DESCRIBED = 40  # boxes in the form: those of the classes that do worst


def best_job(tab: Tab, dataset: Dataset, spec: AssessmentSpec) -> Job | None:
    """The job of the best effort, if the user has asked for it and it can be run."""
    if not tab.work.overview.tries_best:
        return None
    try:
        if not is_downloaded(TEXT_ENCODER):
            with st.spinner(f"Downloading {TEXT_ENCODER}, {TEXT_ENCODER_GB:g} GB", show_time=True):
                jobs.request_for(tab, dataset, spec)
        return jobs.follow(tab, dataset, spec, place=BEST)
    except UserError as error:
        _give_up(tab)  # or each run of the page would wait for the network again
        st.error(safe(error.notice.text))
        return None


def effort_view(tab: Tab, dataset: Dataset, standard: Answer, job: Job | None) -> None:
    """Draw the offer, the best effort's progress, or both answers to pick from."""
    if job is None:
        with centred_row():
            st.markdown(safe(best_offer(standard, tab.settings).text), width="stretch")
            st.button("Try the best effort", on_click=setattr, args=[tab.work.overview, "tries_best", True])
    elif jobs.finished(tab, job):
        st.markdown(safe(gain_sentence(gain_of_best(dataset, standard, job.result(), tab.settings))))
        _both(tab, standard, job.result())
        _descriptions(tab, job.result())
    else:
        stay_with_standard(tab)


def stay_with_standard(tab: Tab) -> None:
    """Draw the button that gives up the best effort."""
    st.button("Stay with the standard effort", type="tertiary", on_click=_give_up, args=[tab])


def _give_up(tab: Tab) -> None:
    tab.work.overview.tries_best, tab.work.overview.effort = False, None
    if job := tab.followed.pop(BEST, None):
        job.abandon()


def _both(tab: Tab, standard: Answer, best: Answer) -> None:
    state = tab.work.overview
    for column, effort, answer in zip(st.columns(2, gap="large"), (STANDARD, BEST), (standard, best), strict=True):
        assert answer.ci95
        is_picked = effort == (state.effort or STANDARD)
        with column:
            with centred_row():
                st.metric(f"{effort.capitalize()} effort", f"{answer.accuracy:.0%}", width=130)
                st.metric("Images a second", f"{images_per_second(answer, tab.settings):,.1f}", width=130)
                label = f"Using the {effort} effort" if is_picked else f"Use the {effort} effort"
                st.button(
                    label, key=f"use-{effort}", disabled=is_picked, on_click=setattr, args=[state, "effort", effort]
                )
            st.caption(safe(f"95% interval: {span(answer.ci95)}. It runs {networks_run(answer)}."))


def _descriptions(tab: Tab, best: Answer) -> None:
    assert best.settings.label
    stored, given = tab.work.overview.descriptions.setdefault(best.settings.label, {}), best.settings.descriptions
    by_need = sorted(best.classes, key=lambda name: (name not in given, best.classes[name].recall or 0))
    keys = {name: f"describe-{fingerprint(best.settings.label, name)}" for name in sorted(by_need[:_MOST_DESCRIBED])}

    def keep() -> None:
        stored.update({name: st.session_state[key] for name, key in keys.items()})

    if best.descriptions:
        st.markdown(safe(best.descriptions.sentence))
    is_silent = not any(map(name_as_words, best.classes))
    with st.expander("Describe the classes", expanded=is_silent and not given):
        if best.descriptions:
            text_table(details.DESCRIPTION_HEADER, details.description_rows(best))
        why = "These names say nothing about the images. " if is_silent else ""
        st.caption(f"{why}Say in a few words what a class looks like. The best effort uses that as far as it helps.")
        with st.form("descriptions", border=False):
            with st.container(horizontal=True):
                for name, key in keys.items():
                    st.text_input(safe(name), given.get(name, ""), max_chars=MOST_CHARACTERS, key=key, width=300)
            st.form_submit_button("Test the descriptions", on_click=keep)
