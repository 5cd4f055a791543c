"""Files from the Hugging Face hub. A cached one is used without touching the network."""

import errno
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors

from fsl_core.base.errors import Offline, UserError
from fsl_core.base.notices import Remedy
from fsl_core.base.schema import Json
from fsl_core.base.settings import UNWRITABLE

ALIASES = {
    "resnet18": "timm:resnet18.a1_in1k",
    "resnet50": "timm:resnet50.a1_in1k",
    "dinov2-small": "hf:facebook/dinov2-small",
    "dinov2-base": "hf:facebook/dinov2-base",
    "siglip2": "hf:google/siglip2-base-patch16-224",
}
TEXT_ENCODER = "siglip2"
"""The named encoder that has a text side."""
TEXT_ENCODER_GB = 1.5
"""The size of its download."""
_PAUSES = (1, 3)  # seconds before each further try
_RETRY_SECONDS = 15  # seconds after which the hub's client has tried often enough itself
_TOO_MANY_REQUESTS = 429
_USE_PIXELS = Remedy("Use raw pixels, which need no download", {"encoder": "pixels"})


class NoSuchFile(UserError):
    """The hub has the model, but not the requested file."""


class _TransientFault(Offline):
    """A download failed in a way that is worth a retry."""


def canonical_name(long_name: str) -> str:
    """The short name of `timm:NAME.TAG` or `hf:OWNER/NAME` if it has one. The hub ignores letter case."""
    long_name = long_name.lower()
    return next((alias for alias, target in ALIASES.items() if target == long_name), long_name)


def fetch(repository: str, file: str) -> Path:
    """A file of a hub model, downloaded unless it is cached."""
    start = time.monotonic()
    for pause in _PAUSES:
        try:
            return _fetch_once(repository, file)
        except _TransientFault:
            if time.monotonic() - start > _RETRY_SECONDS:
                raise
        time.sleep(pause)
    return _fetch_once(repository, file)


def fetch_json(repository: str, file: str) -> Json:
    """Fetch a JSON file of a hub model, and parse it."""
    return dict(json.loads(fetch(repository, file).read_bytes()))


def is_cached(repository: str, file: str) -> bool:
    """Whether the file is in the hub's local cache."""
    return isinstance(huggingface_hub.try_to_load_from_cache(repository, file), str)


def is_downloaded(alias: str) -> bool:
    """Whether a named encoder's weights are in the hub's local cache."""
    library, _, model = ALIASES[alias].partition(":")
    return is_cached(f"timm/{model}" if library == "timm" else model, "model.safetensors")


@contextmanager
def no_substitute() -> Iterator[None]:
    """Around work that only its own encoder can do, such as a saved model's: a failed download advises no other."""
    try:
        yield
    except UserError as error:
        if _USE_PIXELS not in error.notice.remedies:
            raise
        raise type(error)(error.notice.text) from error


def _fetch_once(repository: str, file: str) -> Path:
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:  # the HTTP client, the Xet client and a full disk each raise types of their own
        raise _explained(error, repository, file) from error


def _explained(error: Exception, repository: str, file: str) -> UserError:
    # A refusal may arrive as the cause of a LocalEntryNotFoundError.
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    status = getattr(response, "status_code", 0)
    is_for_words = f"hf:{repository}" == ALIASES[TEXT_ENCODER]
    remedies = () if is_for_words else (_USE_PIXELS,)
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return NoSuchFile(f"{repository} has no {file}. An encoder is an image model with safetensors weights.")
    if status == _TOO_MANY_REQUESTS:
        return _TransientFault(
            f"The Hugging Face hub is limiting requests (429), so {repository} was not downloaded. Try again in a few "
            "minutes, or log in with 'hf auth login'.",
            *remedies,
        )
    if status >= 500:
        return _TransientFault(
            f"The Hugging Face hub is unavailable at the moment ({status}), so {repository} was not downloaded. Try "
            "again later.",
            *remedies,
        )
    if status or isinstance(error, errors.HFValidationError):
        return UserError(
            f"The Hugging Face hub did not give {file} of {repository}. Check the name, and that the model is "
            "public (or log in with 'hf auth login').",
            *remedies,
        )
    if isinstance(error, errors.LocalEntryNotFoundError):
        return Offline(
            f"The weights of {repository} are not cached, and the Hugging Face hub cannot be reached. Connect to the "
            f"network once, or copy the folder models--{repository.replace('/', '--')} from another machine's Hugging "
            f"Face cache into {constants.HF_HUB_CACHE}.",
            *remedies,
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, *UNWRITABLE):
        return UserError(
            f"{repository} cannot be saved in {constants.HF_HUB_CACHE} ({error.strerror}). Set the environment "
            "variable HF_HUB_CACHE to a folder that you can write in, on a disk with room."
        )
    return _TransientFault(f"The download of {repository} broke off ({error}). Try again.", *remedies)
