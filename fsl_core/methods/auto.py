"""The kernel ensemble on the support's vectors alone.

Its views and constants were chosen on validation classes; docs/methods.md says which.
"""

from dataclasses import dataclass, replace

from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Checkpoint
from fsl_core.methods.ensemble import KernelEnsemble
from fsl_core.methods.featurizer import POWER, Featurizer
from fsl_core.methods.method import Fitted, Method
from fsl_core.methods.regressions import Hyperparameters
from fsl_core.methods.views import Block, Kind, View

_NORMALISED, _RAW = ((Block(Kind.POOLED), 1.0),), ((Block(Kind.RAW), 1.0),)
_LOG_PRIORS = {
    View(_NORMALISED, linear=True): 0.0,
    View(_NORMALISED, linear=False): 0.0,
    View(_RAW, linear=False): -3.0,  # raw features win only where a vector's length carries the class
}


@dataclass(frozen=True)
class Auto(KernelEnsemble):
    name = "auto"
    title = "Auto"
    summary = "Blends linear and curved fits, with and without normalising, by how well each predicts left-out support."
    hyperparameters = Hyperparameters(penalties=(0.01, 0.03, 0.1, 0.3), most_weighed=2000)

    def bind(self, embeddings: Embeddings, checkpoint: Checkpoint | None) -> Method:
        return replace(self, featurizer=Featurizer.plain(embeddings.vectors.shape[1], POWER))

    def log_priors(self, blocks: set[Block]) -> dict[View, float]:
        return _LOG_PRIORS

    def settled(self, fitted: Fitted) -> Method:
        return replace(self, weights=fitted.saved_state()["weights"])
