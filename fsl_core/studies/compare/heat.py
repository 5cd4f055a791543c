"""The heat map of a prediction in an episode, or of one from the other labelled images."""

import numpy as np

from fsl_core.base.errors import Unavailable
from fsl_core.classifier.calibration import Calibration
from fsl_core.classifier.heat.evidence import Decision
from fsl_core.classifier.heat.heat_map import HeatMap, check_images, decision_heat
from fsl_core.classifier.predictor import Predictor
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.specs.episode import Episode
from fsl_core.studies.compare.single import EpisodeRun, run_episode
from fsl_core.validation.sample import capped_rows, rows_by_class

LEFT_OUT_METHOD = "auto"
_MOST_SHOTS = 20  # of each class, for a prediction from the labels; more would barely change it
_MOST_SUPPORT = 1000  # keeps that prediction within a second or two


def query_heat(run: EpisodeRun, method: str, query: int) -> HeatMap:
    """The heat map of one method's answer. `query` is a position among the episode's queries."""
    check_images(run.embeddings.dataset)
    answer, rows = run.answers[method], run.batch.queries[0]
    way = int(answer.predictions[query])
    if not answer.method.transductive:  # no other query bears on this one
        rows, query = rows[[query]], 0
    predictor = Predictor(answer.method, answer.fitted, Calibration(answer.method.sharpness))
    return decision_heat(Decision(predictor, run.embeddings.take(rows), query, way), run.episode.classes[way])


def left_out_heat(embeddings: Embeddings, column: str | None, id_: str) -> HeatMap:
    """The heat map of what a sample of the other labelled images says of this one."""
    dataset = embeddings.dataset
    check_images(dataset)
    names, codes = dataset.codes(column) if column else ((), np.full(len(dataset), -1))
    others = rows_by_class(np.where(dataset.ids == id_, -1, codes), len(names))
    most = min(_MOST_SUPPORT, _MOST_SHOTS * len(names))
    rows = capped_rows(others, max(most, len(names)), np.random.default_rng(0), least_each=1)
    support = {dataset.ids[row]: names[codes[row]] for row in rows}
    if len(set(support.values())) < 2:
        raise Unavailable("A heat map explains a prediction, which needs two classes. Label some other images first.")
    episode = Episode().adding("support", support).adding("query", {id_: ""})
    return query_heat(run_episode(embeddings, episode, [LEFT_OUT_METHOD]), LEFT_OUT_METHOD, 0)
