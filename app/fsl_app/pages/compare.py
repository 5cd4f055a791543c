"""Methods, shots and encoders on many episodes."""

from functools import partial
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.loading import embeddings_of
from fsl_app.pages import compare_results
from fsl_app.state import Tab
from fsl_app.widgets import jobs
from fsl_app.widgets.controls import encoder_names, needs_labels, pick_other, pick_task, setting
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.methods import offer_training, pick_methods
from fsl_core.embeddings.embed import Embeddings
from fsl_core.encoders.names import short_name
from fsl_core.episodes.sampling import fitting_shape
from fsl_core.errors import Unavailable
from fsl_core.evaluation.compare import EPISODES
from fsl_core.evaluation.protocol import DUPLICATES, UNITS, few_images, parse_shots
from fsl_core.evaluation.results import Comparison
from fsl_core.methods.registry import default_methods, methods, options_of, parse_method, swept
from fsl_core.networks.checkpoint import library
from fsl_core.workspace.jobs import Job

HINT = "Run the methods on the same random episodes. Add shots or encoders to see curves and differences."


def show(tab: Tab) -> None:
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    if not dataset.labels:
        needs_labels(tab)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        settings = settings_form(tab, embeddings)
        pressed = st.button("Run", type="primary", icon=":material/play_arrow:")
    job = jobs.job_for(
        "compare", dataset, settings, [(str(c.path), c.path.stat().st_mtime_ns) for c in library()], embeddings.identity
    )
    if pressed or tab.passing.pop("run-comparison", False) or not tab.work.get("comparisons"):
        if pressed or job.status()["state"] != "done":
            jobs.start(job, dataset, settings, _title(settings))
        tab.keep(
            comparison=job.folder.name,
            comparisons=list(dict.fromkeys([job.folder.name, *tab.work.get("comparisons", [])])),
        )
    runs = {
        name: Job.named(name).request["title"]
        for name in tab.work["comparisons"]
        if Job.named(name).status()["state"] != "new"
    }
    if not runs:
        return
    name = tab.work["comparison"] if tab.work["comparison"] in runs else next(iter(runs))
    if name != job.folder.name:
        st.caption("These results are from other settings than those above. Press Run to update them.")
    if jobs.finished(shown := Job.named(name)):
        compare_results.show(tab, dataset, Comparison.load(shown.folder / "results.npz"))
    for text in settings["methods"]:
        if "checkpoint" in options_of(type(method := parse_method(text))):
            try:
                method.bind(embeddings)
            except Unavailable as reason:
                offer_training(embeddings, text, reason)
    if len(runs) > 1:
        setting(tab, st.selectbox, "Earlier runs", "comparison", name, options=list(runs), format_func=runs.get)
    detail_dialog(tab, embeddings)


def _title(settings: dict[str, Any]) -> str:
    shots = (
        "leave-one-out"
        if settings["leave_one_out"]
        else f"{settings['ways']}-way {'/'.join(map(str, settings['shots']))}-shot"
    )
    parts = [settings["label"], shots, ", ".join(map(short_name, settings["encoders"])), ", ".join(settings["methods"])]
    return " · ".join(parts + [f"grouped by {settings['group']}"] * bool(settings["group"]))


def settings_form(tab: Tab, embeddings: Embeddings) -> dict[str, Any]:
    """The arguments of `compare`, from controls that the Report page shares."""
    dataset = embeddings.dataset
    task = pick_task(tab, dataset)
    assert task
    counts = dataset.counts(task)
    folds = tab.work.get("leave-one-out", few_images(counts))
    number = partial(setting, tab, st.number_input, clearable=True, disabled=folds, width=80)
    ways = number("Ways", "ways", None, min_value=2, placeholder=str(fitting_shape(counts, None, None, None)[0]))
    usual = str(fitting_shape(counts, ways, None, None)[1])
    choices = sorted({"1", "2", "5", "10", "20", usual, *tab.work.get("shots", [])}, key=lambda text: (len(text), text))
    shots = setting(
        tab,
        st.multiselect,
        "Shots",
        "shots",
        [],
        options=choices,
        accept_new_options=True,
        select_all=False,  # or typing 1 would choose 10 as well
        placeholder=usual,
        disabled=folds,
        width=190,
    )
    shots = sorted(parse_shots(shots or [usual]))
    ways, _, fitting = fitting_shape(counts, ways, max(shots), None)
    encoders = [embeddings.name]
    if embeddings.encoder:
        names = list(dict.fromkeys([*encoder_names(tab), *tab.work.get("compare-encoders", [])]))
        encoders = (
            setting(
                tab,
                st.multiselect,
                "Encoders",
                "compare-encoders",
                [],
                options=names,
                format_func=short_name,
                placeholder=short_name(tab.encoder),
                width=230,
            )
            or encoders
        )
    group = pick_other(tab, dataset, "Keep together", "group", "nothing", extra=[DUPLICATES])
    chosen = pick_methods(tab, embeddings, "compare-methods", default_methods())
    with st.popover("More", icon=":material/tune:"):
        setting(
            tab,
            st.toggle,
            "Leave-one-out",
            "leave-one-out",
            folds,
            help="For few images: each is a query once, with the rest as support.",
        )
        with st.container(horizontal=True):
            queries = number("Queries", "queries", None, min_value=1, placeholder=str(fitting))
            episodes = setting(
                tab, st.number_input, "Episodes", "episodes", EPISODES, min_value=1, step=200, disabled=folds, width=130
            )
            seed = setting(
                tab, st.number_input, "Seed", "seed", LAUNCH.seed, min_value=0, max_value=2**32 - 1, width=110
            )
        units = [unit for unit in UNITS if unit != "groups" or group]
        resample = setting(
            tab,
            st.selectbox,
            "The data interval resamples",
            "resample",
            "",
            options=["", *units],
            format_func=lambda unit: unit or ("groups" if group else "images") + " (automatic)",
        )
        chosen += _sweep(tab)
    shape = (
        dict.fromkeys(("ways", "shots", "queries"))
        if folds
        else {"ways": ways, "shots": shots, "queries": queries or fitting}
    )
    common = {
        "label": task,
        "methods": chosen,
        "encoders": encoders,
        "episodes": episodes,
        "group": group,
        "seed": seed,
    }
    return common | shape | {"leave_one_out": folds, "resample": resample or None}


def _sweep(tab: Tab) -> list[str]:
    options = [
        f"{name}:{key}"
        for name, kind in methods().items()
        for key, field in options_of(kind).items()
        if field.metadata["kind"] is not str
    ]
    with st.container(horizontal=True):
        option = setting(
            tab,
            st.selectbox,
            "Sweep an option",
            "sweep",
            "",
            options=["", *options],
            format_func=lambda text: text or "none",
            width=170,
        )
        values = setting(
            tab, st.text_input, "Over the values", "sweep-values", "1,2,4,8", disabled=not option, width=160
        )
    return swept(f"{option}={values}") if option else []
