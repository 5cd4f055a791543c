"""The methods against plain implementations."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import TypeVar
from unittest import mock

import numpy as np
import torch
from torch import Tensor

from benchmarks.measuring import Rows, clustered, cost, empty_home, race, real, seconds
from fsl_core import FewShotClassifier, assess, compare, embed, open_data
from fsl_core.base.device import pick_compute
from fsl_core.data.dataset import Dataset
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.encoders.networks.checkpoint import Network
from fsl_core.encoders.networks.hallucinators import Hallucinator
from fsl_core.methods.batching import all_distances
from fsl_core.methods.episodes import Pool
from fsl_core.methods.fsn import FSN
from fsl_core.methods.tfh import TFH, noise_bank
from fsl_core.studies.compare.running import pool_for, prepare
from fsl_core.validation.episodes.sampling import sample_episodes
from fsl_core.validation.plan import TrialPlan

T = TypeVar("T")


def episodes() -> Rows:
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import PrototypicalNetworks
    from easyfsl.samplers import TaskSampler
    from easyfsl.utils import evaluate

    dataset = open_data(clustered(2000, 20))
    embeddings, (names, codes) = embed(dataset), dataset.codes("label")
    device = embeddings.device
    features, accuracies = FeaturesDataset(codes.tolist(), torch.from_numpy(embeddings.vectors), list(names)), {}

    def theirs() -> None:
        # easyfsl passes Sampler an argument that torch no longer takes.
        with mock.patch.object(torch.utils.data.Sampler, "__init__", lambda *_, **__: None):
            sampler = TaskSampler(features, n_way=5, n_shot=5, n_query=15, n_tasks=10_000)
        loader = torch.utils.data.DataLoader(features, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
        accuracies["easyfsl"] = evaluate(PrototypicalNetworks().to(device), loader, device=str(device), use_tqdm=False)

    def ours() -> None:
        accuracies["ours"] = _uncached(compare, dataset, methods="protonet", episodes=10_000).results[0].accuracy

    yield race("10,000 ProtoNet episodes through `compare`, with a new leak search and both intervals", theirs, ours)
    assert abs(accuracies["easyfsl"] - accuracies["ours"]) < 0.005


def _fsn_by_qr(support: Tensor, queries: Tensor, dim: int) -> Tensor:
    """One class's distances, with one QR for each simplex."""
    distances, log_volumes = [], []
    for first, *others in combinations(range(len(support)), dim + 1):
        basis, triangle = torch.linalg.qr((support[others] - support[first]).T)
        offsets = queries - support[first]
        distances.append((offsets - offsets @ basis @ basis.T).norm(dim=1))
        log_volumes.append(triangle.diagonal().abs().log().sum())
    return (-torch.stack(log_volumes)).softmax(0) @ torch.stack(distances)


def fsn() -> Rows:
    embeddings = embed(open_data(real("fruits-stem.zip")))
    yield _race_fsn(embeddings, dim=8, count=2000)
    yield _race_fsn(embeddings, dim=4, count=200)


def _race_fsn(embeddings: Embeddings, dim: int, count: int) -> tuple[str, str, str, str]:
    drawn = sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "stem"), ways=2, shots=10, queries=15, episodes=count, seed=0
    )
    support, queries = prepare(FSN(dim), Pool.of(embeddings), drawn)

    def loop(vectors: Tensor, most: int | None = None) -> Tensor:
        pairs = zip(support.rows[:most], queries.rows, strict=False)
        return torch.stack(
            [torch.stack([_fsn_by_qr(vectors[own], vectors[asked], dim) for own in rows], 1) for rows, asked in pairs]
        )

    def ours() -> Tensor:
        return all_distances(FSN(dim), *prepare(FSN(dim), pool_for(embeddings, drawn), drawn))

    exact = loop(support.pool.vectors.double(), most=40)
    error = ((ours()[:40] - exact).abs() / exact.mean((1, 2), keepdim=True)).max()
    title = f"FSN, 10 shots, `dim` {dim}, {count:,} episodes"
    return race(title, partial(loop, support.pool.vectors), ours, f"; error {error:.0e}")


@torch.no_grad()
def tfh() -> Rows:
    embeddings = embed(open_data(real("miniimagenet-sample.zip")))
    device, dtype = pick_compute(embeddings.settings)
    network = Hallucinator(Network(shape=(512, 7, 7), width=512, condition=1024, feature_range=(0, 1))).to(device)
    drawn = sample_episodes(
        TrialPlan.of_labels(embeddings.dataset, "label"), ways=5, shots=1, queries=15, episodes=10, seed=0
    )
    method, noise = TFH(m=100, network=network, dtype=dtype), noise_bank(1024)[0, :100].to(device)
    support, queries = prepare(method, Pool.of(embeddings), drawn)

    def plain() -> Tensor:
        results = []
        for rows, asked in zip(drawn.support, queries.vectors, strict=True):
            maps = embeddings.feature_maps(rows.ravel()).float().to(device)
            joined = torch.cat([noise.repeat(5, 1), network.conditioner(maps).repeat_interleave(100, 0)], 1)
            invented = network.generator(joined[..., None, None]).sigmoid().mean((2, 3)).view(5, 100, -1)
            results.append(torch.cdist(asked.to(device), (maps.mean((2, 3)) + invented.sum(1)) / 101))
        return torch.stack(results)

    exact = plain().cpu()
    error = ((all_distances(method, support, queries).cpu() - exact).abs() / exact.mean()).max()
    yield race(
        "TFH at the paper's size, M = 100, 10 episodes",
        plain,
        partial(all_distances, method, support, queries),
        f"; error {error:.0e}",
    )


def auto() -> Rows:
    """The baseline is one of the twelve systems that `auto` chooses among, in float64."""
    data = open_data(clustered(5000, 10))
    embeddings = embed(data)
    vectors = embeddings.tensor().double()
    kernel = vectors @ vectors.T + torch.eye(len(vectors), device=vectors.device)
    yield cost(
        "`auto`, fitted and calibrated on 5,000 × 512, against one Cholesky factor and its inverse",
        lambda: torch.cholesky_inverse(torch.linalg.cholesky(kernel)),
        partial(FewShotClassifier("auto").fit, embeddings.vectors, data.labels["label"]),
    )


def classes() -> Rows:
    few, many = (open_data(clustered(2 * count, count)) for count in (100, 1000))
    assess(few)  # loads the code
    title = "`assess` on 1,000 classes of two, against 100, with nothing cached"
    yield cost(title, partial(_uncached, assess, few), partial(_uncached, assess, many))


def _uncached(study: Callable[..., T], dataset: Dataset, **options: object) -> T:
    """The study, with a new search for repeat shots."""
    with empty_home():
        return study(dataset, **options)


def predict() -> Rows:
    generator = np.random.default_rng(0)
    labels = np.arange(1200) % 12
    vectors = generator.normal(size=(1200, 256)) + 0.2 * generator.normal(size=(12, 256))[labels]
    classifier = FewShotClassifier("auto")
    fitting = seconds(partial(classifier.fit, vectors, labels))
    asking = seconds(lambda: [classifier.predict(query[None]) for query in generator.normal(size=(10, 256))])
    title = "Ten single predictions after `auto` is fitted on 1,200 × 256"
    yield title, f"the fit: {fitting:.3g} s", f"{asking:.3g} s", f"{asking / fitting:.1%} of the fit"
