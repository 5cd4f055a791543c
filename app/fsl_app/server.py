"""Start the server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st

from fsl_app.background import warm_up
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


def create_app(launch: Launch) -> st.App:
    """The pages are imported by the first visit, so that the server is up before torch is."""

    def main() -> None:
        from fsl_app import shell

        shell.main(launch)

    def show_error(error: Exception) -> bool:
        from fsl_app import shell

        return shell.show_error(error)

    @asynccontextmanager
    async def lifespan(app: st.App) -> AsyncIterator[None]:
        warm_up(launch.settings)
        yield

    return st.App(main, routes=ROUTES, on_script_error=show_error, lifespan=lifespan)


def serve(launch: Launch, *, host: str, port: int | None, browser: bool) -> None:
    """Run until the process is ended."""
    config: dict[str, object] = {**_CONFIG, "server.address": host, "server.headless": not browser}
    if port:
        config["server.port"] = port
    if host == "127.0.0.1":  # refuses a web page that points a name of its own at this machine
        config["server.allowedHosts"] = ["127.0.0.1", "localhost"]
    create_app(launch).run(config=config)
