"""How many of the machine's processors to count on."""

from functools import cache

_MOST_DECODERS = 16  # enough to feed a GPU


@cache
def cores() -> int:
    """The number of cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def decoders() -> int:
    """The number of threads that decode images."""
    return min(cores(), _MOST_DECODERS)
