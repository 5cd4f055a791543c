"""Build an episode by clicking on images, and run methods on it."""

from collections.abc import Callable

import streamlit as st

from fsl_app.loading import embeddings_of, plan_of, plans_for
from fsl_app.pages.experiment import episode_results
from fsl_app.state import Tab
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
from fsl_app.widgets.display import control_row, download, safe
from fsl_app.widgets.embedding_map import class_filter, embedding_map, shown_classes, visible
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.methods import pick_methods
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_app.widgets.search import search_panel
from fsl_core.base.errors import UserError, listing
from fsl_core.data.dataset import Dataset
from fsl_core.data.selection import shuffled_ids
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.map_chart import MapView
from fsl_core.figures.palette import class_styles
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
_IN_TRAY = 30
_LEAST = {"ways": 2, "shots": 1, "queries": 1}


def show(tab: Tab) -> None:
    """Draw the images to pick from, the episode so far, and how each method does on it."""
    embeddings = embeddings_of(tab)
    dataset, state = embeddings.dataset, tab.work.episode
    episode = tab.episode(dataset)
    st.caption(f"{EPISODE_WORDS} Click or drag on the map to add some.")
    with control_row():
        task = pick_task(tab, dataset)
        names = [_OWN_LABEL, *dataset.codes(task)[0], *episode.classes] if task else episode.classes
        active = pick_class(entry("episode-class", state.active, task or ""), names, _OWN_LABEL if task else None)
        role = switch(field(state, "role"), ["support", "query"], "Add as", visible=True)
        st.button("Undo", icon=":material/undo:", on_click=tab.undo_episode, disabled=not tab.transient.past)
        st.button("Redo", icon=":material/redo:", on_click=tab.redo_episode, disabled=not tab.transient.undone)
        _shortcuts(tab, embeddings, task, episode)
        usual = (*HEADLINE, *WITH_NAMES) if embeddings.features.has_text_side else HEADLINE
        methods = pick_methods(tab, embeddings, field(state, "methods"), usual)
        _file(tab, dataset, episode)

    def add(ids: list[str], _: bool = False) -> None:
        labels = dataset.labels[task][dataset.rows(ids)] if task else [""] * len(ids)
        name = active.now()
        images = dict(zip(ids, labels, strict=True)) if name in (_OWN_LABEL, None) else dict.fromkeys(ids, name or "")
        usable = {id_: name for id_, name in images.items() if name or role == "query"}
        tab.edit(dataset, state.built.episode.adding(role, usable))
        if len(usable) < len(images):
            raise UserError("A support image needs a class. Type a name into the Class box first.")

    def add_hits(ids: list[str]) -> None:
        add([id_ for id_ in ids if id_ not in state.built.episode.classes_by_id])

    sought = active.value if active.value not in (_OWN_LABEL, None) else next(reversed(episode.support.values()), "")
    what = f"the support of {safe(sought)}" if sought else "a class's support"
    search_panel(tab, embeddings, episode.members("support", sought or ""), what, f"Add the hits as {role}", add_hits)
    left, middle, right = st.columns([42, 27, 31])
    with middle:
        _trays(tab, embeddings, task, episode)
    run, built = None, state.built.episode
    notices = episode_notices(embeddings, episode, built, task)
    with right:
        with show_errors():
            if needs := episode.missing() + ([] if methods else ["a method"]):
                st.info(f"The episode still needs {safe(listing(needs, 5))}.")
            else:
                run = run_episode(embeddings, episode, methods, notices, plans_for(tab, embeddings, task, episode))
                episode_results.accuracy(tab, run)
        if run is None:
            show_notices(notices)
        if task and (wrong := contradicted(episode, dataset, task)):
            st.button("Use their labels", on_click=tab.edit, args=[dataset, built.with_classes(wrong)])
    with left:
        _source(tab, embeddings, task, episode, add, run)
    if run and run.answers:
        episode_results.details(tab, run, task)
    detail_dialog(tab, embeddings, run)


def _source(
    tab: Tab,
    embeddings: Embeddings,
    task: str | None,
    episode: Episode,
    add: Callable[..., None],
    run: EpisodeRun | None,
) -> None:
    dataset, above = embeddings.dataset, st.container()
    with control_row():
        source = switch(field(tab.work.episode, "source"), ["Map", "Grid", "Selection"], "Pick from", visible=True)
        class_filter(tab, dataset, task)
    with above:
        if source == "Map":
            query, links = tab.work.episode.explained, []
            if run and run.answers and query and query in episode.queries:
                links = [(query, id_) for id_ in deciding_support(run, list(episode.queries).index(query))]
            view = MapView([task], shown_classes(tab, dataset, task), focus=query if links else None)
            embedding_map(
                tab, embeddings, view, key="episode-map", on_pick=add, height=360, episode=episode, links=links
            )
        else:
            among = tab.work.selection if source == "Selection" else None
            _grid(dataset, task, episode, shuffled_ids(dataset, visible(tab, dataset, task, among)), add)


def _grid(dataset: Dataset, task: str | None, episode: Episode, ids: list[str], add: Callable[..., None]) -> None:
    if not ids:
        st.info("Select images on the Explore page, and they appear here.")
    styles = class_styles(dataset, task, episode.classes)
    classes = episode.classes_by_id
    above = st.container()
    tiles = []
    for id_ in paged(ids, "source", 28):
        role = "S" if id_ in episode.support else "Q" if id_ in episode.queries else ""
        name = classes.get(id_) or (dataset.labels[task][dataset.row_of[id_]] if task else "")
        tiles.append(Tile(id_, name, styles[name], role, bool(role)))
    with above:
        image_grid(dataset, tiles, key="episode-grid", on_pick=add, size=64, drag=True, details=True)


def _trays(tab: Tab, embeddings: Embeddings, task: str | None, episode: Episode) -> None:
    dataset = embeddings.dataset
    styles, sections, state = class_styles(dataset, task, episode.classes), [], tab.work.episode
    for role in ("support", "query"):
        for name in (*episode.classes, ""):
            ids = episode.members(role, name)
            if ids or (name and role == "support"):
                note = f"{role}: {len(ids):,}" + (f", the last {_IN_TRAY} shown" if len(ids) > _IN_TRAY else "")
                tiles = [Tile(id_, style=styles[name]) for id_ in ids[-_IN_TRAY:]]
                sections.append(Section(name or "no known class", tiles, note, styles[name]))

    def take_out(ids: list[str]) -> None:
        tab.edit(dataset, state.built.episode.without(ids))

    image_sections(dataset, sections, key="trays", on_pick=take_out, size=40, height=430, drag=True)
    st.caption("A click takes an image out." if sections else "The images that you pick appear here, class by class.")
    for name in episode.classes:
        if not episode.members("support", name):
            without = [dataset, episode.without_class(name)]
            st.button(
                f"Drop the class {safe(name)}", key=f"drop-{name}", type="tertiary", on_click=tab.edit, args=without
            )
    if task and not sections:
        st.button(
            "Start from a random episode", type="primary", on_click=tab.guarded(_random), args=[tab, embeddings, task]
        )


def _shape(tab: Tab, embeddings: Embeddings, task: str | None) -> tuple[int, int, int]:
    state = tab.work.episode
    if task is None:
        return state.ways or 2, state.shots or 5, state.queries or 15
    return fitting_shape(episode_counts(embeddings, task), state.ways, state.shots, state.queries)


def _random(tab: Tab, embeddings: Embeddings, task: str) -> None:
    episode = random_episode(plan_of(tab, embeddings, task), *_shape(tab, embeddings, task), tab.fresh_seed())
    tab.edit(embeddings.dataset, episode, anew=True)


def _shortcuts(tab: Tab, embeddings: Embeddings, task: str | None, episode: Episode) -> None:
    dataset = embeddings.dataset

    def fill(all_remaining: bool) -> None:
        each = None if all_remaining else _shape(tab, embeddings, task)[2]
        unfit = unfit_queries(dataset, plan_of(tab, embeddings, task), episode) if task else ()
        tab.edit(dataset, fill_queries(dataset, task, episode, each, tab.fresh_seed(), unfit))

    def button(label: str, action: Callable[[], None], possible: object = True) -> None:
        st.button(label, on_click=tab.guarded(action), disabled=not possible, width="stretch")

    with panel(st.popover, "Shortcuts", "shortcuts", _LEAST, icon=":material/casino:"):
        with st.container(horizontal=True):
            for (name, least), value in zip(_LEAST.items(), _shape(tab, embeddings, task), strict=True):
                number(name.capitalize(), field(tab.work.episode, name), value, least, width=120)
        if task:
            pick_group(tab, dataset, field(tab.work.compare.form, "group"))
        button("Random episode", lambda: _random(tab, embeddings, task or ""), possible=task)
        button("Fill the queries at random", lambda: fill(False), possible=episode.classes)
        button("Use all remaining images as queries", lambda: fill(True), possible=episode.classes)
        button("Clear the episode", lambda: tab.edit(dataset, Episode(), anew=True))


def _file(tab: Tab, dataset: Dataset, episode: Episode) -> None:
    def load() -> None:
        if file := st.session_state["episode-file"]:
            loaded = EPISODE.loads(file.getvalue(), file.name).checked(file.name)
            present_part(loaded, dataset.whole)  # refuses an episode of other data
            tab.edit(dataset, loaded, anew=True)

    with st.popover("File", icon=":material/save:"):
        download("Save the episode", lambda: EPISODE.dumps(episode), "episode.json", icon=None, width="stretch")
        st.file_uploader("Load an episode", type="json", key="episode-file", on_change=tab.guarded(load))
