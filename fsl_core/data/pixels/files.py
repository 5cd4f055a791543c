"""Image files as items."""

from dataclasses import dataclass

from PIL import Image

from fsl_core.base.storage import content_digest
from fsl_core.data.items import ChangedImage
from fsl_core.data.pixels.images import check, decode
from fsl_core.data.reading import PixelReading
from fsl_core.data.sources.source import Source


@dataclass(frozen=True)
class FilePixels:
    """Each item is a whole image file."""

    source: Source

    def read(self, id_: str, content: str, at_least: int | None, reading: PixelReading) -> Image.Image:
        """The decoded file. Raises ChangedImage rather than let new pixels pass under an old digest."""
        file = self.source.read(id_)
        if (now := content_digest(file)) != content:
            raise ChangedImage(now, check(file) is not None)
        return decode(file, at_least, reading)
