"""Run one method on episodes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch

from fsl_core.base.errors import listing
from fsl_core.base.notices import Notice, info, warning
from fsl_core.base.progress import Progress, silent
from fsl_core.encoders.embeddings.embed import Embeddings
from fsl_core.methods.batching import answers_in_chunks
from fsl_core.methods.episodes import Pool, Queries, Support
from fsl_core.methods.method import Method, Needs
from fsl_core.methods.registry import method_title
from fsl_core.methods.tfh import TFH
from fsl_core.methods.transductive import Transductive
from fsl_core.specs.episode import Episodes

SEEN_CLASSES = "seen-classes"
"""The code of the notice that a network was trained on the classes that it is tested on."""
_IMAGES_AT_ONCE = 2**22  # of the episodes that are on the device


@dataclass(frozen=True, eq=False)
class Outcome:
    """One method's answers on some episodes, with their mean cross-entropy `loss`."""

    predictions: np.ndarray  # [episode, query]: a way
    loss: float
    notices: tuple[Notice, ...]
    is_protonet: bool


def pool_for(embeddings: Embeddings, episodes: Episodes, methods: int = 1) -> Pool:
    """The pool that suits running so many methods on these episodes."""
    support = episodes.support[0].size
    return Pool.of(embeddings, methods * len(episodes) * support * (support + episodes.queries.shape[1]))


def prepare(method: Method, pool: Pool, episodes: Episodes, progress: Progress = silent) -> tuple[Support, Queries]:
    """The episodes on the pool's device, with the feature maps or patches that the method needs encoded in one pass."""
    if Needs.FEATURE_MAPS in method.needs:
        assert pool.embeddings
        assert pool.embeddings.encoder
        rows = episodes.support.ravel()
        is_mean = pool.embeddings.encoder.vector_is_map_mean
        if not (isinstance(method, TFH) and (is_mean or method.compares != Needs.FEATURE_MAPS)):
            rows = np.concatenate([rows, episodes.queries.ravel()])
        pool.embeddings.encode_feature_maps(np.unique(rows[rows >= 0]), progress)
    if Needs.PATCHES in method.needs:
        assert pool.embeddings
        rows = np.concatenate([episodes.support.ravel(), episodes.queries.ravel()])
        pool.embeddings.encode_patches(np.unique(rows[rows >= 0]), progress)
    support = Support.on(pool, episodes.support).named(episodes.names, episodes.classes)
    return support, Queries.on(pool, episodes.queries)


def run_method(method: Method, pool: Pool, episodes: Episodes, progress: Progress = silent) -> Outcome:
    """Fit a bound method on each episode's support, and answer its queries. Only the answers grow with the episodes."""
    predictions = np.empty(episodes.truth.shape, np.int16)
    total_loss, done, is_protonet = 0.0, 0, True
    notes: set[Notice] = set()
    for _, block in episodes.blocks(_IMAGES_AT_ONCE // episodes.images_each + 1):
        for distances, chunk_notes, reduces in answers_in_chunks(method, *prepare(method, pool, block, progress)):
            part = slice(done, done + len(distances))
            predictions[part] = distances.min(-1).indices.cpu().numpy()
            logits = method.logits(distances).mT.contiguous()  # [episode, way, query]
            truth = torch.tensor(episodes.truth[part], device=logits.device)
            total_loss += float(torch.nn.functional.cross_entropy(logits, truth, ignore_index=-1, reduction="sum"))
            notes.update(chunk_notes)
            is_protonet &= reduces
            done = part.stop
            progress(f"Running {method_title(method.name)}", done, len(episodes))
    loss = total_loss / max(int(np.count_nonzero(episodes.truth >= 0)), 1)
    return Outcome(predictions, loss, notices_on(method, notes, pool, episodes, is_protonet), is_protonet)


def notices_on(
    method: Method, from_fits: Iterable[Notice], pool: Pool, episodes: Episodes, is_protonet: bool
) -> tuple[Notice, ...]:
    """The notices of the method's fits, what kind of figure it gives, and what its checkpoints were trained on."""
    notes = sorted(from_fits, key=str)
    if is_protonet:
        text = "With these shots and options it reduces to ProtoNet, and gives the same answers."
        notes.append(info("same-as-protonet", text))
    if method.transductive:
        notes.append(info("transductive", "Transductive: it sees all of an episode's queries at once."))
    if Needs.NAMES in method.needs:
        notes.append(info("uses-names", "It uses the names of the classes, which most methods cannot read."))
    if isinstance(method, Transductive) and method.assumes_balance:
        notes.append(_on_balance(episodes))
    if method.loaded:
        text = f"Its checkpoint was {method.loaded.provenance()}; other kinds of image are outside its domain."
        notes.append(info("checkpoint-domain", text))
    encoder = pool.embeddings.encoder if pool.embeddings else None
    for checkpoint in filter(None, (method.loaded, encoder.checkpoint if encoder else None)):
        evaluated = {episodes.names[code] for code in np.unique(episodes.classes)}
        if seen := sorted(evaluated.intersection(checkpoint.trained_classes)):
            text = f"{checkpoint.path.name} was trained on classes evaluated here, so this is optimistic"
            notes.append(warning(SEEN_CLASSES, f"{text}: {listing(seen, 5)}."))
    return tuple(dict.fromkeys(notes))


def _on_balance(episodes: Episodes) -> Notice:
    counts = np.array([(episodes.truth == way).sum(1) for way in range(episodes.classes.shape[1])])  # [way, episode]
    assumption = "It counts on equally many queries in each class"
    if (counts == counts[0]).all():
        text = f"{assumption}. These have just that, which flatters it; Dirichlet queries take it away."
        return warning("assumes-balance", text)
    if ((episodes.queries >= 0) & (episodes.truth < 0)).any():
        return warning("assumes-balance", f"{assumption}, which flatters it if these have that.")
    return info("assumes-balance", f"{assumption}, and here they differ.")
