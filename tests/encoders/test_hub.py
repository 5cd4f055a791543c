"""Downloads from a mock hub on this machine."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from fsl_core.base.errors import Offline, UserError
from fsl_core.encoders.hub import fetch

CONTENT = b"weights" * 100
BREAKS = "breaks off"


@pytest.fixture
def replies(tmp_path, monkeypatch):
    """For each method, what the next requests get before the file."""
    planned = {"HEAD": [], "GET": []}

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = planned[self.command].pop(0) if planned[self.command] else 200
            self.send_response(200 if reply == BREAKS else reply)
            for name, value in {"ETag": '"abc"', "X-Repo-Commit": "a" * 40, "Content-Length": len(CONTENT)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET" and reply != BREAKS:
                self.wfile.write(CONTENT)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda _: None)
        yield planned
        server.shutdown()


FAULTS = [
    ("HEAD", 429, 7, "limiting requests"),
    ("HEAD", 503, 7, r"unavailable at the moment \(503\)"),
    ("GET", 429, 6, "limiting requests"),
    ("GET", 503, 1, r"unavailable at the moment \(503\)"),
    ("GET", BREAKS, 6, "broke off"),
]


@pytest.mark.parametrize(("method", "reply", "times", "message"), FAULTS)
def test_a_passing_fault_is_tried_again_and_a_lasting_one_is_named(replies, method, reply, times, message):
    replies[method] += [reply] * times
    assert fetch("own/model", "first").read_bytes() == CONTENT
    replies[method] += [reply] * 100
    with pytest.raises(Offline, match=message):
        fetch("own/other", "second")


def test_a_refusal_is_not_tried_again(replies):
    replies["HEAD"] += [403] * 2
    with pytest.raises(UserError, match="Check the name"):
        fetch("own/model", "file")
    assert replies["HEAD"] == [403]


def test_a_cache_that_cannot_be_written_names_the_variable_that_moves_it(replies, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "file" / "hub"))
    with pytest.raises(UserError, match="Set the environment variable HF_HUB_CACHE"):
        fetch("own/model", "file")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "elsewhere"))
    assert fetch("own/model", "file").read_bytes() == CONTENT
