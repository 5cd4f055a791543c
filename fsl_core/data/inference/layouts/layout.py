"""What a layout reader returns, and the look-ups that the readers share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from fsl_core.base.notices import Notice
from fsl_core.data.pixels.images import is_image
from fsl_core.data.sources.source import Source
from fsl_core.data.text import decode_text
from fsl_core.specs.data import Labels


@dataclass(frozen=True)
class Layout:
    """Which files of a source are the images, with their classes. The fields are as in Dataset."""

    name: str
    source: Source
    ids: list[str]
    labels: Labels
    notices: tuple[Notice, ...] = ()
    masks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def with_notices(self, *notices: Notice) -> "Layout":
        """A copy with these notices after its others."""
        return replace(self, notices=(*self.notices, *notices))


def text_of(source: Source, id_: str) -> str:
    """The text of a published data set's annotation file."""
    return decode_text(id_, source.read(id_))


def images_in(source: Source, prefix: str = "") -> list[str]:
    """The ids of the images that begin with `prefix`, in order."""
    return sorted(id_ for id_ in source.stamps if id_.startswith(prefix) and is_image(id_))


def folder_with(source: Source, *names: str) -> str | None:
    """The id prefix of a folder that holds all these files."""
    prefixes = (id_.removesuffix(names[0]) for id_ in source.stamps if id_.endswith(names[0]))
    prefixes = (prefix for prefix in prefixes if prefix[-1:] in ("", "/"))
    return next((prefix for prefix in prefixes if all(prefix + name in source.stamps for name in names)), None)
