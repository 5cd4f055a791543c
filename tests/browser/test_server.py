"""Whom the server answers, and what it contacts. driver.py refuses every contact, and fails the test that tries one."""

import socket
import stat
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from fsl_app.guard import is_loopback
from tests.browser.driver import TOKENS, fewshot_app, free_port, offline, running, served, streamlit_run
from tests.helpers import write_photos

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "A" * 22 + "==",
    "Sec-WebSocket-Version": "13",
}
STREAM = "/_stcore/stream"


def status(host, port, path, token=None, **headers):
    connection = HTTPConnection(host, port)
    query = f"?token={TOKENS[port] if token is None else token}"
    connection.request("GET", path + query, headers=headers | (UPGRADE if path == STREAM else {}))
    code = connection.getresponse().status
    connection.close()
    return code


def test_spellings_of_this_machine():
    own = ["localhost", "LocalHost.", "127.0.0.1", "127.1", "127.0.0.2", "::1", "0:0:0:0:0:0:0:1", "::ffff:127.0.0.1"]
    others = ["", "0.0.0.0", "::", "192.0.2.1", "localhost.example", "127.0.0.1.example", "example"]
    assert [name for name in own + others if is_loopback(name)] == own


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "host"),
    [
        (fewshot_app("--host", "localhost"), "127.0.0.1"),
        (fewshot_app("--host", "::1"), "[::1]"),
        (streamlit_run(), "127.0.0.1"),
    ],
    ids=["localhost", "::1", "streamlit run"],
)
def test_a_server_for_this_machine_needs_its_token_name_and_origin(command, host, capfd):
    if host == "[::1]":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this machine has no IPv6")
    port, address = free_port(), host.strip("[]")
    with running(command, port, host):
        assert status(address, port, STREAM, Host=f"other.invalid:{port}") == 403
        for path, usual in {STREAM: 101, "/": 200, "/fewshot/arrays/none": 404}.items():
            for name in (f"localhost:{port}", f"{host}:{port}"):
                assert status(address, port, path, Host=name, Origin=f"http://{name}") == usual
                assert status(address, port, path, token="", Host=name, Origin=f"http://{name}") == 403
            for name in (f"other.invalid:{port}", "localhost.invalid", "["):
                assert status(address, port, path, Host=name) == 403
            for origin in ("http://other.invalid", "null", f"http://{host}:{port + 1}", f"https://{host}:{port}"):
                assert status(address, port, path, Origin=origin) == 403
    assert TOKENS[port] not in capfd.readouterr().err


def test_a_server_for_others_takes_any_name_and_looks_up_no_address(tmp_path):
    port = free_port()
    with running(fewshot_app("--host", "0.0.0.0", "--data-root", tmp_path), port):
        assert status("127.0.0.1", port, STREAM, Host="lab.invalid", Origin="http://lab.invalid") == 101
        assert status("127.0.0.1", port, STREAM, token="", Host="lab.invalid", Origin="http://lab.invalid") == 403
        assert status("127.0.0.1", port, STREAM, Host="lab.invalid", Origin="http://other.invalid") == 403


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for a browser is a shell script")
def test_the_browser_is_opened_through_a_private_file(tmp_path, home):
    browser, opened, port = tmp_path / "browser", tmp_path / "opened", free_port()
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}.part && mv {opened}.part {opened}\n')
    browser.chmod(0o700)
    command = [part for part in fewshot_app() if part != "--no-browser"]
    with running(command, port, BROWSER=str(browser), STREAMLIT_SERVER_HEADLESS="false"):
        for _ in range(200):
            time.sleep(0 if opened.exists() else 0.1)
    redirect_file = home / "work" / f"open-{port}.html"
    assert opened.read_text() == f"{redirect_file.as_uri()}\n"
    assert f"url=http://127.0.0.1:{port}/?token={TOKENS[port]}" in redirect_file.read_text()
    assert stat.S_IMODE(redirect_file.stat().st_mode) == 0o600


@pytest.mark.browser
@pytest.mark.slow
def test_a_tab_asks_for_a_changed_token_and_keeps_its_session(visit, photos, home):
    port = free_port()
    with served(photos, "--encoder", "pixels", port=port) as url:
        user = visit(f"{url}/data")
        user.see("36 images")
        user.page.wait_for_url("**/data?session=*")
        link = user.page.url
        assert list(parse_qs(urlsplit(link).query)) == ["session"]
        visit(link, log_in=False).see("This app needs its token")
    (home / "work" / "token").unlink()
    with served(port=port):
        user.see("This app needs its token")
        user.fill("Token", TOKENS[port]).press("Enter")
        user.see("36 images")
        assert user.page.url == link


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_umap_process_ends_with_a_killed_server(visit):
    def read(path):
        try:
            return path.read_text()
        except OSError:
            return ""

    def command_of(process):
        return read(Path(f"/proc/{process}/cmdline"))

    def umap_of(server):
        children = " ".join(map(read, Path(f"/proc/{server.pid}/task").glob("*/children"))).split()
        return next((child for child in children if "umap_process" in command_of(child)), None)

    with running(fewshot_app(), port := free_port()) as server:
        visit(f"http://127.0.0.1:{port}").see("Start the demo")  # it starts after the first screen
        for _ in range(600):
            time.sleep(0 if (umap := umap_of(server)) else 0.1)
        assert umap
    for _ in range(600):
        time.sleep(0.1 if command_of(umap) else 0)
    assert not command_of(umap)


@pytest.mark.long
@pytest.mark.parametrize("encoder", ["resnet18", "dinov2-small"])
def test_a_cached_model_is_used_without_a_request(pretrained, tmp_path, encoder):
    pretrained(encoder)
    command = [sys.executable, "-m", "fsl_core.cli", "encode", write_photos(tmp_path / "few", each=1)]
    with offline() as variables:
        subprocess.run([*command, "--encoder", encoder], env=variables | {"HF_HUB_OFFLINE": "0"}, check=True)


def test_a_contact_is_refused_and_noticed():
    contact = "import socket; socket.socket().connect(('127.0.0.1', 0))"
    with pytest.raises(AssertionError, match=r"socket\.connect"), offline() as variables:
        ended = subprocess.run([sys.executable, "-c", contact], env=variables, capture_output=True, text=True)
    assert "this test has no network" in ended.stderr
