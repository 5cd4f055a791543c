"""A method fitted on one support, with its calibration: what the estimator and a saved model both hold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from torch import Tensor

from fsl_core.base.errors import UserError
from fsl_core.classifier.calibration import Calibration, calibrate
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods import batching
from fsl_core.methods.binding import bind
from fsl_core.methods.method import FitContext, Fitted, Method
from fsl_core.methods.pool import Pool, Queries
from fsl_core.methods.support import Support
from fsl_core.specs.episode import check_size, padded
from fsl_core.validation.sample import rows_by_class


def support_of(pool: Pool, codes: np.ndarray) -> Support:
    """One episode whose support is every row of the pool. `codes` [row] numbers the classes from 0."""
    check_size(len(codes))
    return Support.on(pool, padded(rows_by_class(codes, codes.max() + 1))[None])


@dataclass(frozen=True, eq=False)
class Predictor:
    method: Method
    fitted: Fitted
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        method: Method,
        embeddings: Embeddings,
        codes: np.ndarray,
        groups: np.ndarray | None = None,
        classes: tuple[str, ...] = (),
        unlabelled: np.ndarray | None = None,
    ) -> "Predictor":
        """Every item is support. `codes` [item] numbers the `classes` from 0, and `groups` [item] the groups."""
        if method.transductive:
            raise UserError(
                f"{method.name} is transductive, and a classifier answers each image by itself. Choose another method."
            )
        support = support_of(Pool.of(embeddings), codes)
        method = bind(method, embeddings).within(FitContext(support.pool, codes, classes, groups, unlabelled))
        fitted = batching.fit(method, support)
        return cls(method, fitted, calibrate(method, fitted, groups))

    def distances(self, queries: Pool) -> Tensor:
        """[query, way] for every row of the pool."""
        return batching.ask(self.method, self.fitted, Queries.all_of(queries))[0]

    def logits(self, distances: Tensor) -> np.ndarray:
        """Calibrated, [query, way], from `distances`."""
        return (self.calibration.sharpness * self.method.scores(distances)).cpu().numpy()

    def probabilities(self, distances: Tensor) -> np.ndarray:
        """[query, way], from `distances`."""
        return softmax(self.logits(distances), 1)
