"""The frame around the pages: a first screen without the numerical libraries, and one encoder for every page."""

import json
import subprocess
import sys

import pytest

from fsl_core.workspace.sessions import SESSION
from tests.helpers import write_photos

FIRST_SCREEN = """
import sys
from streamlit.testing.v1 import AppTest
import fsl_app.server, fsl_core.cli

script = '''
from fsl_app import launch, shell
from fsl_core.base.settings import Settings
shell.main(launch.Launch(Settings.from_environment()))
'''
app = AppTest.from_string(script, default_timeout=600).run()
assert not app.exception and "Start the demo" in [button.label for button in app.button]
print(*sorted(set(sys.modules) & {"torch", "pandas", "pyarrow", "scipy", "sklearn", "matplotlib"}))
"""


def test_the_first_screen_imports_no_numerical_library():
    assert subprocess.check_output([sys.executable, "-c", FIRST_SCREEN], text=True).split() == []


def assessed(visitor):
    return visitor.tab.followed["assess"].result()


@pytest.mark.long
def test_every_page_follows_the_assessments_encoder_until_the_user_chooses(open_tab, photos, tiny_encoders):
    visitor = open_tab(photos, encoder=None).visit("Overview")
    visitor.set("multiselect", "Encoders that “Automatic” blends", ["dinov2-small"])
    assert assessed(visitor).encoder == "dinov2-small"
    assert visitor.widget("selectbox", "Encoder").options[0] == "Automatic: dinov2-small"
    visitor.visit("Diagnose")
    assert visitor.tab.followed["diagnose"].file.request.spec.encoder == "dinov2-small"

    visitor.set("selectbox", "Encoder", "resnet18").visit("Overview")
    assert assessed(visitor).settings.encoders == ("resnet18",)
    visitor.set("selectbox", "Encoder", "")
    assert assessed(visitor).settings.encoders == ("resnet18", "dinov2-small")
    assert visitor.tab.encoder == assessed(visitor).encoder


def test_the_automatic_encoder_belongs_to_its_data_and_is_never_made_a_choice(open_tab, photos, tmp_path):
    tab = open_tab(photos, encoder=None).visit("Data").tab
    tab.work.assessed_encoder = "dinov2-small"
    tab.switch_to_encoder("dinov2-small")
    assert tab.chosen_encoder is None
    tab.open(type(tab.data)(str(write_photos(tmp_path / "others"))))
    assert tab.encoder == "resnet18"
    tab.begin_demo()
    assert tab.chosen_encoder is None


def test_an_earlier_sessions_default_encoder_becomes_the_automatic_one(tmp_path):
    def encoder_of(name):
        path = tmp_path / "session.json"
        body = {"format": "fewshot-session", "version": 3, "revision": "", "state": {"encoder": name}}
        path.write_text(json.dumps(body))
        return SESSION.load(path).state.encoder

    assert (encoder_of("resnet18"), encoder_of("resnet50")) == (None, "resnet50")
