"""The URLs that the browser fetches beside Streamlit's: thumbnails, point arrays and the state of its connection.

The browser fetches only what it shows, and caches it. Every URL holds a token that only a page of the app was given.
"""

import hashlib
import secrets
import threading

import numpy as np
from cachetools import LRUCache
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from streamlit.runtime import Runtime

from fsl_core.base.errors import UserError
from fsl_core.data.annotations.regions import regions_of
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage
from fsl_core.data.pixels.images import jpeg

_SECRET = secrets.token_bytes(16)
_DATASETS: LRUCache[str, Dataset] = LRUCache(16)
_ARRAYS: LRUCache[str, bytes] = LRUCache(128)
_LOCK = threading.Lock()
_CACHE_HEADERS = {"Cache-Control": "private, max-age=86400, immutable"}
_SIZES = {"small": 192, "large": 2048}
_OUTLINED_SIZE = 1280
_SERVER = secrets.token_hex(8)


def _token(content: bytes) -> str:
    return hashlib.blake2b(content, key=_SECRET, digest_size=12).hexdigest()


def images_url(dataset: Dataset) -> str:
    """The base URL of the data's images. Add /ROW/small, /ROW/large, /ROW/id or, for a box, /ROW/outlined."""
    token = _token(dataset.items.identity.encode())
    with _LOCK:
        _DATASETS[token] = dataset
    return f"/fewshot/images/{token}"


def array_url(array: np.ndarray) -> str:
    """A URL that serves the array's bytes."""
    token = _token(content := array.tobytes())
    with _LOCK:
        _ARRAYS[token] = content
    return f"/fewshot/arrays/{token}"


def _image(request: Request) -> Response:
    row, what = request.path_params["row"], request.path_params["what"]
    with _LOCK:
        dataset = _DATASETS.get(request.path_params["token"])
    if dataset is None or row >= len(dataset):
        raise HTTPException(404)
    if what == "id":
        return JSONResponse(dataset.ids[row], headers=_CACHE_HEADERS)
    try:
        if what == "outlined" and (boxes := regions_of(dataset)):
            image = boxes.outlined(dataset.ids[row], _OUTLINED_SIZE, dataset.images.reading)
        else:
            image = dataset.images.thumbnail(row, _SIZES[what])
        return Response(jpeg(image), media_type="image/jpeg", headers=_CACHE_HEADERS)
    except (KeyError, OSError, BadImage, UserError) as error:
        raise HTTPException(404) from error


def _array(request: Request) -> Response:
    with _LOCK:
        content = _ARRAYS.get(request.path_params["token"])
    if content is None:
        raise HTTPException(404)
    return Response(content, media_type="application/octet-stream", headers=_CACHE_HEADERS)


def connection_url(connection: str) -> str:
    """Where a tab asks whether it is still served by this process, and by the same Streamlit session.

    A tab's address names its session, so that a refresh or a restart brings it back. page.js writes the address,
    because every write to `st.query_params` adds a step to the browser's history.
    """
    return f"/fewshot/connections/{_SERVER}/{connection}"


async def _connection(request: Request) -> Response:
    answer = {
        "restarted": request.path_params["server"] != _SERVER,
        "known": Runtime.instance().is_active_session(request.path_params["connection"]),
    }
    return JSONResponse(answer, headers={"Cache-Control": "no-store"})


ROUTES = [
    Route("/fewshot/images/{token}/{row:int}/{what}", _image),
    Route("/fewshot/arrays/{token}", _array),
    Route("/fewshot/connections/{server}/{connection}", _connection),
]
