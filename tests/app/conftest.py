"""The real pages under Streamlit's AppTest. Jobs run in this process, and the JavaScript parts are stood in for."""

import io

import pandas as pd
import pytest
import streamlit as st
from streamlit import config
from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest

from fsl_app import shell, state
from fsl_app.launch import Launch
from fsl_app.widgets import component
from fsl_core import open_data
from fsl_core.geometry.projection import ProjectionSpec
from fsl_core.workspace import jobs
from fsl_core.workspace.worker import Worker
from tests.helpers import settings


def script(visitor):
    visitor.script()


class Visitor:
    """One tab. `parts` and `files` are what the last run gave the JavaScript parts and the download buttons."""

    active = None

    def __init__(self, launch, session=None):
        self.launch, self.parts, self.files, self._event, self._events = launch, {}, {}, None, 0
        self._page = None
        self.app = AppTest.from_function(script, args=[self], default_timeout=600)
        if session:
            self.app.query_params["session"] = session

    def script(self):
        Visitor.active = self
        if self._event:
            (key, event), self._event = self._event, None
            st.session_state[key] = {"events": [event]}
            self._receivers[key]()
        if self._page:
            state.open_tab(self.launch).go(self._page)
        self.parts, self.files, self._receivers, self._page = {}, {}, {}, None
        shell.main(self.launch)

    @property
    def tab(self):
        return self.app.session_state["tab"]

    def run(self):
        Visitor.active = self
        self.app.run()
        assert [error.value for error in self.app.exception] == [], self.app.exception[0].stack_trace
        return self

    def visit(self, page):
        self._page = page
        return self.run()

    def widget(self, kind, label):
        (found,) = [widget for widget in getattr(self.app, kind) if widget.label.replace("\\", "") == label]
        return found

    def set(self, kind, label, value):
        widget = self.widget(kind, label).set_value(value)
        return self if widget.form_id else self.run()

    def press(self, label):
        next(button for button in self.app.button if button.label.replace("\\", "") == label).click()
        return self.run()

    def send(self, key, **event):
        self._events += 1
        self._event = key, {"number": self._events, "images": self.parts[key]["images"]} | event
        return self.run()

    def pick(self, key, *rows):
        return self.send(key, action="pick", rows=list(rows))

    def tiles(self, key):
        return [tile for section in self.parts[key]["sections"] for tile in section["tiles"]]

    def click(self, key, *ids):
        rows = {tile["id"]: tile["row"] for tile in self.tiles(key)}
        return self.pick(key, *(rows[id_] for id_ in ids))

    def text(self, *kinds):
        kinds = kinds or ("header", "markdown", "caption", "info", "warning", "error", "success", "subheader")
        return " ".join(own.value for kind in kinds for own in getattr(self.app, kind)).replace("\\", "")

    def table(self, name):
        """A CSV download, by its file's name or its button's label."""
        return pd.read_csv(io.BytesIO(self.files[name]()), keep_default_na=False)


@pytest.fixture
def open_tab(monkeypatch):
    # For each tab, AppTest would read the metadata of every installed package in search of components.
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", lambda *_, **__: None)
    config.set_option("runner.postScriptGC", False)  # as the server does

    def part(key, data, on_events_change):
        Visitor.active.parts[key], Visitor.active._receivers[key] = data, on_events_change

    def download(label, make, name, **_):
        Visitor.active.files |= {label: make, name: make}

    monkeypatch.setattr(component, "_component", lambda *scripts: part)
    monkeypatch.setattr(st, "download_button", download)
    monkeypatch.setattr(jobs, "launch_worker", lambda job, request, settings: Worker(job, settings).run())
    monkeypatch.setattr(ProjectionSpec, "suited_to", lambda count: ProjectionSpec("pca"))

    def open_one(data=None, encoder="pixels", session=None, **reading):
        spec = data and open_data(data, **reading).spec
        return Visitor(Launch(settings("cpu"), spec, encoder), session)

    return open_one
