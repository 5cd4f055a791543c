"""A heat map, and its picture."""

import io
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

LONGER_SIDE = 448  # pixels: twice what most encoders see, so nothing that they saw is lost
_OPACITY = 0.75  # at the hottest place; the photo still shows through


class Source(Enum):
    """How a map was made, as its caption says it."""

    GRADIENT = "It follows the gradient of the winning margin back into the encoder."
    OCCLUSION = "It shows how far the winning margin falls while each part is covered."
    PATCHES = "Yellow is what is least like the usual patches, within this image. The class is told from there."


@dataclass(frozen=True, eq=False)
class HeatMap:
    id: str
    image: Image.Image = field(repr=False)
    evidence: np.ndarray = field(repr=False)  # [height, width], over the whole image; positive speaks for `subject`
    subject: str
    """What the evidence is for: the predicted class."""
    source: Source

    @property
    def caption(self) -> str:
        """How to read it."""
        if self.source is Source.PATCHES:
            return self.source.value
        if self.evidence.max() <= 0:
            return f"No one part of the image speaks for {self.subject}. {self.source.value}"
        return f"Yellow speaks most for {self.subject}, within this image. {self.source.value}"

    def png(self, description: str = "") -> bytes:
        """The image in grey, under the positive evidence in colour. The file's own text is `description`."""
        photo = ImageOps.contain(self.image, (LONGER_SIDE, LONGER_SIDE)).convert("L").convert("RGB")
        positive = self.evidence.clip(0)
        levels = 255 * positive / (positive.max() or 1)
        heat = Image.fromarray(levels.astype(np.uint8)).resize(photo.size, Image.Resampling.BICUBIC)
        colours = ImageOps.colorize(heat, black="navy", mid="crimson", white="yellow")
        picture = Image.composite(colours, photo, heat.point(lambda level: _OPACITY * 255 * (level / 255) ** 0.5))
        text, file = PngInfo(), io.BytesIO()
        text.add_itxt("Description", description or self.caption)
        picture.save(file, "PNG", pnginfo=text)
        return file.getvalue()
