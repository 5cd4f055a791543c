"""Click an episode together."""

from collections.abc import Callable

import streamlit as st

from fsl_app.loading import embeddings_of
from fsl_app.pages import episode_results
from fsl_app.state import Tab
from fsl_app.widgets.controls import pick_name, pick_task, setting, switch
from fsl_app.widgets.detail import detail_dialog
from fsl_app.widgets.embedding_map import class_filter, embedding_map, visible
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections, paged
from fsl_app.widgets.methods import pick_methods
from fsl_app.widgets.text import safe
from fsl_core.data.dataset import Dataset
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.episode import Episode
from fsl_core.episodes.sampling import fitting_shape
from fsl_core.episodes.shortcuts import fill_queries, random_episode
from fsl_core.errors import listing
from fsl_core.evaluation.single import leaks, run_episode
from fsl_core.figures.palette import class_styles
from fsl_core.methods.registry import HEADLINE
from fsl_core.storage import unstamped

HINT = "Click or drag on the map to add support images and queries, or start from a random episode."
_OWN = "(its own label)"
_IN_TRAY = 30


def show(tab: Tab) -> None:
    embeddings = embeddings_of(tab)
    dataset = embeddings.dataset
    absent = [id_ for id_ in (*tab.episode.support, *tab.episode.queries) if id_ not in dataset.row_of]
    episode = tab.episode.without(absent)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        task = pick_task(tab, dataset, "Labelling")
        known = [_OWN, *dataset.codes(task)[0]] if task else []
        active = pick_name(
            tab,
            "Class",
            f"active:{task}",
            [*episode.classes, *known] if not task else [*known, *episode.classes],
            _OWN if task else None,
            width=190,
            placeholder="Type a name",
            help="Type a new name to make up a class.",
        )
        role = switch(tab, "role", ["support", "query"], "Add as", visible=True)
        st.button("Undo", icon=":material/undo:", on_click=tab.travel, args=[True], disabled=not tab.past)
        st.button("Redo", icon=":material/redo:", on_click=tab.travel, args=[False], disabled=not tab.undone)
        _shortcuts(tab, dataset, task, episode)
        methods = pick_methods(tab, embeddings, "episode-methods", HEADLINE)
        _file(tab, dataset, episode)

    def add(ids: list[str], _: bool = False) -> None:
        own = dataset.labels[task][dataset.rows(ids)] if task else [""] * len(ids)
        images = dict(zip(ids, own, strict=True)) if active in (_OWN, None) else dict.fromkeys(ids, active or "")
        if role == "support" and not all(images.values()):
            tab.passing["hint"] = "A support image needs a class. Type a name into the Class box first."
        tab.edit(tab.episode.adding(role, {id_: name for id_, name in images.items() if name or role == "query"}))

    if hint := tab.passing.pop("hint", None):
        st.toast(hint)
    left, middle, right = st.columns([42, 27, 31])
    with left:
        _source(tab, embeddings, task, episode, add)
    with middle:
        _trays(tab, dataset, task, episode)
    with right:
        needs = episode.missing() + ([] if methods else ["a method"])
        run = None if needs else run_episode(embeddings, episode, methods)
        if run:
            episode_results.accuracy(run)
        else:
            st.info(f"The episode still needs {safe(listing(needs, 5))}.")
        if absent:
            st.warning(f"{len(absent):,} images of the episode are not in the data that is open, and are left out.")
        if pairs := leaks(embeddings, episode):
            st.warning(
                "Near-duplicate pairs of support and query flatter the accuracy: "
                f"{safe(listing((f'{a} and {b}' for a, b in pairs), 1))}."
            )
    if run and run.answers:
        episode_results.details(tab, run, task)
    detail_dialog(tab, embeddings)


def _source(tab: Tab, embeddings: Embeddings, task: str | None, episode: Episode, add: Callable[..., None]) -> None:
    dataset, slot = embeddings.dataset, st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        source = switch(tab, "source", ["Map", "Grid", "Selection"], "Pick from", visible=True)
        class_filter(tab, dataset, task)
    with slot:
        if source == "Map":
            embedding_map(tab, embeddings, [task], key="episode-map", on_pick=add, height=360, episode=episode)
            return
        selection = tab.work.get("selection", []) if source == "Selection" else None
        if not (ids := dataset.shuffled(visible(tab, dataset, task, selection))):
            st.info("Select images on the Explore page, and they appear here.")
        styles, above = class_styles(dataset, task, episode.classes), st.container()
        tiles = []
        for id_ in paged(ids, "source", 28):
            role = "S" if id_ in episode.support else "Q" if id_ in episode.queries else ""
            name = (
                episode.support.get(id_)
                or episode.queries.get(id_)
                or (dataset.labels[task][dataset.row_of[id_]] if task else "")
            )
            tiles.append(Tile(id_, name, styles[name], role, bool(role)))
        with above:
            image_grid(dataset, tiles, key="episode-grid", on_pick=add, size=64, drag=True, details=True)


def _trays(tab: Tab, dataset: Dataset, task: str | None, episode: Episode) -> None:
    styles, sections = class_styles(dataset, task, episode.classes), []
    for role in ("support", "query"):
        for name in (*episode.classes, ""):
            ids = episode.members(role, name)
            if ids or (name and role == "support"):
                note = f"{role}: {len(ids):,}" + f", the last {_IN_TRAY} shown" * (len(ids) > _IN_TRAY)
                sections.append(
                    Section(
                        name or "no known class",
                        [Tile(id_, style=styles[name]) for id_ in ids[-_IN_TRAY:]],
                        note,
                        styles[name],
                    )
                )
    image_sections(
        dataset,
        sections,
        key="trays",
        on_pick=lambda ids: tab.edit(tab.episode.without(ids)),
        size=40,
        height=430,
        drag=True,
    )
    st.caption("A click takes an image out." if sections else "The images that you pick appear here, class by class.")
    for name in episode.classes:
        if not episode.members("support", name):
            st.button(
                f"Drop the class {safe(name)}",
                key=f"drop-{name}",
                type="tertiary",
                on_click=tab.edit,
                args=[episode.without_class(name)],
            )
    if task and not sections:
        st.button("Start from a random episode", type="primary", on_click=_random, args=[tab, dataset, task])


def _shape(tab: Tab, dataset: Dataset, task: str) -> tuple[int, int, int]:
    ways, shots, queries = (tab.work.get(f"random-{name}") for name in ("ways", "shots", "queries"))
    return fitting_shape(dataset.counts(task), ways, shots, queries)


def _random(tab: Tab, dataset: Dataset, task: str) -> None:
    tab.edit(random_episode(dataset, task, *_shape(tab, dataset, task), tab.fresh_seed()))


def _shortcuts(tab: Tab, dataset: Dataset, task: str | None, episode: Episode) -> None:
    with st.popover("Shortcuts", icon=":material/casino:"):
        fitted = _shape(tab, dataset, task) if task else (2, 5, 15)
        with st.container(horizontal=True):
            for name, value, least in zip(("ways", "shots", "queries"), fitted, (2, 1, 1), strict=True):
                setting(tab, st.number_input, name.capitalize(), f"random-{name}", value, min_value=least, width=120)

        def fill(each: int | None) -> None:
            tab.edit(fill_queries(dataset, task, episode, each, tab.fresh_seed()))

        st.button("Random episode", on_click=_random, args=[tab, dataset, task], disabled=not task, width="stretch")
        st.button(
            "Fill the queries at random", on_click=fill, args=[fitted[2]], disabled=not episode.classes, width="stretch"
        )
        st.button(
            "Use all remaining images as queries",
            on_click=fill,
            args=[None],
            disabled=not episode.classes,
            width="stretch",
        )
        st.button("Clear the episode", on_click=tab.edit, args=[Episode()], width="stretch")


def _file(tab: Tab, dataset: Dataset, episode: Episode) -> None:
    def load() -> None:
        if file := st.session_state["episode-file"]:
            loaded = Episode.from_body(unstamped("episode", file.getvalue(), file.name), file.name)
            dataset.rows([*loaded.support, *loaded.queries])
            tab.edit(loaded)

    with st.popover("File", icon=":material/save:"):
        st.download_button("Save the episode", episode.dumps, "episode.json", on_click="ignore", width="stretch")
        st.file_uploader("Load an episode", type="json", key="episode-file", on_change=load)
