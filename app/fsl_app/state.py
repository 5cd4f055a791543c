"""One browser tab's state: what is open, and the work on it. Everything in `session` survives a restart."""

import uuid
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_core.encoders.names import DEFAULT
from fsl_core.episodes.episode import Episode
from fsl_core.workspace.sessions import Session

DEMO: dict[str, Any] = {"data": "demo", "table": None, "where": [], "file_column": None}
_UNDO_STEPS = 100


@dataclass
class Tab:
    session: Session
    opened: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Changes when the data is to be read from the disk again."""
    undone: list[Episode] = field(default_factory=list)
    past: list[Episode] = field(default_factory=list)
    passing: dict[str, Any] = field(default_factory=dict)
    """What need not outlive the tab."""

    @property
    def top(self) -> dict[str, Any]:
        return self.session.state

    @property
    def origin(self) -> dict[str, Any]:
        return self.top.get("data", DEMO)

    @property
    def encoder(self) -> str:
        return self.top.get("encoder", DEFAULT)

    @property
    def work(self) -> dict[str, Any]:
        """The selection, the episode and the settings of the data that is open."""
        return self.top.get("work", {}).get(self.origin["data"], {})

    def keep(self, **values: Any) -> None:
        self.top.setdefault("work", {}).setdefault(self.origin["data"], {}).update(values)

    def open(self, origin: dict[str, Any]) -> None:
        if origin["data"] != self.origin["data"]:
            self.past, self.undone, self.passing = [], [], {}
        recent = [other for other in self.top.get("recent", []) if other["data"] != origin["data"]]
        self.top.update(data=origin, recent=[origin, *recent][:10])
        self.opened = uuid.uuid4().hex

    @property
    def episode(self) -> Episode:
        return Episode.from_body(self.work["episode"], "The saved episode") if "episode" in self.work else Episode()

    def edit(self, episode: Episode) -> None:
        if episode != self.episode:
            self.past, self.undone = [*self.past[-_UNDO_STEPS:], self.episode], []
            self.keep(episode=episode.body())

    def travel(self, back: bool) -> None:
        """Undo or redo."""
        source, target = (self.past, self.undone) if back else (self.undone, self.past)
        if source:
            target.append(self.episode)
            self.keep(episode=source.pop().body())

    def fresh_seed(self) -> int:
        """Another each time, in a sequence that `--seed` fixes."""
        self.keep(draws=self.work.get("draws", 0) + 1)
        return LAUNCH.seed + self.work["draws"]

    def go(self, page: str) -> None:
        """Change page on the next run; a callback cannot do so itself."""
        self.passing["page"] = page

    def save(self) -> None:
        self.session.save()
        if self.session.name and st.query_params.get("session") != self.session.name:
            st.query_params["session"] = self.session.name


def current_tab() -> Tab:
    if "tab" not in st.session_state:
        name = st.query_params.get("session")
        tab = st.session_state["tab"] = Tab(Session.open(name))
        if name is None or name != tab.session.name:
            if LAUNCH.origin:
                tab.open(LAUNCH.origin)
            if LAUNCH.encoder:
                tab.top["encoder"] = LAUNCH.encoder
    return st.session_state["tab"]
