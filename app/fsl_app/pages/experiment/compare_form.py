"""The controls that make a ComparisonSpec, which Compare and Report share."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from fsl_app.state import Tab
from fsl_app.widgets.answer import settings_popover
from fsl_app.widgets.controls import EPISODE_WORDS, field, number, pick_group, pick_task, select, setting
from fsl_app.widgets.display import control_row
from fsl_app.widgets.encoders import pick_encoders
from fsl_app.widgets.methods import pick_methods
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.hub import TEXT_ENCODER
from fsl_core.encoders.names import short_name, split_name
from fsl_core.methods.method import options_of
from fsl_core.methods.registry import default_methods, marked, methods, swept
from fsl_core.reports.paths import checkpoint_moves, moved
from fsl_core.reports.requests import Request
from fsl_core.specs.data import DataSpec
from fsl_core.specs.request import (
    CONCENTRATION,
    EPISODES,
    LEAST_CONCENTRATION,
    MOST_CONCENTRATION,
    NO_GROUP,
    UNITS,
    ComparisonSpec,
    parse_shots,
)
from fsl_core.studies.compare.protocol import few_images
from fsl_core.validation.episodes.building import episode_counts
from fsl_core.validation.episodes.sampling import fitting_shape
from fsl_core.workspace.jobs import Job
from fsl_core.workspace.session_state import ComparisonForm

_OPTIONS = (
    "label",
    "group",
    "against",
    "encoders",
    "ways",
    "shots",
    "queries",
    "episodes",
    "leave_one_out",
    "resample",
)


def comparison_form(tab: Tab, embeddings: Embeddings) -> tuple[ComparisonSpec, DeltaGenerator]:
    """Draw the two menus, for data that has labels. Also returns the first row of the settings, for a page's own."""
    dataset, form = embeddings.dataset, tab.work.compare.form
    reads_words = any(split_name(name)[0] == TEXT_ENCODER for name in form.encoders or [embeddings.name])
    chosen = pick_methods(tab, embeddings, field(form, "methods"), default_methods(reads_words))
    with settings_popover(_OPTIONS, width=560):
        with (first_row := control_row()):
            task = pick_task(tab, dataset)
            group = pick_group(tab, dataset, field(form, "group"))
        assert task
        encoders = []
        if embeddings.encoder:
            encoders = pick_encoders(tab, "Encoders", field(form, "encoders"), [], placeholder=short_name(tab.encoder))
        counts = episode_counts(embeddings, task, encoders)
        leave_one_out = few_images(counts) if form.leave_one_out is None else form.leave_one_out
        optional = partial(number, default=None, clearable=True, disabled=leave_one_out, width=80)

        st.caption(EPISODE_WORDS)
        with control_row():
            usual_ways = fitting_shape(counts, None, None, None)[0]
            ways = optional("Ways", field(form, "ways"), least=2, placeholder=str(usual_ways))
            typed_shots = _pick_shots(form, str(fitting_shape(counts, ways, None, None)[1]), disabled=leave_one_out)
            shots = tuple(sorted(parse_shots(typed_shots)))
            usual_queries = fitting_shape(counts, ways, max(shots), None)[2]
            queries = optional("Queries", field(form, "queries"), least=1, placeholder=str(usual_queries))
            slot = field(form, "episodes")
            episodes = number("Episodes", slot, EPISODES, 1, step=200, disabled=leave_one_out, width=130)
        with control_row():
            tip = "For few images: each is a query once, with the rest as support."
            setting(st.toggle, "Leave-one-out", field(form, "leave_one_out"), leave_one_out, help=tip)
            dirichlet = _pick_dirichlet(form, disabled=leave_one_out)
        with control_row():
            resample = _pick_resample(form, grouped=group != NO_GROUP)
            seed = number("Seed", field(form, "seed"), tab.launch.seed, 0, 2**32 - 1, width=110)
        chosen += _pick_sweep(form)
    spec = ComparisonSpec(
        label=task,
        ways=None if leave_one_out else ways,
        shots=None if leave_one_out else shots,
        queries=None if leave_one_out else queries or usual_queries,
        episodes=episodes,
        seed=seed,
        group=group,
        leave_one_out=leave_one_out,
        resample=resample or None,
        methods=tuple(chosen),
        encoders=tuple(encoders or [embeddings.name]),
        dirichlet=dirichlet,
        ignore=tuple(sorted(tab.work.overview.rejected)),
    )
    return spec, first_row


def comparison_title(spec: ComparisonSpec, data: DataSpec) -> str:
    """What a list of earlier runs calls a comparison, from its filled spec."""
    shots = "/".join(map(str, spec.shots or ()))
    parts = [
        spec.label,
        ", ".join(data.narrowing),
        "leave-one-out" if spec.leave_one_out else f"{spec.episodes:,} × {spec.ways}-way {shots}-shot",
        f"Dirichlet({spec.dirichlet:g})" if spec.dirichlet else None,
        spec.group and f"grouped by {spec.group}",
        f"seed {spec.seed}",
        ", ".join(map(short_name, spec.encoders or ())),
        ", ".join(map(marked, spec.methods or ())),
    ]
    return " · ".join(filter(None, parts))


def changes_since(tab: Tab, job: Job, request: Request | None) -> list[str]:
    """What differs between a job's request and the present one. A checkpoint's new name is no change."""
    if request is None:
        return ["the settings"]
    earlier = job.file.request
    if earlier != request:
        earlier = moved(earlier, checkpoint_moves(earlier.inputs, tab.settings))
    return request.changes_from(earlier)


def compare_afresh(tab: Tab, form: ComparisonForm) -> None:
    """Go to Compare and run this form, with nothing left of an earlier one."""
    tab.work.compare.form = form
    tab.transient.run_comparison = True
    tab.go("Compare")


def _pick_shots(form: ComparisonForm, usual: str, disabled: bool) -> list[str]:
    choices = sorted({"1", "2", "5", "10", "20", usual, *(form.shots or ())}, key=lambda text: (len(text), text))
    typed = setting(
        st.multiselect,
        "Shots",
        field(form, "shots"),
        [],
        options=choices,
        accept_new_options=True,
        placeholder=usual,
        disabled=disabled,
        width=190,
    )
    return typed or [usual]


def _pick_dirichlet(form: ComparisonForm, disabled: bool) -> float | None:
    tip = (
        "The classes get unequal shares of the queries, as in real use. That is the fair test of transductive methods."
    )
    wanted = setting(st.toggle, "Dirichlet queries", field(form, "dirichlet"), False, disabled=disabled, help=tip)
    concentration = number(
        "Concentration",
        field(form, "concentration"),
        CONCENTRATION,
        LEAST_CONCENTRATION,
        MOST_CONCENTRATION,
        step=0.5,
        disabled=disabled or not wanted,
        help="The lower, the more unequal the shares.",
        width=130,
    )
    return concentration if wanted and not disabled else None


def _pick_resample(form: ComparisonForm, grouped: bool) -> str:
    automatic = "groups, if any (automatic)" if grouped else "images (automatic)"
    units = [unit for unit in UNITS if unit != "groups" or grouped]
    return select("The data interval resamples", field(form, "resample"), units, empty=automatic)


def _option_title(text: str) -> str:
    name, _, option = text.partition(":")
    return f"{marked(name)}: {option}"


def _pick_sweep(form: ComparisonForm) -> list[str]:
    numeric = [
        f"{name}:{key}"
        for name, kind in methods().items()
        for key, option in options_of(kind).items()
        if option.kind is not str
    ]
    with st.container(horizontal=True):
        chosen = select(
            "Sweep an option", field(form, "sweep"), numeric, empty="none", format_func=_option_title, width=170
        )
        values = setting(
            st.text_input, "Over the values", field(form, "sweep_values"), "1,2,4,8", disabled=not chosen, width=160
        )
    return swept(f"{chosen}={values}") if chosen else []
