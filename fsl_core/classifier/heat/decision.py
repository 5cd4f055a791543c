"""One prediction as a function of its image's features, so that it can be asked again with others."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.classifier.defects import log_odds
from fsl_core.classifier.predictor import Predictor
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.backbones import Activations
from fsl_core.methods.live import live_pool


@dataclass(frozen=True, eq=False)
class Decision:
    """That `predictor` gave the class `way` to `row` of `queries`."""

    predictor: Predictor
    queries: Embeddings
    """The one image, or for a transductive method all that were answered with it."""
    row: int
    way: int

    def pixels(self) -> list[Tensor]:
        """The image as each encoder sees it, 0–255 [1, size, size, 3]."""
        steps = [encoding.encoder.preprocessing for encoding in self.queries.encodings]
        images = self.queries.dataset.images
        return [torch.tensor(step.resize(images.image(self.row, step.least_decoded)))[None] for step in steps]

    def margin(self, passes: Sequence[Activations]) -> Tensor:
        """The log-odds of the class against all others, if each encoder's pass over the image had given these."""
        outputs = self.predictor.outputs(live_pool(self.queries, self.row, passes))
        return log_odds(outputs.logits[self.row], self.way)
