"""Answer only the holder of the token, and only the app's own pages, without looking any name or address up."""

import hmac
import socket
from contextlib import suppress
from html import escape
from ipaddress import IPv6Address, ip_address
from urllib.parse import quote, urlencode, urlsplit

import streamlit as st
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

EVERY_ADDRESS = (None, "", "0.0.0.0", "::")
_NO_EMBEDDING = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",  # an image on another port's page is asked for with the cookie
}
_NO_STORE = {"Cache-Control": "no-store"}
_HEALTH_CHECK = "/_stcore/health"
_READING = ("GET", "HEAD")
_COOKIE_SECONDS = 365 * 24 * 3600
_LOGIN_PAGE = """<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>Few-Shot Explorer</title><link rel="icon" href="data:,">
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 36rem; margin: 4rem auto; padding: 0 1rem">
<h1>{heading}</h1>
<p>Few-Shot Explorer opens only for the person who started it. Open the address that its terminal shows, which ends in
<code>?token=…</code>, or paste it below.</p>
<p>The token is also in the file <code>token</code> in the saved-work folder, which
<code>fewshot cache</code> shows.</p>
<form>{fields}<label>Token <input name="token" type="password" size="36" autocomplete="off" required autofocus></label>
<button>Open</button></form>
"""


def is_loopback(host: str) -> bool:
    """Whether the name or address, however it is spelt, can only mean this machine."""
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # such as 127.1
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"
    return ((address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address).is_loopback


class Guard:
    """Middleware in front of every route, the app's own and Streamlit's."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        # All ports of a host share their cookies, so each token has a cookie of its own, which does not reveal it.
        digest = hmac.digest(token.encode(), b"cookie", "sha256").hex()
        self._cookie_name, self._cookie_value = f"fewshot-{digest[:8]}", digest[32:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(raw=[*message.get("headers", ())])
                for name, value in added:
                    headers.append(name, value)
                message["headers"] = headers.raw
            await send(message)

        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        token = _take_token(request)
        has_token = _equal(token, self._token)
        added = [*_NO_EMBEDDING.items()]
        if has_token:
            added.append(("Set-Cookie", self._cookie(request)))
        answer = self._answer(request, token, has_token)
        if answer and scope["type"] == "websocket":
            return await WebSocketClose()(scope, receive, send)
        await (answer or self._app)(scope, receive, send_guarded)

    def _answer(self, request: HTTPConnection, token: str, has_token: bool) -> Response | None:
        """The guard's own response, or None where the request goes on to the app."""
        scope = request.scope
        if not (_host_allowed(scope) and _origin_allowed(request)):
            return PlainTextResponse("Open the app at the address that its terminal shows.", 403)
        if scope["path"] == _HEALTH_CHECK and scope.get("method") in _READING:
            return None
        if not (has_token or _equal(request.cookies.get(self._cookie_name, ""), self._cookie_value)):
            return _login_page(request, wrong_token=bool(token))
        if token and scope.get("method") == "GET" and "text/html" in request.headers.get("accept", ""):
            path = quote(scope["path"].lstrip("/"))  # two slashes would name another host
            query = scope["query_string"].decode()
            return RedirectResponse(f"/{path}?{query}".removesuffix("?"), 303, _NO_STORE)  # out of the address bar
        return None

    def _cookie(self, request: HTTPConnection) -> str:
        """The Set-Cookie header. A Strict cookie would be withheld after the redirect file, and after any link."""
        response = Response()
        secure = _scheme(request) == "https"
        response.set_cookie(
            self._cookie_name, self._cookie_value, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax"
        )
        return response.headers["Set-Cookie"]


def server_error(request: HTTPConnection, error: Exception) -> Response:
    """The response to an unhandled error, which Starlette sends from outside all middleware."""
    return PlainTextResponse("Internal Server Error", 500, _NO_EMBEDDING)


def _take_token(request: HTTPConnection) -> str:
    """Remove the token from the request's query, so that neither the app nor a log sees it, and return it."""
    query = request.query_params
    request.scope["query_string"] = urlencode([pair for pair in query.multi_items() if pair[0] != "token"]).encode()
    return query.get("token", "").rpartition("token=")[2].strip()  # a whole address may have been pasted


def _equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _login_page(request: HTTPConnection, wrong_token: bool) -> Response:
    """Say where the token is. The form leads back to the page and the session that were asked for."""
    session = request.query_params.get("session")
    fields = f'<input type="hidden" name="session" value="{escape(session)}">' if session else ""
    heading = "That is not this app's token" if wrong_token else "This app needs its token"
    return HTMLResponse(_LOGIN_PAGE.format(heading=heading, fields=fields), 403, _NO_STORE)


def _host_allowed(scope: Scope) -> bool:
    """Check the Host header against DNS rebinding: a server on a loopback address takes only its own names."""
    listening, (reached, _) = st.get_option("server.address"), scope["server"]
    if listening in EVERY_ADDRESS or not is_loopback(reached):
        return True
    name = _hostname(f"//{Headers(scope=scope).get('host', '')}")
    return is_loopback(name) or name == listening.lower()


def _origin_allowed(request: HTTPConnection) -> bool:
    """Require the app's own scheme, host and port, or a listed proxy's. Only a request that reads may name none.

    Streamlit's own check lets every port of localhost in, and asks a web site for the machine's address.
    """
    origin = request.headers.get("origin")
    if origin is None:
        return request.scope.get("method") in _READING
    proxies = [allowed.lower().removesuffix("/") for allowed in st.get_option("server.corsAllowedOrigins")]
    return origin in (f"{_scheme(request)}://{request.headers.get('host')}", *proxies)


def _scheme(request: HTTPConnection) -> str:
    return "https" if request.scope["scheme"] in ("https", "wss") else "http"


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
