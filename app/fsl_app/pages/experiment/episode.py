"""Build an episode by clicking on images, and run methods on it."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from fsl_app.loading import embeddings_of, plan_of, plans_for
from fsl_app.pages.experiment import episode_results
from fsl_app.state import Tab
from fsl_app.widgets.answer import answer_banner, folded_notes, show_warnings
from fsl_app.widgets.controls import (
    EPISODE_WORDS,
    entry,
    field,
    number,
    panel,
    pick_class,
    pick_group,
    pick_task,
    switch,
)
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.display import download, safe
from fsl_app.widgets.embedding_map import beside_map, class_filter, embedding_map, shown_classes, toolbar, visible
from fsl_app.widgets.fragment import fragment
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.methods import offer_training, pick_methods, unavailable_methods
from fsl_app.widgets.notices import show_errors
from fsl_app.widgets.search import search_menu, search_results
from fsl_core.base.errors import UserError, listing
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import shuffled_ids
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.map_chart import MapView
from fsl_core.figures.palette import class_styles
from fsl_core.figures.remarks import episode_remarks
from fsl_core.methods.registry import HEADLINE, WITH_NAMES
from fsl_core.specs.episode import EPISODE, Episode
from fsl_core.studies.compare.reasons import deciding_support
from fsl_core.studies.compare.single import EpisodeRun, episode_notices, run_episode
from fsl_core.validation.episodes.building import (
    contradicted,
    episode_counts,
    fill_queries,
    present_part,
    random_episode,
    unfit_queries,
)
from fsl_core.validation.episodes.sampling import fitting_shape

_OWN_LABEL = "(its own label)"
_IN_TRAY = {"support": 30, "query": 15}
_LEAST = {"ways": 2, "shots": 1, "queries": 1}


def show(tab: Tab) -> None:
    """Draw the toolbar, and below it the part that a click on an image changes."""
    embeddings = embeddings_of(tab)
    dataset, state = embeddings.dataset, tab.work.episode
    episode = tab.episode(dataset)
    with toolbar():
        source = switch(field(state, "source"), ["Map", "Grid", "Selection"], "Pick from")
        task = pick_task(tab, dataset)
        names = [_OWN_LABEL, *dataset.codes(task)[0], *episode.classes] if task else episode.classes
        active = pick_class(entry("episode-class", state.active, task or ""), names, _OWN_LABEL if task else None)
        role = switch(field(state, "role"), ["support", "query"], "Add as", visible=True)
        st.space("stretch")
        sought = (
            active.value if active.value not in (_OWN_LABEL, None) else next(reversed(episode.support.values()), "")
        )
        what = f"the support of {safe(sought)}" if sought else "a class's support"
        search_menu(tab, dataset, episode.members("support", sought or ""), what)
        _shortcuts(tab, embeddings, task, episode)
        usual = (*HEADLINE, *WITH_NAMES) if embeddings.features.has_text_side else HEADLINE
        methods = pick_methods(tab, embeddings, field(state, "methods"), usual)
        _file(tab, dataset)

    def add(ids: list[str], _: bool = False) -> None:
        labels = dataset.labels[task][dataset.rows(ids)] if task else [""] * len(ids)
        name = active.now()
        images = dict(zip(ids, labels, strict=True)) if name in (_OWN_LABEL, None) else dict.fromkeys(ids, name or "")
        usable = {id_: name for id_, name in images.items() if name or role == "query"}
        tab.edit(dataset, state.built.episode.adding(role, usable))
        if role == "query" and len(ids) == 1:
            state.explained = ids[0]
        if len(usable) < len(images):
            raise UserError("A support image needs a class. Type a name into the Class box first.")

    def add_hits(ids: list[str]) -> None:
        add([id_ for id_ in ids if id_ not in state.built.episode.classes_by_id])

    search_results(tab, embeddings, f"Add the hits as {role}", add_hits)
    fragment(tab, lambda: _workbench(tab, embeddings, task, methods, source, add))
    with show_errors():
        for text, reason in unavailable_methods(embeddings, methods).items():
            offer_training(tab, embeddings, text, reason)


def _workbench(
    tab: Tab, embeddings: Embeddings, task: str | None, methods: list[str], source: str, add: Callable[..., None]
) -> None:
    """Draw the episode's images, those to pick from, and the results, which come first as the user waits for them."""
    dataset, built = embeddings.dataset, tab.work.episode.built.episode
    episode, run = tab.episode(dataset), None
    notices = episode_notices(embeddings, episode, built, task)
    left, middle, right = st.columns([16, 49, 35])
    with right:
        with st.container(), show_errors():
            if needs := episode.missing() + ([] if methods else ["a method"]):
                _how_to_start(tab, embeddings, task, episode, needs)
            else:
                run = run_episode(embeddings, episode, methods, notices, plans_for(tab, embeddings, task, episode))
                notices = episode_remarks(run)
                episode_results.answer(tab, run, task)
        show_warnings(notices)
        if task and (wrong := contradicted(episode, dataset, task)):
            st.button("Use their labels", on_click=tab.edit, args=[dataset, built.with_classes(wrong)])
        if run and run.answers:
            episode_results.queries(tab, run, task)
    with left:
        _trays(tab, dataset, task, episode)
    with middle:
        if source == "Map":
            _map(tab, embeddings, task, episode, add, run)
        else:
            class_filter(tab, dataset, task)
            among = tab.work.selection if source == "Selection" else None
            _grid(dataset, task, episode, shuffled_ids(dataset, visible(tab, dataset, task, among)), add)
    if run and run.answers:
        episode_results.details(tab, run, task)
    folded_notes(notices)
    detail_dialog(tab, embeddings, run)


def _how_to_start(tab: Tab, embeddings: Embeddings, task: str | None, episode: Episode, needs: list[str]) -> None:
    still = f"The episode still needs {listing(needs, 5)}."
    with answer_banner("Click images to build an episode", still, tone="waiting").text:
        st.caption(EPISODE_WORDS)
        if task and not episode.classes:
            start = tab.guarded(_random)
            st.button("Start from a random episode", type="primary", on_click=start, args=[tab, embeddings, task])
        elif episode.classes and not episode.queries:
            fill = tab.guarded(_fill_queries)
            st.button("Add random queries", type="primary", on_click=fill, args=[tab, embeddings, task])


def _map(
    tab: Tab,
    embeddings: Embeddings,
    task: str | None,
    episode: Episode,
    add: Callable[..., None],
    run: EpisodeRun | None,
) -> None:
    query, links = tab.work.episode.explained, []
    if run and run.answers and query and query in episode.queries:
        links = [(query, id_) for id_ in deciding_support(run, list(episode.queries).index(query))]
    view = MapView([task], shown_classes(tab, embeddings.dataset, task), focus=query if links else None)
    how_to_read = "Outlined: support. Hollow: queries." if episode.classes else "Click a point, or drag around several."
    embedding_map(
        tab, embeddings, view, key="episode-map", on_pick=add, how_to_read=how_to_read, episode=episode, links=links
    )


def _grid(dataset: Dataset, task: str | None, episode: Episode, ids: list[str], add: Callable[..., None]) -> None:
    if not ids:
        st.info("Select images on the Explore page, and they appear here.")
    styles = class_styles(dataset, task, episode.classes)
    classes = episode.classes_by_id
    above = st.container()
    tiles = []
    for id_ in paged(ids, "source", 40):
        role = "S" if id_ in episode.support else "Q" if id_ in episode.queries else ""
        name = classes.get(id_) or (dataset.labels[task][dataset.row_of[id_]] if task else "")
        tiles.append(Tile(id_, name, styles[name], role, bool(role)))
    with above:
        image_grid(dataset, tiles, key="episode-grid", on_pick=add, size=64, drag=True, details=True)


def _trays(tab: Tab, dataset: Dataset, task: str | None, episode: Episode) -> None:
    styles, sections, state = class_styles(dataset, task, episode.classes), [], tab.work.episode
    for role, most in _IN_TRAY.items():
        for name in (*episode.classes, ""):
            ids = episode.members(role, name)
            if ids or (name and role == "support"):
                tiles = [Tile(id_, style=styles[name]) for id_ in ids[-most:]]
                note = f"{role}: {len(ids):,}" if len(ids) <= most else f"{role}: {most} of {len(ids):,}"
                sections.append(Section(name or "no known class", tiles, note, styles[name]))

    def take_out(ids: list[str]) -> None:
        tab.edit(dataset, state.built.episode.without(ids))

    with st.container(horizontal=True, gap="xsmall"):
        st.button("Undo", icon=":material/undo:", on_click=tab.undo_episode, disabled=not state.history.past)
        st.button("Redo", icon=":material/redo:", on_click=tab.redo_episode, disabled=not state.history.undone)
    with beside_map():
        image_sections(dataset, sections, key="trays", on_pick=take_out, size=32, drag=True)
    st.caption("A click takes an image out." if sections else "The images that you pick appear here, class by class.")
    for name in episode.classes:
        if not episode.members("support", name):
            without = [dataset, episode.without_class(name)]
            st.button(
                f"Drop the class {safe(name)}", key=f"drop-{name}", type="tertiary", on_click=tab.edit, args=without
            )


def _shape(tab: Tab, embeddings: Embeddings, task: str | None) -> tuple[int, int, int]:
    state = tab.work.episode
    if task is None:
        return state.ways or 2, state.shots or 5, state.queries or 15
    return fitting_shape(episode_counts(embeddings, task), state.ways, state.shots, state.queries)


def _random(tab: Tab, embeddings: Embeddings, task: str) -> None:
    episode = random_episode(plan_of(tab, embeddings, task), *_shape(tab, embeddings, task), tab.fresh_seed())
    tab.edit(embeddings.dataset, episode, anew=True)


def _fill_queries(tab: Tab, embeddings: Embeddings, task: str | None, all_remaining: bool = False) -> None:
    dataset, episode = embeddings.dataset, tab.episode(embeddings.dataset)
    each = None if all_remaining else _shape(tab, embeddings, task)[2]
    unfit = unfit_queries(dataset, plan_of(tab, embeddings, task), episode) if task else ()
    tab.edit(dataset, fill_queries(dataset, task, episode, each, tab.fresh_seed(), unfit))


def _shortcuts(tab: Tab, embeddings: Embeddings, task: str | None, episode: Episode) -> None:
    dataset, fill = embeddings.dataset, partial(_fill_queries, tab, embeddings, task)

    def button(label: str, action: Callable[[], None], possible: object = True) -> None:
        st.button(label, on_click=tab.guarded(action), disabled=not possible, width="stretch")

    with panel(st.popover, "Shortcuts", "shortcuts", _LEAST, icon=":material/casino:"):
        with st.container(horizontal=True):
            for (name, least), value in zip(_LEAST.items(), _shape(tab, embeddings, task), strict=True):
                number(name.capitalize(), field(tab.work.episode, name), value, least, width=120)
        if task:
            pick_group(tab, dataset, field(tab.work.compare.form, "group"))
        button("Random episode", lambda: _random(tab, embeddings, task or ""), possible=task)
        button("Fill the queries at random", fill, possible=episode.classes)
        button("Use all remaining images as queries", partial(fill, all_remaining=True), possible=episode.classes)
        button("Clear the episode", lambda: tab.edit(dataset, Episode(), anew=True))


def _file(tab: Tab, dataset: Dataset) -> None:
    def load() -> None:
        if file := st.session_state["episode-file"]:
            loaded = EPISODE.loads(file.getvalue(), file.name).checked(file.name)
            present_part(loaded, dataset.whole)  # refuses an episode of other data
            tab.edit(dataset, loaded, anew=True)

    with st.popover("File", icon=":material/save:"):
        # The episode is read at the press, since a click on an image changes it without drawing this again.
        download(
            "Save the episode", lambda: EPISODE.dumps(tab.episode(dataset)), "episode.json", icon=None, width="stretch"
        )
        st.file_uploader("Load an episode", type="json", key="episode-file", on_change=tab.guarded(load))
