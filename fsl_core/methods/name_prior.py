"""The classes' names as a prior mean of the kernel ensemble.

A wording gives each class a text: its name, or its name with a description. It guesses an image's class by the softmax
of logits as in class_names.py, each times the chance that its text is true of the class's labelled images. A regression
fits what some strength of one wording's guess leaves of the labels. docs/assess.md says where the constants came from.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsl_core.methods.class_names import SHARPNESS, name_cosines, name_logits
from fsl_core.methods.episodes import Pool, Support
from fsl_core.methods.regressions import PriorMeans

_SHARPNESS = SHARPNESS / 2  # ridge cannot mend a guess that is wrong and certain
_STRENGTHS = (0.3, 0.6, 0.9)
_UNTYPICAL = 0.2  # the share of a class's images of which even a true text says nothing
_ROUNDS = 5  # of expectation-maximisation


@dataclass(frozen=True, eq=False)
class NamePrior:
    """All that a saved model holds of the names. It needs no text side."""

    columns: Tensor  # [dim]: those of a vector that the texts are compared with
    texts: Tensor  # [wording × way, dim]
    bias: Tensor  # [episode, 1, wording × way]: a typical image's cosines
    factors: Tensor  # [episode, 1, wording, way]: on the cosines
    strengths: Tensor  # [episode, wording]

    def guesses(self, pool: Pool, rows: Tensor) -> Tensor:
        """Probabilities less chance, [episode, point, wording, way], for `rows` [episode, point]."""
        cosines = name_cosines(pool.vectors[:, self.columns][rows], self.texts) - self.bias
        wordings, ways = self.factors.shape[2:]
        return (self.factors * cosines.unflatten(2, (wordings, ways))).softmax(3) - 1 / ways

    def scores(self, pool: Pool, rows: Tensor) -> Tensor:
        """What it adds to the ensemble's scores [episode, query, way]."""
        return (self.strengths[:, None, :, None] * self.guesses(pool, rows)).sum(2)

    def means(self, support: Support) -> PriorMeans:
        """The means to choose among: 0, and each wording at each strength.

        A wording's prior grows with the share of its texts that are true, until all together have as much as 0 has.
        """
        guesses, wordings = self.guesses(support.pool, support.joined.rows), self.strengths.shape[1]
        one_wording = torch.eye(wordings).to(guesses)
        strengths = torch.cat([0 * one_wording[:1], *(strength * one_wording for strength in _STRENGTHS)])
        shares_true = self.factors.mean((1, 3)).T / _SHARPNESS  # [wording, episode]
        priors = shares_true.repeat(len(_STRENGTHS), 1) / (len(strengths) - 1)
        return PriorMeans(guesses, strengths, torch.cat([torch.ones_like(priors[:1]), priors]).log())

    def weighted(self, means: PriorMeans, weights: Tensor) -> "NamePrior":
        """The prior at the strengths that `weights` [mean, episode] give."""
        return replace(self, strengths=weights.T @ means.strengths)


@dataclass(frozen=True, eq=False)
class ClassTexts:
    """The classes' texts, with the unlabelled images that show their bias."""

    columns: Tensor  # [dim]
    texts: Tensor  # [wording, way, dim]
    unlabelled: Tensor  # [image, dim]

    def prior(self, support: Support, counts: Tensor) -> NamePrior:
        """The prior of a support, as yet at no strength. `counts` [episode, point] are its shares of objects.

        A typical image is the mean of the unlabelled ones and of the support, in which all classes weigh the same.
        """
        texts, shares = self.texts.flatten(0, 1).double(), counts[..., None] * support.one_hot  # [episode, point, way]
        objects = shares.sum(1)  # [episode, way]
        weights = (counts * objects.mean(1, keepdim=True) / objects.gather(1, support.labels))[:, None]
        labelled = name_cosines(support.pool.vectors[:, self.columns], texts)[support.joined.rows]
        total = weights @ labelled + name_cosines(self.unlabelled, texts).sum(0)  # [episode, 1, wording × way]
        bias = total / (weights.sum(-1, keepdim=True) + len(self.unlabelled))
        logits = name_logits(labelled, bias, _SHARPNESS).unflatten(2, self.texts.shape[:2])
        factors = _SHARPNESS * _truth_of_texts(logits.softmax(3), shares)
        return NamePrior(self.columns, texts, bias, factors, bias.new_zeros(len(bias), len(self.texts)))


def _truth_of_texts(probabilities: Tensor, shares: Tensor) -> Tensor:
    """The chance [episode, 1, wording, way] that a class's text describes it, rather than guessing at random.

    It comes from the `probabilities` [episode, point, wording, way] of the class's own objects, whose `shares` are
    [episode, point, way], and from how many of the other texts are true.
    """
    ways = shares.shape[2]
    over_chance = _UNTYPICAL + (1 - _UNTYPICAL) * ways * probabilities
    evidence = (shares[:, :, None] * over_chance.log()).sum(1, keepdim=True)
    truth = evidence.sigmoid()
    for _ in range(_ROUNDS):
        share_true = (truth.sum(3, keepdim=True) + 0.5) / (ways + 1)
        truth = (share_true.logit() + evidence).sigmoid()
    return truth
