"""The heat map of a prediction: an episode's, a saved model's, or one from the other labelled images."""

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
from fsl_core.methods.blend import Blended
from fsl_core.methods.pool import Pool
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.single import EpisodeRun, run_episode
from fsl_core.validation.sample import rows_by_class

LEFT_OUT_METHOD = "auto"
_MOST_SHOTS = 20  # of each class, for a prediction from the labels; more would barely change it
_MOST_SUPPORT = 1000  # keeps that prediction within a second or two
_PatchHeat = Callable[[Embeddings, int], Tensor | None]


def check_images(dataset: Dataset) -> None:
    """Raises Unavailable where there can be no heat map."""
    if not dataset.has_images:
        raise Unavailable(f"{dataset.name} holds stored vectors, and a heat map needs images. Open the images instead.")


def query_heat(run: EpisodeRun, method: str, query: int) -> HeatMap:
    """For the answer of one of the run's methods. `query` is a position among the episode's queries."""
    check_images(run.embeddings.dataset)
    answer, queries = run.answers[method], run.embeddings.take(run.batch.queries[0])
    way = int(answer.predictions[query])
    decision = Decision.among(answer.method, answer.fitted, queries, query, way, answer.method.sharpness)
    return _heat_map(decision, run.episode.classes[way])


def model_heat(model: Model, embeddings: Embeddings, row: int) -> HeatMap:
    """For its defect score, or else for the class that it finds likeliest. `embeddings` come from `model.embed`."""
    check_images(embeddings.dataset)
    image = embeddings.take(np.array([row]))
    pool = Pool.of(image)
    predictor = model.predictor(pool.vectors.device)
    way = int(predictor.distances(pool).argmin())
    decision = Decision(predictor.method, predictor.fitted, image, 0, way, predictor.calibration.sharpness)
    if model.info.defects and isinstance(predictor.fitted, Blended):
        return _heat_map(decision, model.classes[way], predictor.fitted.unusual_patches)
    return _heat_map(decision, model.classes[way])


def left_out_heat(embeddings: Embeddings, column: str | None, id_: str) -> HeatMap:
    """For what a sample of the other labelled images says of this one."""
    dataset = embeddings.dataset
    check_images(dataset)
    names, codes = dataset.codes(column) if column else ((), np.full(len(dataset), -1))
    others = np.where(dataset.ids == id_, -1, codes)
    shots = int(np.clip(_MOST_SUPPORT // max(len(names), 1), 1, _MOST_SHOTS))
    generator = np.random.default_rng(0)
    support = {
        dataset.ids[row]: name
        for name, rows in zip(names, rows_by_class(others, len(names)), strict=True)
        for row in generator.permutation(rows)[:shots]
    }
    if len(set(support.values())) < 2:
        raise Unavailable("A heat map explains a prediction, which needs two classes. Label some other images first.")
    episode = Episode().adding("support", support).adding("query", {id_: ""})
    return query_heat(run_episode(embeddings, episode, [LEFT_OUT_METHOD]), LEFT_OUT_METHOD, 0)


def _heat_map(decision: Decision, subject: str, patch_heat: _PatchHeat | None = None) -> HeatMap:
    dataset = decision.queries.dataset
    id_ = dataset.ids[decision.row]
    try:
        image = dataset.images.image(decision.row, LONGER_SIDE)
        if (evidence := (patch_heat or decision.fitted.heat)(decision.queries, decision.row)) is not None:
            return HeatMap(id_, image, (evidence - evidence.median()).cpu().numpy(), subject, Source.PATCHES)
        with ExitStack() as turns:
            for encoding in decision.queries.encodings:
                turns.enter_context(encoding.encoder.running(encoding.compute))
            if (evidence := gradient_evidence(decision)) is not None:
                return HeatMap(id_, image, evidence.numpy(), subject, Source.GRADIENT)
            return HeatMap(id_, image, occlusion_evidence(decision).numpy(), subject, Source.OCCLUSION)
    except (BadImage, OSError) as error:
        raise UserError(f"{id_} can no longer be read ({error}). Open the data again.") from error
