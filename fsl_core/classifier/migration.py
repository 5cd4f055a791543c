"""Bring the tensors of a classifier that was saved in versions 1 to 3 of the model format to today's.

Those files left some of what their answers depend on to the code. The values here are what that code held, and
never change.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from fsl_core.classifier.predictor import NORMALITY, stored_support
from fsl_core.encoders.networks.tensor_files import prefixed, with_prefix
from fsl_core.methods.blend import mixed_views
from fsl_core.methods.ensemble import FittedEnsemble, support_blocks
from fsl_core.methods.featurizer import Columns, Featurizer
from fsl_core.methods.regressions import Hyperparameters, Objects, Regressions
from fsl_core.methods.views import Block, Kernel, Kind, View

_POWER, _PULL, _LEAD, _BANDWIDTH, _INTERCEPT = 0.7, 0.45, 0.85, 2.0, 1e3
_FSN_DIM = 8
_POOLING = (0.01, 2.0, 0.5, 2.0)
_AUTO = Hyperparameters((0.01, 0.03, 0.1, 0.3), 1.0, 0.0, 0.0, _BANDWIDTH, _INTERCEPT)
_AUTO_VIEWS = ((Kind.POOLED, True, 0.0), (Kind.POOLED, False, 0.0), (Kind.RAW, False, -3.0))
_BLEND_MIXTURES = (
    (None, 0.0, True),
    (None, 0.0, False),
    (Kind.LATE, 0.45, True),
    (Kind.EARLY, 0.4, True),
    (Kind.EARLY, 0.8, True),
    (Kind.SPOTS, 0.5, True),
    (Kind.SPOTS, 0.9, True),
    (Kind.SPOTS, 0.9, False),
)
_PARTS_OF_KIND = {Kind.POOLED: (0,), Kind.LATE: (3, 4, 5), Kind.EARLY: (1, 2, 3)}  # 0 is pooled, and 5 the patches


@torch.no_grad()
def migrated_tensors(method: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Today's tensors for an earlier file of the method of this name."""
    state = dict(tensors)
    if "bank.patches" in state:
        state["bank.pooling"] = torch.tensor(_POOLING, dtype=torch.float64)
        state["bank.log_scores"] = state.pop("log_scores" if method == "patches" else "usual.log_scores")
    if "prototypes" in state:
        state.setdefault("on_vectors", torch.tensor(False))
    if method in ("fsn", "fsn-learned"):
        state["dim"] = (stored_support(state).distinct.sum(-1).min() - 2).clamp(1, _FSN_DIM)
    if method == "auto":
        return state | _fitted_auto(state).saved_state()
    return _blend(state) if method == "blend" else state


def _fitted_auto(state: Mapping[str, Tensor]) -> FittedEnsemble:
    """The file held only the support."""
    support = stored_support(state)
    featurizer = Featurizer.plain(support.pool.dim, _POWER)
    blocks = support_blocks(support, featurizer)
    priors = {View(((Block(kind), 1.0),), linear): prior for kind, linear, prior in _AUTO_VIEWS}
    regressions = Regressions(support, blocks, _AUTO, Objects.of(support))
    views, weights = tuple(priors), regressions.weighted_by_error(priors)
    return FittedEnsemble(support, featurizer, blocks, views, weights.sum(2), regressions.expansions(views, weights))


def _blend(old: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The file held the weights and the duals, but not the views or the kernels that they belong to."""
    state = {"support": old["support"], "rows": old["rows"]} | prefixed(with_prefix(old, "bank."), f"{NORMALITY}bank.")
    if "lens.spots" in old:
        state["support.spots"] = old["lens.spots"]
    if "usual.good" in old:
        state[f"{NORMALITY}vectors"] = old["usual.good"]

    support, featurizer = stored_support(state), _featurizer(with_prefix(old, "lens."))
    blocks = support_blocks(support, featurizer)
    views = mixed_views(set(blocks), _BLEND_MIXTURES, _LEAD)
    expansions = {}
    for index, dual in zip(old["weights"][:, 0].nonzero()[:, 0].tolist(), old["duals"], strict=True):
        kernel, _ = Kernel.fit(views[index], blocks, support.joined.mask, _BANDWIDTH, _INTERCEPT)
        expansions[index] = kernel.expansion(dual)
    fitted = FittedEnsemble(support, featurizer, blocks, tuple(views), old["weights"][:, None], expansions)
    return state | fitted.saved_state()


def _featurizer(lens: Mapping[str, Tensor]) -> Featurizer:
    parts: list[Columns] = []
    members: dict[Block, list[int]] = {}
    for index, (encoder, name, start, stop) in enumerate(lens["parts"].tolist()):
        parts.append(Columns(start, stop, 1.0 if name else _POWER))
        for kind in (kind for kind, names in _PARTS_OF_KIND.items() if name in names):
            members.setdefault(Block(kind, encoder), []).append(index)
    unlabelled = {int(encoder): vectors.float() for encoder, vectors in with_prefix(lens, "unlabelled.").items()}
    return Featurizer(tuple(parts), members, lens.get("standard"), unlabelled, int(lens["neighbours"]), _PULL)
