"""One browser tab's state. Everything in `session` survives a restart, and the rest need not."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ParamSpec
from weakref import WeakValueDictionary

import streamlit as st
from streamlit.runtime import Runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx

from fsl_app.launch import Launch
from fsl_core.base.errors import UserError
from fsl_core.base.notices import Notice
from fsl_core.base.settings import Settings
from fsl_core.data.browsing import DataStamp
from fsl_core.data.dataset import Dataset
from fsl_core.specs.data import DataSpec
from fsl_core.specs.defaults import DEFAULT_ENCODER, PIXELS
from fsl_core.specs.episode import Episode
from fsl_core.specs.request import DUPLICATES, NO_GROUP
from fsl_core.validation.episodes.built import BuiltEpisode
from fsl_core.workspace.session_state import SearchState, Work
from fsl_core.workspace.sessions import Session

if TYPE_CHECKING:  # these import torch, which the first screen does without
    from fsl_core.workspace.jobs import Job
    from fsl_core.workspace.searches import Ranking
    from fsl_core.workspace.suggestions import Review

P = ParamSpec("P")
BY_NAME = "By name"
_TABS: "WeakValueDictionary[str, Tab]" = WeakValueDictionary()
"""The open tabs, by the author name that each signs its label changes with."""


@dataclass
class TransientState:
    """What belongs to the open data, and is forgotten with it."""

    detail: str | None = None
    """The image in the detail view."""
    review: "Review | None" = None
    ranking: "Ranking | None" = None
    searches: int = 0
    """How many searches have been started or closed."""
    new_settings: dict[str, str] = field(default_factory=dict)
    """Training settings that a remedy has asked for, until Train's form takes them over."""
    run_comparison: bool = False
    """Whether another page has asked Compare to run."""
    write_report: bool = False
    """Whether Report has been asked to write one."""
    run_prediction: bool = False
    """Whether Classify has been asked to predict by something other than its button."""
    deleted_comparison: bool = False
    """Whether a comparison has been deleted, after which Compare no longer starts by itself."""


@dataclass(frozen=True)
class Pointer:
    """The control that a remedy asks the user to fill in. It is opened, named and outlined when it is next drawn."""

    page: str
    option: str
    key: str
    """The key of the control's widget, or a part of it."""
    text: str


@dataclass(eq=False)
class Tab:
    launch: Launch
    session: Session
    connection: str = ""
    """Streamlit's name for the browser's connection."""
    transient: TransientState = field(default_factory=TransientState)
    page: str = ""
    """The page that is being shown."""
    next_page: str | None = None
    """The page to change to on the next run; a callback cannot do so itself."""
    wanted: DataSpec | None = None
    """The data to try to open."""
    refused: DataSpec | None = None
    """The last data that could not be opened. It may only need to be read in another way."""
    arrives_with_data: bool = False
    """Whether this is the first run of a tab for which the command named data."""
    errors: list[Notice] = field(default_factory=list)
    """Errors that callbacks raised, for the next run to draw."""
    pointer: Pointer | None = None
    suggested_path: tuple[int, str] = (0, "")
    """How often the box for the data's path has been filled in for the user, and with what."""
    keys_used: Counter[str] = field(default_factory=Counter)
    """How often `unique_key` has been asked for each key on this run."""
    followed: dict[str, "Job"] = field(default_factory=dict)
    """For each kind of job that follows a page's controls, the present one."""
    stamps: dict[tuple[str, str | None], tuple[DataStamp, float]] = field(default_factory=dict)
    """For each path and table, the latest listing of the files and its time."""

    @property
    def settings(self) -> Settings:
        """The settings that the server was started with."""
        return self.launch.settings

    @property
    def data(self) -> DataSpec:
        """The data that is open."""
        return self.session.state.data

    @property
    def encoder(self) -> str:
        """The encoder that every page uses: the user's choice, or else the automatic one."""
        return self.chosen_encoder or self.automatic_encoder

    @property
    def chosen_encoder(self) -> str | None:
        """The encoder that the user has chosen, if any."""
        return self.session.state.encoder

    @property
    def automatic_encoder(self) -> str:
        """The encoder that the assessment rests on, and the default until there is one."""
        return self.work.assessed_encoder or DEFAULT_ENCODER

    @property
    def work(self) -> Work:
        """The selection, the episode and the settings of the data that is open."""
        return self.session.work

    def open(self, spec: DataSpec) -> None:
        """Change to other data, or to another table or filter."""
        if spec.data != self.data.data:
            self.transient = TransientState()
        self.session.open_data(spec)

    def want(self, spec: DataSpec) -> None:
        """Ask for other data, or another way of reading it. It is opened on the next run, if it can be."""
        self.wanted = spec
        self.reread()

    def begin_demo(self) -> None:
        """Open the demo's data, at the first step of its story."""
        self.open(DataSpec())
        self.work.demo_step = self.work.assessed_encoder = None
        if self.chosen_encoder != PIXELS:  # which is chosen for want of a network
            self.use_encoder(None)
        self.go("Demo")

    def use_encoder(self, name: str | None) -> None:
        """Choose the encoder of every page, the assessment too. With None, the assessment chooses."""
        self.session.state.encoder = name or None
        self.work.overview.encoders = None

    def switch_to_encoder(self, name: str) -> None:
        """Carry a result's encoder to the next page. One that is in use already does not become a choice."""
        if name != self.encoder:
            self.use_encoder(name)

    def follow_assessment(self, encoder: str) -> None:
        """Make this the automatic encoder, and draw the page again if that changes the header."""
        if self.chosen_encoder is None and encoder != self.automatic_encoder:
            self.work.assessed_encoder = encoder
            st.rerun()

    def reread(self) -> None:
        """List the files again on this run, however many there are."""
        self.stamps.clear()

    def go(self, page: str) -> None:
        """Change page on the next run."""
        self.next_page = page

    def go_to_labels(self, column: str | None, ids: Sequence[str] = ()) -> None:
        """Change to the Label page, with a labelling and either some images or all."""
        self.work.label.column, self.work.label.view = column, "Selection" if ids else "All"
        self.work.selection = list(ids) or self.work.selection
        self.go("Label")

    def go_to_map(self, ids: Sequence[str], overlay: str = "") -> None:
        """Change to the map, with these images selected and no class hidden. `overlay` is the path of other data's."""
        self.work.explore.overlay_selection = list(ids) if overlay else []
        if overlay:
            self.work.explore.overlay, ids = overlay, ()
        self.work.selection, self.work.focus = list(ids), ids[0] if len(ids) == 1 else None
        self.work.explore.view, self.work.map.only = "Map", {}
        self.go("Explore")

    def go_to_names(self) -> None:
        """Change to the Label page's view that sorts by the classes' names alone."""
        self.work.label.view = BY_NAME
        self.go("Label")

    def suggest_path(self, path: str) -> None:
        """Fill in the box for the data's path."""
        self.suggested_path = self.suggested_path[0] + 1, path

    def unique_key(self, key: str) -> str:
        """A widget key that is the same on every run, also where a page draws the same widget twice."""
        self.keys_used[key] += 1
        return f"{key}-{self.keys_used[key]}"

    def show_detail(self, id_: str | None) -> None:
        """Open the detail view on an image, or close it."""
        self.transient.detail = id_

    def start_search(self, examples: Sequence[str] = ()) -> None:
        """Replace the search by one for images like these. Without any, it is closed."""
        self.work.search = SearchState(marks=dict.fromkeys(examples, True))
        self.transient.ranking = self.transient.detail = None
        self.transient.searches += 1
        if self.page not in ("Explore", "Episode", "Label"):
            self.go("Explore")

    def group(self, dataset: Dataset, chosen: str | None = None) -> str | None:
        """What is kept together: a page's `chosen` group, or else Overview's, if the data still offers it."""
        offered = {*dataset.labels, DUPLICATES, NO_GROUP} - {self.task(dataset)}
        return next((group for group in (chosen, self.work.overview.group) if group in offered), None)

    def task(self, dataset: Dataset) -> str | None:
        """The labelling that is the task, the same on every page."""
        if self.work.task in dataset.labels:
            return self.work.task
        return dataset.column(None) if dataset.labels else None

    def episode(self, dataset: Dataset) -> Episode:
        """The episode that is being built, on the data as it is now."""
        state = self.work.episode
        if state.built.follows is None and state.built.episode.classes_by_id:
            state.built = BuiltEpisode().edited(state.built.episode, dataset, self.task(dataset))
        return state.built.now(dataset)

    def edit(self, dataset: Dataset, episode: Episode, *, anew: bool = False) -> None:
        """Change the episode, undoably. `anew` also forgets which images it has held before."""
        state, before = self.work.episode, self.work.episode.built
        after = (BuiltEpisode() if anew else before).edited(episode, dataset, self.task(dataset))
        if after != before:
            state.history.record(before, after)
            self._change_episode(after)
        if anew:
            state.seen = []

    def undo_episode(self) -> None:
        """Take back the last change to the episode."""
        self._change_episode(self.work.episode.history.undo(self.work.episode.built))

    def redo_episode(self) -> None:
        """Make the last undone change to the episode again."""
        self._change_episode(self.work.episode.history.redo(self.work.episode.built))

    def _change_episode(self, built: BuiltEpisode) -> None:
        state, staying = self.work.episode, built.episode.classes_by_id
        leaving = [id_ for id_ in state.built.episode.classes_by_id if id_ not in staying]
        state.built, state.seen = built, list(dict.fromkeys([*state.seen, *leaving]))

    def fresh_seed(self) -> int:
        """A new seed on each call, in a sequence that the app's own seed fixes."""
        self.work.draws += 1
        return self.launch.seed + self.work.draws

    def guarded(self, action: Callable[P, object]) -> Callable[P, None]:
        """Wrap an action as a callback. A `UserError` that it raises is drawn at the top of the page."""

        def callback(*arguments: P.args, **options: P.kwargs) -> None:
            try:
                action(*arguments, **options)
            except UserError as error:
                self.errors.append(error.notice)

        return callback


def open_tab(launch: Launch) -> Tab:
    """The tab that this run belongs to. Its first run opens its session and the data that the command named."""
    if "tab" not in st.session_state:
        name, context = st.query_params.get("session"), get_script_run_ctx()
        tab = Tab(launch, Session.open(name, launch.settings), context.session_id if context else "")
        state, resumed = tab.session.state, name is not None and name == tab.session.name
        if not resumed and launch.data:
            # A second tab finds the data as the first has set it up.
            is_second = any(other.launch is launch for other in _TABS.values())
            tab.open((is_second and tab.session.as_last_opened(launch.data.data)) or launch.data)
            tab.arrives_with_data = True
        if not resumed and launch.encoder:
            tab.use_encoder(launch.encoder)
        # A refresh is still the same tab. A second tab is not, even at the same address.
        if not (resumed and state.author) or _is_connected(_TABS.get(state.author)):
            state.author, tab.session.name = uuid.uuid4().hex[:12], None
        st.session_state["tab"] = _TABS[state.author] = tab
    return current_tab()


def current_tab() -> Tab:
    """The tab of this run, for widgets that are not given it. `open_tab` must have run."""
    return st.session_state["tab"]


def _is_connected(tab: Tab | None) -> bool:
    return tab is not None and Runtime.exists() and bool(Runtime.instance().is_active_session(tab.connection))
