"""Start the server."""

import threading
from importlib import import_module
from typing import Any

import streamlit as st

from fsl_app.launch import LAUNCH
from fsl_app.routes import ROUTES

_CONFIG = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,  # `synced` gives a widget both a default and a state
    "runner.fastReruns": False,  # a new run would read the labels while the last one's click is still writing them
    "runner.magicEnabled": False,
    "runner.postScriptGC": False,  # with torch loaded, a full collection after each poll starves the UMAP thread
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 2000,
    "server.showEmailPrompt": False,
    "theme.baseFontSize": 15,
    "theme.light.primaryColor": "#0072B2",
    "theme.dark.primaryColor": "#2F8FCB",
}


def _main() -> None:
    from fsl_app.shell import main

    main()


def _show_error(error: Exception) -> bool:
    from fsl_app.shell import show_error

    return show_error(error)


def serve(
    origin: dict[str, Any] | None,
    encoder: str | None,
    device: str,
    seed: int,
    *,
    host: str,
    port: int | None,
    browser: bool,
) -> None:
    LAUNCH.origin, LAUNCH.encoder, LAUNCH.device, LAUNCH.seed = origin, encoder, device, seed
    config = (
        _CONFIG | {"server.address": host, "server.headless": not browser} | ({"server.port": port} if port else {})
    )
    if host == "127.0.0.1":  # refuses a web page that points a name of its own at this machine
        config["server.allowedHosts"] = ["127.0.0.1", "localhost"]
    # torch loads while the browser starts.
    threading.Thread(target=import_module, args=["fsl_core.embeddings.embed"], daemon=True).start()
    st.App(_main, routes=ROUTES, on_script_error=_show_error).run(config=config)
