"""Search the open images by words or by examples, refine the ranking by marks, and hand the hits to the page."""

from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st

from fsl_app.loading import encoded, words_encoder
from fsl_app.state import Tab
from fsl_app.widgets.controls import Slot, field, panel, setting, switch
from fsl_app.widgets.display import centred_row, safe
from fsl_app.widgets.grid import Section, Tile, image_grid, image_sections
from fsl_app.widgets.notices import show_errors, show_notices
from fsl_core.base.errors import counted, listing
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.figures.palette import class_styles
from fsl_core.specs.request import FindSpec
from fsl_core.studies.find.search import encoder_for
from fsl_core.workspace.searches import ranking_of
from fsl_core.workspace.session_state import SearchState
from fsl_core.workspace.uploads import keep

_MENU = "search-menu"
_MOST_MARKED = 60  # that are shown of the hits, and of the misses


def search_menu(tab: Tab, dataset: Dataset, these: Sequence[str], what: str) -> None:
    """Draw the menu that starts a search. `these` are the examples for "More like these", and `what` says which."""
    state, files_key = tab.work.search, f"search-files-{tab.transient.searches}"

    def closing(start: Callable[..., object]) -> Callable[..., None]:
        def callback(*arguments: object) -> None:
            st.session_state[_MENU] = False
            start(*arguments)

        return callback

    def add_files() -> None:
        files = [(file.name, file.getvalue()) for file in st.session_state[files_key]]
        tab.work.search.files = [str(path) for file in files for path in keep([file], tab.settings)]

    with panel(st.popover, "Search", _MENU, (), icon=":material/search:"), st.container(width=380):
        if dataset.has_images:
            slot = Slot("search-words", state.words, closing(state.reword))
            setting(st.text_input, "By words", slot, placeholder="Such as: a dog on a beach")
        like_these = closing(tab.start_search)
        st.button(
            "More like these", icon=":material/image_search:", on_click=like_these, args=[these], disabled=not these
        )
        st.caption(f"Finds images like {what}.")
        if dataset.has_images:
            like_files = closing(tab.guarded(add_files))
            st.file_uploader("Like a file", accept_multiple_files=True, key=files_key, on_change=like_files)


def search_results(
    tab: Tab, embeddings: Embeddings, action: str, use: Callable[[list[str]], object], label: str | None = None
) -> None:
    """Draw the matches of a search that is under way.

    `use` takes the hits when the button `action` is pressed. Tiles show their class in `label`, by default the task.
    """
    state = tab.work.search
    with st.container(border=state.is_open):
        if not state.is_open:
            return
        with centred_row():
            sought = f"“{state.words}”" if state.words else listing(Path(file).name for file in state.files)
            st.markdown(f"**Images like {safe(sought or 'the examples')}**", width="stretch")
            st.button("Close the search", icon=":material/close:", type="tertiary", on_click=tab.start_search)
        with show_errors():
            _matches(tab, embeddings, action, use, label or tab.task(embeddings.dataset))


def _matches(
    tab: Tab, embeddings: Embeddings, action: str, use: Callable[[list[str]], object], label: str | None
) -> None:
    state, dataset = tab.work.search, embeddings.dataset
    if state.words:
        if (encoder := words_encoder(tab, embeddings)) is None:
            return
        embeddings = encoded(tab, dataset, encoder)
    elif tab.chosen_encoder is None:
        embeddings = encoded(tab, dataset, encoder_for(dataset, FindSpec(), tab.settings))
    with st.spinner("Searching"):
        ranking = tab.transient.ranking = ranking_of(embeddings, state, tab.transient.ranking)
    hits, misses = (state.marked(dataset, hit) for hit in (True, False))
    rest = [id_ for id_ in ranking.ids if id_ not in state.marks]

    def refine(ids: Sequence[str] = (), hit: bool = True) -> None:
        state.marks |= {id_: hit for id_ in ids if id_ not in state.marks}
        tab.transient.ranking = None

    def finish() -> None:
        if tab.work.search is state:  # a second click finds the search closed
            use(state.marked(dataset, True))
            tab.start_search()

    with centred_row():
        st.markdown(f"**{counted(len(hits), 'hit')}**, {counted(len(misses), 'miss', 'misses')}", width="content")
        st.button(action, key="use-hits", type="primary", on_click=tab.guarded(finish), disabled=not hits)
        st.space("stretch")
        st.caption("A click marks a", width="content")
        switch(field(state, "click"), ["hit", "miss"], "A click marks a")
        st.button("Refine", icon=":material/refresh:", on_click=refine, disabled=ranking.marks == state.marks)
        st.button("The rest are misses", on_click=refine, args=[rest, False], disabled=not rest)
        st.button("The rest are hits", on_click=refine, args=[rest, True], disabled=not rest)
    show_notices(ranking.notices)
    if state.files and state.words:
        st.caption(f"Like {safe(listing(Path(file).name for file in state.files))}.")
    _grids(state, dataset, ranking.ids, label)


def _grids(state: SearchState, dataset: Dataset, matches: Sequence[str], label: str | None) -> None:
    """Draw the matches, which keep their places until the ranking is refined, and below them the earlier marks."""
    label = label if label in dataset.labels else None
    styles = class_styles(dataset, label)

    def tile(id_: str) -> Tile:
        name = dataset.labels[label][dataset.row_of[id_]] if label else ""
        mark = state.marks.get(id_)
        return Tile(id_, name, styles[name], {True: "✓ hit", False: "✗ miss", None: ""}[mark], bool(mark))

    def mark(ids: list[str]) -> None:
        state.toggle(ids, state.click != "miss")

    def unmark(ids: list[str]) -> None:
        state.marks = {id_: hit for id_, hit in state.marks.items() if id_ not in ids}

    if not matches:
        st.info("Every image is marked.")
    tiles = [tile(id_) for id_ in matches if id_ in dataset.row_of]
    image_grid(dataset, tiles, key="matches", on_pick=mark, size=112, drag=True, details=True, label=label)
    sections = []
    for title, hit in (("Earlier hits", True), ("Earlier misses", False)):
        if ids := [id_ for id_ in state.marked(dataset, hit) if id_ not in matches]:
            sections.append(Section(title, list(map(Tile, ids[-_MOST_MARKED:])), "a click takes one out"))
    image_sections(dataset, sections, key="marked", on_pick=unmark, size=44, label=label)
