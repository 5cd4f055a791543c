"""Start the server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from fsl_app.background import warm_up
from fsl_app.guard import EVERY_ADDRESS, Guard, server_error
from fsl_app.launch import Launch
from fsl_app.login import open_browser, owner_token
from fsl_app.routes import ROUTES

_CONFIG = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,  # `synced` gives a widget both a default and a state
    "logger.hideWelcomeMessage": True,  # its address lacks the token, and it asks a web site for the machine's own
    "runner.fastReruns": False,  # a new run would read the labels while the last one's click is still writing them
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # with torch loaded, a full collection after each poll starves other threads
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 2000,
    "server.showEmailPrompt": False,
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#0072B2",
    "theme.dark.primaryColor": "#2F8FCB",
}


def app_arguments(launch: Launch) -> dict[str, Any]:
    """The arguments of `st.App`. Each page is imported on its first visit, so the server is up early."""
    token = owner_token(launch.settings.work_dir)

    def main() -> None:
        from fsl_app import shell

        try:
            shell.main(launch)
        finally:
            warm_up(launch.settings)

    def show_error(error: Exception) -> bool:
        from fsl_app import shell

        return shell.show_error(error)

    @asynccontextmanager
    async def lifespan(app: st.App) -> AsyncIterator[None]:
        address = f"{_origin()}/?token={token}"
        print(f"\nOpen this address. Whoever has it can use the app as you.\n\n  {address}\n", flush=True)
        redirect_file = launch.settings.work_dir / f"open-{st.get_option('server.port')}.html"
        if not st.get_option("server.headless"):  # Streamlit opens no browser for an `st.App`
            open_browser(address, redirect_file)
        yield
        redirect_file.unlink(missing_ok=True)

    return {
        "script_path": main,
        "routes": ROUTES,
        "middleware": [Middleware(Guard, token)],
        "exception_handlers": {500: server_error},
        "on_script_error": show_error,
        "lifespan": lifespan,
    }


def _origin() -> str:
    """Where this machine reaches the server. `localhost` could lead to another user's server on ::1."""
    host = st.get_option("server.address")
    if host in (*EVERY_ADDRESS, "localhost"):
        host = "127.0.0.1"
    if ":" in host:
        host = f"[{host}]"
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    return f"{scheme}://{host}:{st.get_option('server.port')}"


def serve(launch: Launch, *, host: str, port: int | None, browser: bool) -> None:
    """Run the server until the process is ended."""
    config: dict[str, object] = {**_CONFIG, "server.address": host}
    if not browser:  # otherwise Streamlit decides, by whether there is a display
        config["server.headless"] = True
    if port:
        config["server.port"] = port
    st.App(**app_arguments(launch)).run(config=config)
