"""Whom the guard lets in, and the file that holds its token."""

import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import streamlit as st
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from fsl_app.launch import Launch
from fsl_app.login import owner_token
from fsl_app.server import app_arguments
from fsl_core.base.errors import UserError
from fsl_core.base.settings import Settings

OWN = "http://127.0.0.1:8501"
PAGE = {"Accept": "text/html"}
PATHS = [
    "/",
    "/label",
    "/favicon.png",
    "/static/js/index.js",
    "/app/static/a.png",
    "/media/a.csv",
    "/_stcore/host-config",
    "/_stcore/metrics",
    "/_stcore/upload_file/a/b",
    "/_stcore/health/more",
    "/fewshot/images/a/0/small",
    "/fewshot/arrays/a",
    "/fewshot/connections/a/b",
]
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")


@pytest.fixture(autouse=True)
def options(monkeypatch):
    values = {"server.address": "127.0.0.1", "server.corsAllowedOrigins": [], "server.enableCORS": False}
    monkeypatch.setattr(st, "get_option", values.get)
    return values


@pytest.fixture
def token(home):
    return owner_token(home / "work")


def start(work_dir, origin=OWN):
    """A client of the app's own middleware, around routes that answer everything with its query."""

    def echo(request):
        assert request.url.path != "/broken"
        return PlainTextResponse(request.url.query)

    async def accept(websocket):
        await websocket.accept()
        await websocket.close()

    arguments = app_arguments(Launch(Settings(work_dir, work_dir)))
    routes = [WebSocketRoute("/_stcore/stream", accept), Route("/{path:path}", echo, methods=["GET", "PUT", "DELETE"])]
    app = Starlette(routes=routes, **{name: arguments[name] for name in ("middleware", "exception_handlers")})
    return TestClient(app, origin, raise_server_exceptions=False, follow_redirects=False)


@pytest.fixture
def stranger(home):
    return start(home / "work")


@pytest.fixture
def owner(home, token):
    client = start(home / "work")
    client.get(f"/?token={token}")
    return client


def connects(client, **headers):
    try:
        with client.websocket_connect("ws://127.0.0.1:8501/_stcore/stream", headers=headers):
            return True
    except WebSocketDisconnect:
        return False


def test_everything_but_the_health_check_needs_the_token(stranger, owner, token, home):
    for path in PATHS:
        for method in ("GET", "HEAD", "PUT", "DELETE"):
            assert stranger.request(method, path, headers={"Origin": OWN}).status_code == 403
            assert owner.request(method, path, headers={"Origin": OWN}).status_code == 200
    assert (connects(stranger, Origin=OWN), connects(owner, Origin=OWN)) == (False, True)
    assert stranger.get("/_stcore/health").status_code == 200
    page = stranger.get("/").text
    assert "fewshot cache" in page
    assert token not in page
    assert str(home) not in page


def test_a_wrong_token_or_cookie_is_refused(stranger, owner, token):
    (name,) = owner.cookies
    for wrong in ("", token[:-1], f"{token}0", "%C3%A9", "%FF%00"):
        response = stranger.get(f"/?token={wrong}", headers={"Cookie": f"{name}={wrong}"})
        assert (response.status_code, dict(response.cookies)) == (403, {})


def test_a_browser_trades_the_token_for_a_cookie_and_keeps_its_session(stranger, token):
    response = stranger.get(f"/label?session=0a&token={token}", headers=PAGE)
    assert (response.status_code, response.headers["Location"]) == (303, "/label?session=0a")
    cookie = response.headers["Set-Cookie"]
    assert set(cookie.split("; ")[1:]) == {"HttpOnly", "Max-Age=31536000", "Path=/", "SameSite=lax"}
    assert token not in cookie
    assert stranger.get("/label?session=0a", headers=PAGE).text == "session=0a"
    assert stranger.get("/?token=stale", headers=PAGE).headers["Location"] == "/"
    assert stranger.get(f"{OWN}//a.invalid?token={token}", headers=PAGE).headers["Location"] == "/a.invalid"


def test_a_script_is_answered_at_once_and_the_app_never_sees_the_token(stranger, token):
    assert stranger.get(f"/?a=1&token={token}").text == "a=1"


def test_the_form_takes_a_whole_address_and_keeps_the_session_as_text(stranger, token):
    assert 'name="session" value="&quot;&gt;&lt;b&gt;"' in stranger.get("/", params={"session": '"><b>'}).text
    assert stranger.get("/", params={"token": f" {OWN}/?token={token} "}).status_code == 200


def test_a_cookie_outlasts_a_restart_and_a_login_to_another_home(owner, home, tmp_path):
    other = start(tmp_path / "other", "http://127.0.0.1:8502")
    other.cookies = owner.cookies
    assert other.get("/").status_code == 403
    other.get(f"/?token={owner_token(tmp_path / 'other')}")
    restarted = start(home / "work")
    restarted.cookies = other.cookies
    assert (restarted.get("/").status_code, other.get("/").status_code) == (200, 200)


@pytest.mark.parametrize(
    "origin",
    [None, "null", "http://127.0.0.1:8502", "http://127.0.0.1", "https://127.0.0.1:8501", "http://localhost:8501"],
)
def test_the_cookie_is_not_enough_from_another_origin(owner, origin):
    headers = {"Origin": origin} if origin else {}
    assert not connects(owner, **headers)
    assert owner.put("/_stcore/upload_file/a/b", headers=headers).status_code == 403
    assert owner.get("/", headers=headers).status_code == (403 if origin else 200)


def test_a_tunnel_and_a_listed_proxy_get_in(owner, options):
    assert connects(owner, Host="localhost:9000", Origin="http://localhost:9000")
    assert not connects(owner, Host="lab.invalid", Origin="http://lab.invalid")
    options["server.corsAllowedOrigins"] = ["https://Lab.invalid/"]
    origins = ["https://lab.invalid", "http://lab.invalid", "https://lab.invalid:8443"]
    assert [connects(owner, Origin=origin) for origin in origins] == [True, False, False]


def test_a_cookie_from_https_stays_on_https(home, token):
    assert "Secure" in start(home / "work", "https://127.0.0.1").get(f"/?token={token}").headers["Set-Cookie"]


def test_no_response_can_be_embedded(stranger, owner, token):
    responses = [
        stranger.get("/"),
        owner.get("/"),
        owner.get("/", headers={"Host": "other.invalid"}),
        owner.get(f"/?token={token}", headers=PAGE),
        owner.get("/broken"),
    ]
    assert [response.status_code for response in responses] == [403, 200, 403, 303, 500]
    for response in responses:
        assert response.headers["X-Frame-Options"] == "DENY"
        assert response.headers["Content-Security-Policy"] == "frame-ancestors 'none'"
        assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_apps_that_start_together_agree_on_the_token(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(owner_token, [tmp_path / "new"] * 8)) == {(tmp_path / "new" / "token").read_text()}


@posix
@pytest.mark.parametrize(("content", "mode"), [(b"", 0o600), (b"\xff" * 48, 0o600), (b"a" * 48, 0o644)])
def test_a_damaged_or_exposed_token_is_replaced_by_a_private_one(tmp_path, content, mode):
    path = tmp_path / "token"
    path.write_bytes(content)
    path.chmod(mode)
    assert owner_token(tmp_path).encode() == path.read_bytes() != content
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_folder_that_cannot_hold_the_token_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot keep the app's token in"):
        owner_token(tmp_path / "file")
