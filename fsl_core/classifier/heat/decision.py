"""One prediction as a function of its image's features, so that it can be asked again with others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fsl_core.classifier.defects import log_odds
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.methods.live import live_pool
from fsl_core.methods.method import Fitted, Method
from fsl_core.methods.pool import Queries


@dataclass(frozen=True, eq=False)
class Decision:
    """That `fitted` gave the class `way` to `row` of `queries`."""

    method: Method
    fitted: Fitted
    queries: Embeddings
    """The one image, or for a transductive method all that were answered with it."""
    row: int
    way: int
    sharpness: float
    """The factor on the method's scores that gives logits."""

    @classmethod
    def among(
        cls, method: Method, fitted: Fitted, queries: Embeddings, row: int, way: int, sharpness: float
    ) -> "Decision":
        """Keeps only the queries that bear on this one."""
        if method.transductive:
            return cls(method, fitted, queries, row, way, sharpness)
        return cls(method, fitted, queries.take(np.array([row])), 0, way, sharpness)

    def pixels(self) -> list[Tensor]:
        """The image as each encoder sees it, 0–255 [1, size, size, 3]."""
        steps = [encoding.encoder.preprocessing for encoding in self.queries.encodings]
        images = self.queries.dataset.images
        return [torch.tensor(step.resize(images.image(self.row, step.least_decoded)))[None] for step in steps]

    def margin(self, passes: Sequence[Activations]) -> Tensor:
        """The log-odds of the class against all others, if each encoder's pass over the image had given these."""
        pool = live_pool(self.queries, self.row, passes)
        distances = self.fitted.distances(Queries.all_of(pool))[0, self.row]
        return log_odds(self.sharpness * self.method.scores(distances), self.way)
