"""The embeddings under examination, and the measurements that several diagnostics share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from fsl_core.classifier.suggest import k_means
from fsl_core.device import solver_device
from fsl_core.diagnostics.finding import Estimate
from fsl_core.embeddings.embed import Embeddings
from fsl_core.episodes.episode import Episodes
from fsl_core.episodes.sampling import fitting_shape, rows_by_class, sample_episodes
from fsl_core.evaluation.intervals import Jackknife, Spread, mean_interval, wilson
from fsl_core.evaluation.running import run_method
from fsl_core.geometry.duplicates import RANK
from fsl_core.geometry.neighbours import neighbours
from fsl_core.methods.registry import parse_method
from fsl_core.methods.task import Pool

MOST_IMAGES = 6000
MOST_SEARCHED = 50_000
LEAST_IMAGES = 6
GOOD_SKILL = 0.6
_CLUSTERS = (2, 6, 12, 24)
_EPISODES = 2000
_FOLDS = 6


@dataclass(frozen=True)
class Score:
    """An accuracy beside chance. Its skill runs from 0 at chance to 1 at no mistakes."""

    estimate: Estimate
    chance: float

    def skill(self, end: str = "value") -> float:
        return float((getattr(self.estimate, end) - self.chance) / (1 - self.chance))


def _sample(embeddings: Embeddings, label: str, most: int, seed: int) -> Embeddings:
    """At most so many images, with small classes kept whole; with very many classes, some of them."""
    if len(embeddings.vectors) <= most:
        return embeddings
    names, codes = embeddings.dataset.codes(label)
    generator = np.random.default_rng(seed)
    members = rows_by_class(codes, len(names))
    chosen = [generator.permutation(members[code]) for code in generator.permutation(len(names))]
    fill = np.cumsum([min(len(rows), 20) for rows in chosen])
    chosen = chosen[: np.searchsorted(fill, most, "right")]
    depth = np.concatenate([np.arange(len(rows)) for rows in chosen])
    return embeddings.take(np.sort(np.concatenate(chosen)[np.argsort(depth, kind="stable")[:most]]))


class Subject:
    def __init__(self, embeddings: Embeddings, label: str, against: str | None, seed: int) -> None:
        self.label, self.against, self.seed = label, against, seed
        self.searched = _sample(embeddings, label, MOST_SEARCHED, seed)
        self.embeddings = _sample(self.searched, label, MOST_IMAGES, seed)
        self.dataset, self.vectors = self.embeddings.dataset, self.embeddings.vectors
        self.names, self.codes = self.dataset.codes(label)
        self.members = rows_by_class(self.codes, len(self.names))
        self.enough = sum(len(rows) >= LEAST_IMAGES for rows in self.members) >= 2
        self._right: dict[str, np.ndarray] = {}

    @cached_property
    def neighbours(self) -> tuple[torch.Tensor, torch.Tensor]:
        return neighbours(self.searched.tensor(), RANK)

    @cached_property
    def pool(self) -> Pool:
        return Pool.of(self.embeddings, products=10**9)

    @cached_property
    def episodes(self) -> Episodes:
        counts = {name: count for name, count in self.dataset.counts(self.label).items() if count >= LEAST_IMAGES}
        ways, shots, queries = fitting_shape(counts, None, None, None)
        return sample_episodes(
            self.dataset, self.label, ways=ways, shots=shots, queries=queries, episodes=_EPISODES, seed=self.seed
        )

    @cached_property
    def jackknife(self) -> Jackknife:
        return Jackknife(self.episodes, np.arange(len(self.codes)), self.codes)

    def right(self, method: str) -> np.ndarray:
        if method not in self._right:
            self._right[method] = self.run(method, self.pool, self.episodes)
        return self._right[method]

    @staticmethod
    def run(method: str, pool: Pool, episodes: Episodes) -> np.ndarray:
        return run_method(parse_method(method), pool, episodes).predictions == episodes.truth

    def score(self, name: str, right: np.ndarray) -> Score:
        spread = self.jackknife.spread(right)
        return Score(Estimate(name, spread.mean, *spread.share_interval()), 1 / self.episodes.support.shape[1])

    @cached_property
    def protonet(self) -> Score:
        return self.score("ProtoNet on all images", self.right("protonet"))

    def gain(self, right: np.ndarray) -> Spread:
        """Over ProtoNet, on the same episodes."""
        return self.jackknife.spread(right.astype(np.int8) - self.right("protonet"))

    @cached_property
    def probe(self) -> Score:
        """A linear probe on all labels, cross-validated over images."""
        folds = np.empty(len(self.codes), dtype=np.int64)
        generator = np.random.default_rng(self.seed)
        for rows in self.members:
            folds[generator.permutation(rows)] = np.arange(len(rows)) % _FOLDS
        score = self.cross_validate("A linear probe", folds)
        assert score
        return score

    def cross_validate(self, name: str, folds: np.ndarray) -> Score | None:
        """The balanced accuracy of class-balanced ridge regression, on the held-out images whose class it has seen."""
        vectors = self.embeddings.tensor().to(solver_device(self.embeddings.device))
        vectors = vectors - vectors.mean(0)
        vectors = vectors / vectors.square().sum(1).mean().sqrt().clamp_min(1e-30)
        predictions = np.full(len(self.codes), -1)
        for fold in np.unique(folds):
            train = np.flatnonzero((folds != fold) & (folds >= 0))
            seen, codes, sizes = np.unique(self.codes[train], return_inverse=True, return_counts=True)
            test = np.flatnonzero((folds == fold) & (folds >= 0) & np.isin(self.codes, seen))
            if len(seen) < 2:
                continue
            weights = torch.from_numpy(sizes.mean() / sizes[codes]).to(vectors)[:, None]
            centre = (weights * vectors[train]).mean(0)
            x = (vectors[train] - centre) * weights.sqrt()
            y = (torch.eye(len(seen))[codes].to(x) - 1 / len(seen)) * weights.sqrt()
            gram = x @ x.T if len(x) < x.shape[1] else x.T @ x
            factor = torch.linalg.cholesky(gram + 0.1 * torch.eye(len(gram)).to(x))
            fit = (
                x.T @ torch.cholesky_solve(y, factor) if len(x) < x.shape[1] else torch.cholesky_solve(x.T @ y, factor)
            )
            predictions[test] = seen[((vectors[test] - centre) @ fit).argmax(1).cpu().numpy()]
        asked = np.bincount(self.codes[predictions >= 0], minlength=len(self.names))
        if (present := asked > 0).sum() < 2:
            return None
        recall = np.bincount(self.codes[predictions == self.codes], minlength=len(self.names))[present] / asked[present]
        trials = present.sum() ** 2 / (1 / asked[present]).sum()
        return Score(
            Estimate(name, float(recall.mean()), *wilson(float(recall.mean()), float(trials))), 1 / int(present.sum())
        )

    @cached_property
    def groupings(self) -> list["Grouping"]:
        """The second labelling, or k-means clusters at several k."""
        if self.against:
            return [Grouping(self, self.against, *self.dataset.codes(self.against))]
        counts = [count for count in _CLUSTERS if 2 * LEAST_IMAGES * count <= len(self.codes)] or [2]
        return [
            Grouping(
                self,
                f"{count} clusters",
                tuple(f"cluster {n + 1}" for n in range(count)),
                k_means(self.vectors, count, self.seed)[0],
            )
            for count in counts
        ]


@dataclass(frozen=True, eq=False)
class Grouping:
    subject: Subject
    name: str
    names: tuple[str, ...]
    codes: np.ndarray

    @cached_property
    def members(self) -> list[np.ndarray]:
        return rows_by_class(self.codes, len(self.names))

    @cached_property
    def by_group(self) -> list[Score]:
        """ProtoNet on episodes inside each group that has two classes of enough images; at most 50 groups."""
        subject = self.subject
        scores: list[Score] = []
        for name, rows in zip(self.names, self.members, strict=True):
            part = subject.dataset.take(rows)
            counts = {k: count for k, count in part.counts(subject.label).items() if count >= LEAST_IMAGES}
            if len(counts) >= 2 and len(scores) < 50:
                ways, shots, queries = fitting_shape(counts, None, None, None)
                drawn = sample_episodes(
                    part, subject.label, ways=ways, shots=shots, queries=queries, episodes=300, seed=subject.seed
                )
                right = subject.run(
                    "protonet", subject.pool, replace(drawn, support=rows[drawn.support], queries=rows[drawn.queries])
                )
                spread = Jackknife(drawn, np.arange(len(rows)), part.codes(subject.label)[1]).spread(right)
                scores.append(Score(Estimate(name, spread.mean, *spread.share_interval()), 1 / ways))
        return scores

    @cached_property
    def inside(self) -> Score | None:
        """The mean of `by_group`. Its interval is the wider of the groups' own and the one between groups."""
        if not self.by_group:
            return None
        values, lows, highs = (
            np.array([getattr(s.estimate, end) for s in self.by_group]) for end in ("value", "low", "high")
        )
        mean = float(values.mean())
        low, high = (
            mean - np.linalg.norm(values - lows) / len(values),
            mean + np.linalg.norm(highs - values) / len(values),
        )
        if len(values) > 3:
            between = mean_interval(values)
            low, high = min(low, between[0]), max(high, between[1])
        estimate = Estimate("ProtoNet inside a group", mean, max(float(low), 0.0), min(float(high), 1.0))
        return Score(estimate, float(np.mean([score.chance for score in self.by_group])))
