"""Simon et al., Adaptive Subspaces for Few-Shot Learning (CVPR 2020).

https://openaccess.thecvf.com/content_CVPR_2020/html/Simon_Adaptive_Subspaces_for_Few-Shot_Learning_CVPR_2020_paper.html

The distance from q to a class is ‖(I − PPᵀ)(q − μ)‖, where P holds the top principal directions of its support.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsl_core.geometry.products import QueryProducts, Span, eigh, root
from fsl_core.methods.episodes import Queries, Support
from fsl_core.methods.method import Fitted, Method, option


@dataclass(frozen=True, eq=False)
class Subspaces(Fitted):
    directions: Tensor  # [episode, way, shot, direction]: each is a combination of the class's centred support
    span: Span

    def distances(self, queries: Queries) -> Tensor:
        centred = self.support.by_class.centred_products(queries)
        along_directions = QueryProducts(self.directions.mT @ centred.cross, centred.norms)
        return root(self.span.squared_distances(along_directions)).mT


@dataclass(frozen=True)
class Subspace(Method):
    name = "subspace"
    title = "Subspace"
    summary = "A class is the flat through its mean along its main directions of variation."
    differentiable = True

    dim: int = option(2, int, "Principal directions kept; at most the smallest class's shots − 1.", most=5000)

    def fit(self, support: Support) -> Fitted:
        gram = support.by_class.centred_gram  # [episode, way, shot, shot]
        most = min(self.dim, gram.shape[-1] - 1, support.pool.dim - 1)
        # The combinations are detached: eigh's gradient is NaN at repeated values.
        _, eigenvectors = eigh(gram.detach())
        directions = eigenvectors.flip(-1)[..., :most]
        fewest_shots = support.distinct.sum(-1).amin(-1)  # [episode]
        kept = torch.arange(most, device=gram.device) < fewest_shots[:, None, None, None] - 1
        directions = directions * kept
        return Subspaces(support, directions, Span.of(directions.mT @ gram @ directions, support.tolerance))

    def reduces_to_protonet(self, support: Support) -> bool:
        no_direction_fits = bool((support.distinct.sum(-1).amin(-1) == 1).all())
        return self.dim == 0 or support.pool.dim == 1 or no_direction_fits
