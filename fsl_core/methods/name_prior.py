"""The classes' names as a prior mean of the kernel ensemble.

A wording gives each class a text: its name, or its name with a description. It guesses an image's class by the softmax
of the logits of class_names.py. A regression fits what some strength of one wording's guess leaves of the labels.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsl_core.methods.class_names import SHARPNESS, name_cosines
from fsl_core.methods.episodes import Pool, Support
from fsl_core.methods.regressions import PriorMeans

_STRENGTHS = (0.3, 0.6, 0.9)
_LOG_PRIOR = 0.0  # of starting from any wording, against starting from none
_EVIDENCE = 0.5  # the power of the labels' likelihood under a guess, in that guess's prior


@dataclass(frozen=True, eq=False)
class Wordings:
    """The classes' texts, and what the unlabelled images show of their bias."""

    columns: Tensor  # [dim]: those of a vector that the texts are compared with
    texts: Tensor  # [wording, way, dim]
    unlabelled: Tensor  # [image, dim]

    def prior(self, support: Support, counts: Tensor) -> "NamePrior":
        """The prior at no strength. A typical image is the mean of the unlabelled ones and the support's objects,
        whose `counts` are [episode, point], and whose classes weigh the same."""
        texts = SHARPNESS * self.texts.flatten(0, 1).double()
        objects = (counts[..., None] * support.one_hot).sum(1)  # [episode, way]
        weights = (counts * objects.mean(1, keepdim=True) / objects.gather(1, support.labels))[:, None]
        labelled = name_cosines(support.pool.vectors[:, self.columns], texts)[support.joined.rows]
        total = weights @ labelled + name_cosines(self.unlabelled, texts).sum(0)  # [episode, 1, wording × way]
        bias = total / (weights.sum(-1, keepdim=True) + len(self.unlabelled))
        return NamePrior(self.columns, texts, bias, bias.new_zeros(len(bias), len(self.texts)))


@dataclass(frozen=True, eq=False)
class NamePrior:
    """All that a saved model holds of the names. It needs no text side."""

    columns: Tensor  # [dim]
    texts: Tensor  # [wording × way, dim], as long as the factor on the cosines
    bias: Tensor  # [episode, 1, wording × way]: a typical image's logits
    strengths: Tensor  # [episode, wording]

    def guesses(self, pool: Pool, rows: Tensor) -> Tensor:
        """Probabilities [episode, point, wording, way] for `rows` [episode, point]."""
        logits = name_cosines(pool.vectors[:, self.columns][rows], self.texts) - self.bias
        return logits.unflatten(2, (self.strengths.shape[1], -1)).softmax(3)

    def scores(self, pool: Pool, rows: Tensor) -> Tensor:
        """What it adds to the ensemble's scores [episode, query, way]."""
        guesses = self.guesses(pool, rows)
        return (self.strengths[:, None, :, None] * (guesses - 1 / guesses.shape[3])).sum(2)

    def means(self, support: Support, counts: Tensor) -> PriorMeans:
        """The means to choose among: 0, and each wording at each strength.

        A guess has not seen the labels, so all of them can test it, even a class's only one.
        """
        guesses, wordings = self.guesses(support.pool, support.joined.rows), self.strengths.shape[1]
        levels = guesses.new_tensor([0.0, *_STRENGTHS])[:, None, None]
        strengths = (levels * torch.eye(wordings).to(guesses)).flatten(0, 1)[wordings - 1 :]  # [mean, wording]
        centred = guesses - 1 / support.ways
        of_label = (centred * support.one_hot[:, :, None]).sum(3)  # [episode, point, wording]
        over_chance = 1 + support.ways * of_label @ strengths.T  # [episode, point, mean]
        evidence = (counts[..., None] * over_chance.log()).sum(1).T  # [mean, episode]
        each = _LOG_PRIOR - torch.tensor(len(strengths) - 1.0).log().item()
        return PriorMeans(centred, strengths, _EVIDENCE * evidence + each * strengths.any(1)[:, None])

    def weighted(self, means: PriorMeans, weights: Tensor) -> "NamePrior":
        """The prior at the strengths that `weights` [mean, episode] give."""
        return replace(self, strengths=weights.T @ means.strengths)
