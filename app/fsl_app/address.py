"""A tab's address names its session, so that a refresh or a restart brings it back.

page.js writes the address, because every write to `st.query_params` adds a step to the browser's history.
"""

import secrets

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from streamlit.runtime import Runtime

_SERVER = secrets.token_hex(8)


def connection_url(connection: str) -> str:
    """Where a tab asks whether it is still served by this process, and by the same Streamlit session."""
    return f"/fewshot/connections/{_SERVER}/{connection}"


async def _connection(request: Request) -> Response:
    answer = {
        "restarted": request.path_params["server"] != _SERVER,
        "known": Runtime.instance().is_active_session(request.path_params["connection"]),
    }
    return JSONResponse(answer, headers={"Cache-Control": "no-store"})


CONNECTION_ROUTE = Route("/fewshot/connections/{server}/{connection}", _connection)
