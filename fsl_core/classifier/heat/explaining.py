"""The heat map of a prediction, from the best kind of evidence that its classifier and encoders give."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from torch import Tensor

from fsl_core.base.errors import Unavailable, UserError
from fsl_core.classifier.heat.decision import Decision
from fsl_core.classifier.heat.gradient import gradient_evidence
from fsl_core.classifier.heat.heat_map import LONGER_SIDE, HeatMap, Source
from fsl_core.classifier.heat.occlusion import occlusion_evidence
from fsl_core.classifier.model import Model
from fsl_core.data.dataset import Dataset
from fsl_core.data.items import BadImage
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.episodes import Pool
from fsl_core.methods.views import Kind

_PatchHeat = Callable[[Embeddings, int], Tensor | None]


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
