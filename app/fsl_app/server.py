"""Start the server."""

import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from fsl_app.background import warm_up
from fsl_app.guard import EVERY_ADDRESS, Guard
from fsl_app.launch import Launch
from fsl_app.routes import ROUTES

_CONFIG = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,  # `synced` gives a widget both a default and a state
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
    """The arguments of `st.App`. The first visit imports the pages, so that the server is up before torch is."""

    def main() -> None:
        from fsl_app import shell

        shell.main(launch)

    def show_error(error: Exception) -> bool:
        from fsl_app import shell

        return shell.show_error(error)

    @asynccontextmanager
    async def lifespan(app: st.App) -> AsyncIterator[None]:
        warm_up(launch.settings)
        if not st.get_option("server.headless"):  # Streamlit opens no browser for an `st.App`
            url = f"http://{st.get_option('browser.serverAddress')}:{st.get_option('server.port')}"
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        yield

    return {
        "script_path": main,
        "routes": ROUTES,
        "middleware": [Middleware(Guard)],
        "on_script_error": show_error,
        "lifespan": lifespan,
    }


def serve(launch: Launch, *, host: str, port: int | None, browser: bool) -> None:
    """Run the server until the process is ended."""
    # Without an address to show, Streamlit asks a web site for the machine's own.
    shown = "localhost" if host in EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    config: dict[str, object] = {**_CONFIG, "server.address": host, "browser.serverAddress": shown}
    if not browser:  # otherwise Streamlit decides, by whether there is a display
        config["server.headless"] = True
    if port:
        config["server.port"] = port
    st.App(**app_arguments(launch)).run(config=config)
