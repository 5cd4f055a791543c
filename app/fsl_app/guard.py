"""Refuse what other web sites make a browser ask of this server, without looking any name or address up."""

import socket
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

EVERY_ADDRESS = (None, "", "0.0.0.0", "::")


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

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] != "lifespan" and not (_host_allowed(scope) and _origin_allowed(Headers(scope=scope))):
            refusal = PlainTextResponse("Open the app at the address that its terminal shows.", 403)
            answer = refusal if scope["type"] == "http" else WebSocketClose()
        await answer(scope, receive, send)


def _host_allowed(scope: Scope) -> bool:
    """Check the Host header against DNS rebinding: a server on a loopback address takes only its own names."""
    listening, (reached, _) = st.get_option("server.address"), scope["server"]
    if listening in EVERY_ADDRESS or not is_loopback(reached):
        return True
    name = _hostname(f"//{Headers(scope=scope).get('host', '')}")
    return is_loopback(name) or name == listening.lower()


def _origin_allowed(headers: Headers) -> bool:
    """Check the Origin header here, since Streamlit's own check asks a web site for the machine's address."""
    origin = headers.get("origin")
    if origin is None or origin.partition("://")[2] == headers.get("host") or not st.get_option("server.enableCORS"):
        return True
    proxies = [_hostname(allowed) for allowed in st.get_option("server.corsAllowedOrigins")]
    return _hostname(origin) in ("localhost", "127.0.0.1", *filter(None, proxies))


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
