"""The heat map of a prediction, from the best kind of evidence that its classifier and encoders give."""

import io
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from fsl_core.base.errors import Unavailable, UserError
from fsl_core.classifier.heat.evidence import Decision, gradient_evidence, occlusion_evidence
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Pool
from fsl_core.methods.views import Kind

LONGER_SIDE = 448  # pixels: twice what most encoders see, so nothing that they saw is lost
_OPACITY = 0.75  # at the hottest place; the photo still shows through
_PatchHeat = Callable[[Embeddings, int], Tensor | None]


class Source(Enum):
    """How a map was made, as its caption says it."""

    GRADIENT = "It follows the gradient of the winning margin back into the encoder."
    OCCLUSION = "It shows how far the winning margin falls while each part is covered."
    PATCHES = "Yellow marks the most unusual parts of this image (anomaly map), which decide its class."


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


def check_images(dataset: Dataset) -> None:
    """Raise Unavailable where there can be no heat map."""
    if not dataset.has_images:
        raise Unavailable(f"{dataset.name} holds stored vectors, and a heat map needs images. Open the images instead.")


def model_heat(model: Model, embeddings: Embeddings, row: int) -> HeatMap:
    """The heat map of the defect score, or else of the likeliest class. `embeddings` come from `model.embed`."""
    check_images(embeddings.dataset)
    image = embeddings.take(np.array([row]))
    pool = Pool.of(image)
    predictor = model.predictor(pool.vectors.device)
    way = int(predictor.outputs(pool).distances.argmin())
    on_spots = sum(weight for view, weight in predictor.fitted.view_weights() if Kind.SPOTS in view.kinds)
    patch_heat = predictor.normality.heat if predictor.normality and (model.info.defects or on_spots > 0.5) else None
    return decision_heat(Decision(predictor, image, 0, way), model.classes[way], patch_heat)


def decision_heat(decision: Decision, subject: str, patch_heat: _PatchHeat | None = None) -> HeatMap:
    """The heat map from unusual patches if there are any, or else from the gradient, or else from occlusion."""
    dataset = decision.queries.dataset
    id_, patch_heat = dataset.ids[decision.row], patch_heat or decision.predictor.fitted.heat
    try:
        image = dataset.images.image(decision.row, LONGER_SIDE)
        if (evidence := patch_heat(decision.queries, decision.row)) is not None:
            return HeatMap(id_, image, (evidence - evidence.median()).cpu().numpy(), subject, Source.PATCHES)
        with ExitStack() as turns:
            for encoding in decision.queries.encodings:
                turns.enter_context(encoding.encoder.running(encoding.compute))
            if (evidence := gradient_evidence(decision)) is not None:
                return HeatMap(id_, image, evidence.numpy(), subject, Source.GRADIENT)
            return HeatMap(id_, image, occlusion_evidence(decision).numpy(), subject, Source.OCCLUSION)
    except (BadImage, OSError) as error:
        raise UserError(f"{id_} can no longer be read ({error}). Open the data again.") from error
